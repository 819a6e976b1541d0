"""Plans the rollback of a resize that stopped before the guest left its host. It does no I/O."""

from __future__ import annotations

import shlex

from ..._base.host_names import is_host
from ..._base.losses import Loss
from ..._base.reasons import Code, Reason, needs_person
from ..._cloud.placement import Claim, resources_of
from ..._db.rows import API, RowChange
from ..._engine.verdict import Action, Facts, Report
from ..allocations.advice import unmatched
from ..live.actions import Timeline, may_still_run
from ..live.request_spec import special_hardware, with_current_flavor
from ..live.rules import Cure, Despite
from ..live.sightings import ask_the_hypervisors
from .leftovers import MoveWrites, closing
from .stalled import Stalled

ROLL_BACK_RESIZE = Action("roll_back_resize", destroys=False, loses=Loss.STALE_LINKS, undo_note=None)


def decide(stalled: Stalled, since: Timeline, facts: Facts) -> Cure[MoveWrites] | Report:
    records = stalled.records
    server, move, extra, held = records.server, records.move, records.extra, records.held
    facts = facts.adding(
        "The guest never left the source host, but the server is counted on the destination, and its next move would "
        "claim the wrong size or fail."
    )
    # Without a sign of Nova's own recovery, only a guest that runs shows that the disk is back in its place.
    was_reset = not since.acts or bool(since.last("resetState"))
    spec = stalled.spec and with_current_flavor(stalled.spec["spec"], extra)
    refusal = (
        _unclear(stalled) or _no_disk(stalled, was_reset=was_reset) or (_not_running(stalled) if was_reset else None)
    )
    if not refusal and (hardware := special_hardware(extra)):
        refusal = needs_person(
            f"The server has {hardware}, whose records we do not change. So the resize is not rolled back. Shelve and "
            "unshelve the server, which claims them anew. The next run then ends the migration."
        )
    if refusal:
        return Report(facts._replace(urgent=True), refusal, about_live=True)
    if volume := _disconnected(stalled):
        facts = facts.adding(
            f"Do not reboot the server: the resize has disconnected volume {volume}. After the repair, the volume's "
            "own finding says what to do."
        )
    elif move.status == "migrating":
        facts = facts.adding("The resize may have stopped the guest. If so, hard-reboot the server after the repair.")
    # The server's own allocation has the new size, also if the resize stays on one host.
    claims = [Claim(server.uuid, records.own, held.resources), Claim(held.uuid, held, {})] if held else records.trimmed
    last = closing(move, extra)
    writes = MoveWrites(
        claims=claims,
        spec=RowChange(API, "request_specs", stalled.spec, {"spec": spec}) if spec else None,
        last={**last, "instance_extra": [*last["instance_extra"], *extra.without_new_flavor()]},
    )
    before = {
        "migration": facts.details,
        "allocations": {claim.uuid: resources_of(claim.before) for claim in claims},
        "migration_context": extra.context,
    }
    # A source that is up has restarted, or has ended the task in another way. So its unfinished event says nothing.
    obstacle = may_still_run(since.acts[0] if since.acts else None, move.changed) if was_reset else None
    obstacle = _waiting_request(stalled) or obstacle
    located = stalled.located if was_reset else None
    return Cure(facts, ROLL_BACK_RESIZE, "roll the resize back", before, writes, obstacle, Despite.DOUBT, located)


def _disconnected(stalled: Stalled) -> str | None:
    """Return a volume whose export the source has given up. A reboot would log in to whatever has that LUN now."""
    for device, volume, *_ in stalled.records.disks:
        if not (device.is_rbd or any(one.id == device.attachment_id and not one.reserved for one in volume.own)):
            return volume.id
    return None


def _waiting_request(stalled: Stalled) -> Reason | None:
    """Until the destination has begun, only the server's allocation says which host that is."""
    ends = (stalled.records.move.destination, *stalled.claimed_on)
    down = next((host for host in sorted(stalled.hosts.down) if any(is_host(end, host) for end in ends)), None)
    if stalled.conductors_up and not down:
        return None
    return Reason(
        Code.HOST_DOWN,
        f"{f'nova-compute on {down} is not' if down else 'No nova-conductor is'} up. The request may be waiting for "
        "it, so the resize is not rolled back. Start it, and run again.",
    )


