"""Decides about a live server's volume whose attach or detach stopped halfway. It does no I/O."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from ..._base.reasons import needs_person
from ..._base.times import now
from ..._cloud.attachments import is_migrating, last_change
from ..._engine.verdict import Action, Facts, Report
from ..._nova.activity import ABANDONED_AFTER
from ..live.actions import Timeline, may_still_run
from ..live.rules import Cure
from .disk_facts import DiskFacts, DiskWrite, RollBackDetach

ROLL_BACK_DETACH = Action("roll_back_detach", destroys=False, loses=None, undo_note=None)
STUCK_DETACH, STUCK_ATTACH = "stuck_detach", "stuck_attach"


def decide(disk: DiskFacts, history: Timeline) -> Cure[Sequence[DiskWrite]] | Report | None:
    volume, server = disk.volume, disk.server
    if not (volume.body and server.host and len(disk.devices) == 1):
        return None
    (device,) = disk.devices
    named = next((one for one in volume.own if one.id == device.attachment_id), None)
    details = {"volume_id": volume.id, "attachment_ids": [one.id for one in volume.own]}
    facts = Facts(STUCK_DETACH, "", last_change(volume.body), details=details, volume=volume.body["name"])
    if named and named.status == "attached" and volume.body["status"] == "detaching":
        return _detaching(disk, history, facts)
    old = device.changed and now() - device.changed >= ABANDONED_AFTER
    if not (named and named.reserved and not device.connected and server.launched and old):
        return None
    evidence = (
        f"Volume {volume.id} is reserved for the server, but its attach never reached the host. The guest does not "
        "have the disk, and Nova refuses to attach or detach the volume."
    )
    reason = needs_person(
        f"If nova-compute on {server.host} is down, start it, because the request may be waiting. Otherwise a move "
        "connects the volume, and the owner can then use or detach it. It stops the server for a while. Shelve the "
        "server, wait until it is SHELVED_OFFLOADED, and run:",
        f"openstack server unshelve {server.uuid}",
    )
    return Report(facts._replace(kind=STUCK_ATTACH, evidence=evidence, since=device.changed), reason, about_live=True)


def _detaching(disk: DiskFacts, history: Timeline, facts: Facts) -> Cure[Sequence[DiskWrite]] | Report | None:
    volume, last = disk.volume, history.last("attach_volume", "detach_volume", "swap_volume")
    # A swap shows the same status for the whole of its copy.
    if not volume.body or is_migrating(volume.body) or (last and last.name == "swap_volume" and not last.succeeded):
        return None
    facts = facts._replace(evidence=f"Volume {volume.id} is still detaching, so Nova refuses to detach it again.")
    (device,), young = disk.devices, facts.since and now() - facts.since < ABANDONED_AFTER
    if disk.unrecorded_volumes or disk.swapping_since(device.created or datetime.min):
        reason = needs_person(
            "A swap of one of the server's volumes has not finished, and may have left that status. So it is not "
            "changed. Do not detach the volume: the guest may have another volume in its place."
        )
        return None if young else Report(facts, reason, about_live=True)
    # An action does not name its volume, so a detach that succeeded was another volume's.
    if volume.others or not (last and last.name == "detach_volume") or last.succeeded:
        if young:  # another server's detach may be under way
            return None
        reason = needs_person(
            "Nova's records do not show that a detach from this server left that status, so it is not changed. If no "
            "detach, swap or migration of the volume is under way, run:",
            f"openstack volume set --state in-use {volume.id}",
        )
        return Report(facts, reason, about_live=True)
    if last.on_hosts and not device.is_rbd:  # Cinder frees the LUN before it changes its own records
        reason = needs_person(
            "The detach had begun on the host, so the backend may have given the volume's LUN to another volume. A "
            "second detach or a hard reboot could then reach that volume. So the status is not changed. If the backend "
            f"still exports the volume to {disk.server.host}, run:",
            f"openstack volume set --state in-use {volume.id}",
        )
        return None if may_still_run(last, None) else Report(facts, reason, about_live=True)
    facts = facts.adding(
        "The guest may already have lost the disk, so tell the owner to detach it again after the repair."
    )
    before, writes = {"volume_id": volume.id, "status": "detaching"}, [RollBackDetach(volume.id)]
    return Cure(facts, ROLL_BACK_DETACH, "set the volume back to in-use", before, writes, may_still_run(last, None))
