"""The check that every repair makes first: do we know which host has the guest?"""

from __future__ import annotations

from collections.abc import Iterator

from ..._base.host_names import is_host
from ..._cloud.neutron import HOST
from ..._cloud.placement import resources_of
from ..._nova.evacuations import how_to_end
from ..._nova.migrations import LIVE_MIGRATION, Move
from .neighbours import Neighbours

_BINDING, _ATTACHMENT = "the server's active port binding", "the server's volume attachment"


def doubt(near: Neighbours) -> str | None:
    """Return why the guest may not be where Nova says, and what to do about that, or None if there is no doubt.

    Nothing of a server is changed while there is such a doubt.
    """
    server = near.server
    if server.lost_evacuations:
        return how_to_end(server.lost_evacuations)
    if arrival := ended_elsewhere(near):
        return _warning(near, f"Migration {arrival.name} is {arrival.status}", arrival.destination)
    for move in server.moves.unsettled:
        warning = _warning(
            near, f"Migration {move.name} is still marked {move.status}", move.other_end(server.host).host
        )
        if move in server.moves.recent:
            return warning
        return (
            f"{warning} The server has moved again since then, so most likely only this migration's row is out of "
            f"date. If only {server.host} has the guest, run in the cell's database: "
            f"UPDATE migrations SET status = 'error' WHERE id = {move.id}"
        )
    if failure := failed_late(near):
        move, signs = failure
        return _warning(near, f"Migration {move.name} failed, and {signs}", move.other_end(server.host).host)
    hypervisors = near.context.census.hypervisors
    if not server.quiet_since or server.quiet_since < hypervisors.taken:
        for seen in hypervisors.elsewhere(server.uuid, server.host):
            if seen.guest["active"]:
                return _warning(near, f"A hypervisor shows the server's guest {seen}", seen.where)
    # An abandoned migration explains an attachment on its destination, but never an active port binding there.
    expected = [move.destination for move in server.moves.abandoned(server.host)]
    if server.host:
        for sign, host in _named_hosts(near):
            is_ours = any(is_host(host, known) for known in near.hosts.up | near.hosts.down)
            explained = sign == _ATTACHMENT and any(is_host(host, one) for one in expected)
            if is_ours and not (is_host(host, server.host) or explained):
                return _warning(near, f"Nova's records disagree: {sign} is on {host}", host)
    return None


def ended_elsewhere(near: Neighbours) -> Move | None:
    """Return a finished migration that took the guest to another host than the one that Nova names."""
    server, hypervisors = near.server, near.context.census.hypervisors
    move = server.moves.ended_elsewhere(server.host, server.launched)
    if not move:
        return None
    # Someone who renames a host by SQL leaves the old name in the migrations.
    renamed = not is_host(move.source, server.host) and (move.destination or "").lower() not in (
        near.hosts.up | near.hosts.down
    )
    # The row of an evacuation changes again when its source comes back, which can be after an unshelve.
    unshelved = "SELECT 1 FROM instance_actions a, migrations m WHERE a.instance_uuid = %s AND a.action = 'unshelve' "
    if renamed or server.cell.db.rows(
        f"{unshelved} AND m.id = %s AND a.start_time >= m.created_at", [server.uuid, move.id]
    ):
        return None
    seen = {one.host for one in hypervisors.guests.get(server.uuid, ())}
    looked = (move.destination or "").lower() in hypervisors.checked and seen == {(server.host or "").lower()}
    return None if looked else move


def failed_late(near: Neighbours) -> tuple[Move, str] | None:
    """Return a failed migration during which the guest may have moved, and the signs of that.

    If the source host dies after the guest has left, it marks the migration as failed, and Nova still names the source
    as the server's host.
    """
    server = near.server
    for move in server.moves.failed:
        other = move.other_end(server.host)
        if not other.host or is_host(other.host, server.host):
            continue
        signs = [sign for sign, host in _named_hosts(near) if is_host(host, other.host)]
        if near.providers_of(*other) & resources_of(near.consumer).keys():
            signs.append("the server's allocation")
        if signs:
            return move, f"{other.host} has {' and '.join(dict.fromkeys(signs))}"
        # A second attempt makes Nova delete the server's own allocation. A migration that Nova rolled back holds no
        # allocation.
        live = move.type == LIVE_MIGRATION and move.uuid and server.host and not near.consumer
        if live and near.cloud.placement.consumer(move.name):
            return move, "Nova never gave the server its allocation back"
    return None


def _named_hosts(near: Neighbours) -> Iterator[tuple[str, str | None]]:
    yield from ((_BINDING, port.get(HOST)) for port in near.ports)
    for device in (device for device in near.devices if device.attachment_id):
        named = (one for one in near.volume(device.volume_id).own if one.id == device.attachment_id)
        yield from ((_ATTACHMENT, one.host) for one in named)


def _warning(near: Neighbours, why: str, other: str | None) -> str:
    server = near.server
    return (
        f"{why}. So the guest may be on {other or 'another host'}, although Nova says that it is on "
        f"{server.host or 'no host'}. Do not reboot, migrate, resize or evacuate the server, because that could start "
        "a second guest on the same disks. No repair changes this server until it is clear where the guest is. Find "
        f'the guest with virsh domstate {server.uuid} on both hosts. Then follow "When the guest may have moved" in '
        "docs/live-servers.md."
    )
