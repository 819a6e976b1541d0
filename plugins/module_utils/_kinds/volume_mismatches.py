"""Reports live servers whose block device mappings disagree with Cinder. This step never changes them."""

from __future__ import annotations

from .._engine.kind import Step
from .._engine.verdict import REPORT
from .._live.volume_kind import VolumeKind


class VolumeMismatches(VolumeKind):
    step = Step(
        "volume_mismatches",
        order=60,
        module="nova_volume_mismatch_info",
        title="Compare the volumes of live servers with Cinder",
        actions=(REPORT,),
        cloud=True,
        lists=("attachments",),
        part_of="volumes",
        after_repairs=True,
    )
