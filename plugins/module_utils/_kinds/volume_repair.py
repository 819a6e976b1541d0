"""Repairs live servers whose block device mappings disagree with Cinder, where a repair is safe."""

from __future__ import annotations

from .._engine.kind import Step
from .._live.disks import DROP, REATTACH, RELEASE, RELINK
from .._live.kind import REPAIR_LIVE
from .._live.volume_kind import VolumeKind


class VolumeRepair(VolumeKind):
    step = Step(
        "volume_repair",
        order=44,
        module="nova_volume_repair",
        title="Repair the volumes of live servers",
        actions=(RELINK, REATTACH, DROP, RELEASE),
        cloud=True,
        lists=("attachments",),
        options=(REPAIR_LIVE,),
        request=REPAIR_LIVE,
        after_repairs=True,
    )