def _unclear(stalled: Stalled) -> Reason | None:
    records = stalled.records
    server, move = records.server, records.move
    strays = [seen for seen in stalled.located.guests if not is_host(seen.host, server.host)]
    others = [one for one in server.moves.unsettled if one.id < move.id or one.type != move.type]
    if strays or others or records.port_elsewhere or not is_host(move.source, server.host):
        shown = f" Its guest is {stalled.located.shown}." if stalled.located.guests else ""
        return needs_person(
            f"The server's host, its ports or its other migrations do not fit a resize that never left {move.source}."
            f"{shown} So the resize is not rolled back. Do not reboot the server. Explain it to see its other findings."
        )
    if not records.node:
        return unmatched(server)
    if records.held and records.node not in records.held.resources:
        return needs_person(
            f"The migration's allocation is not on {move.source}, so the resize is not rolled back. Run the command "
            "below. The next runs then end the migration, and give the server its allocation:",
            f"openstack resource provider allocation delete {records.held.uuid}",
        )
    return None


def _no_disk(stalled: Stalled, *, was_reset: bool) -> Reason | None:
    """The source renames the server's folder as it begins the copy, and names it back only if the task is still set."""
    server, move, hypervisors = stalled.records.server, stalled.records.move, stalled.hypervisors
    uuid, host = server.uuid, (server.host or "").lower()
    if move.status != "migrating" or not (stalled.local_disk or was_reset):
        return None
    if (folders := hypervisors.folders_on(host)) is None:
        return ask_the_hypervisors(
            uuid, f"Only {server.host} can show whether the server's disk is in its place. Do not reboot the server."
        )
    if server.quiet_since and server.quiet_since >= hypervisors.taken:
        return Reason(Code.BUSY, "The server has changed since the hypervisors were asked. Run again.")
    found = {one["name"]: one for one in folders if one["instance_uuid"] == uuid}
    if f"{uuid}_resize" in found and uuid in found and found[uuid]["has_disk"]:
        return needs_person(
            f"{server.host} has two folders with a disk of the server. The guest uses {uuid}, and {uuid}_resize has "
            "the disk from before the resize. Ask the owner which one to keep. The resize is rolled back once only the "
            f"folder {uuid} is left."
        )
    if f"{uuid}_resize" in found:
        path = f"{hypervisors.checked[host].instances_path.rstrip('/')}/{uuid}"
        return needs_person(
            "The server's disk is still in the folder that the resize renamed, so a reboot would fail. Make sure that "
            f"{server.host} is no longer copying it. Then name the folder back, and run again. "
            f"To name it back, on {server.host} run:",
            f"mv -T --backup=numbered {shlex.quote(f'{path}_resize')} {shlex.quote(path)}",
        )
    # With Nova's own disks on Ceph or LVM, the folder has no disk.
    disks = [disk["source"] or "" for seen in stalled.located.guests for disk in seen.guest["disks"]]
    elsewhere = bool(disks) and not any(source.endswith("/disk") for source in disks)
    if uuid in found and (found[uuid]["has_disk"] or elsewhere):
        return None
    return needs_person(
        f"{server.host} does not show the server's disk, so the resize is not rolled back. Do not reboot the server. "
        f"Look for the folder {uuid} on {move.destination}, which may have a copy."
    )


def _not_running(stalled: Stalled) -> Reason | None:
    server, located = stalled.records.server, stalled.located
    if located.gap or is_host(located.running_on, server.host):
        return located.gap
    if volume := _disconnected(stalled):
        return needs_person(
            f"Someone reset the server's state during the resize, which has disconnected volume {volume}. Do not "
            "reboot the server. Shelve and unshelve it, which connects the volume again. To begin, run:",
            f"openstack server shelve {server.uuid}",
        )
    return needs_person(
        f"Someone reset the server's state during the resize, and its guest is {located.shown}. The resize is rolled "
        "back once the guest runs again. To start it, run:",
        f"openstack server reboot --hard {server.uuid}",
    )
