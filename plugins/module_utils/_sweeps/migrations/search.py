"""Finds the migrations and ports that may need a repair, with no request for any one server."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..._base.host_names import is_host
from ..._cloud.ports import HOST, server_of
from ..._db.deployment import Cell
from ..._engine.target import Candidate
from ..._nova.history import select_moves
from ..._nova.migrations import ARRIVED, ENDED_MIGRATIONS, FAILED, RESIZES, Move, Moves
from ..live.sweep import LiveSweep
from .confirming import LOCK_KEY, OUR_LOCK
from .leftovers import MoveWrites


def candidates(sweep: LiveSweep[MoveWrites]) -> Iterator[Candidate]:
    searches = (_moves_in, _arrivals_elsewhere, _locked_by_us)
    yield from sweep.deployment.gather(lambda cell: (one for search in searches for one in search(sweep, cell)))
    for port in sweep.services.spare_bindings():
        if uuid := server_of(port):
            yield Candidate(uuid, port["id"])


def _moves_in(sweep: LiveSweep[MoveWrites], cell: Cell) -> Iterator[Candidate]:
    tidy = tuple(status for status in ENDED_MIGRATIONS if status not in FAILED)
    owner = cell.schema.as_in("migrations", "instance_uuid", "instances.uuid")
    untidy = f"EXISTS (SELECT 1 FROM migrations m WHERE m.instance_uuid = {owner} AND m.status NOT IN {tidy})"
    places = {uuid: place for uuid, *place in sweep.live_rows(cell, "host, node", f"task_state IS NULL AND {untidy}")}
    history = defaultdict(list)
    for move in sorted(Move(*row) for row in cell.db.rows_for(f"{select_moves(cell)} instance_uuid IN %s", places)):
        history[move.server].append(move)
    failed = {uuid: moves for uuid, some in history.items() if (moves := Moves(tuple(some)).failed)}
    yield from (Candidate(uuid, move.name) for uuid, some in history.items() for move in some if move.open)
    for uuid in _not_in_place(sweep, {uuid: places[uuid] for uuid in failed}):
        yield from (Candidate(uuid, move.name) for move in failed[uuid])


def _arrivals_elsewhere(sweep: LiveSweep[MoveWrites], cell: Cell) -> Iterator[Candidate]:
    owner = cell.schema.as_in("migrations", "instance_uuid", "instances.uuid")
    host = cell.schema.as_in("migrations", "dest_compute", "instances.host")
    odd = (
        f"(SELECT dest_compute <> {host} AND NOT COALESCE(instances.launched_at > m.updated_at, FALSE) FROM "
        f"migrations m WHERE m.instance_uuid = {owner} AND m.status IN {ARRIVED} ORDER BY m.id DESC LIMIT 1)"
    )
    servers = [row[0] for row in sweep.live_rows(cell, "host", f"task_state IS NULL AND {odd}")]
    arrivals = cell.db.rows_for(f"{select_moves(cell)} status IN {ARRIVED} AND instance_uuid IN %s", servers)
    last = {move.server: move for move in sorted(Move(*row) for row in arrivals)}
    return (Candidate(uuid, move.name) for uuid, move in last.items())


def _not_in_place(sweep: LiveSweep[MoveWrites], places: dict[str, list[str | None]]) -> set[str]:
    """Return the servers whose ports or allocation are not on their own host.

    Nova rolls most failed migrations back correctly, and those servers are left out.
    """
    if not places:
        return set()
    listed, nodes = sweep.services.providers(), defaultdict(set)
    for uuid, (provider, held) in listed.items():
        if uuid == provider.root:
            for consumer in held.keys() & places.keys():
                nodes[consumer].add(provider.name)
    ports = ((owner, port) for port in sweep.services.ports() if (owner := server_of(port) or "") in places)
    elsewhere = {uuid for uuid, port in ports if port.get(HOST) and not is_host(port[HOST], places[uuid][0])}
    return elsewhere | {uuid for uuid, (_host, node) in places.items() if nodes[uuid] != set(filter(None, [node]))}


def _locked_by_us(sweep: LiveSweep[MoveWrites], cell: Cell) -> Iterator[Candidate]:
    owner = cell.schema.as_in("instance_system_metadata", "instance_uuid", "instances.uuid")
    ours = (
        f"locked AND EXISTS (SELECT 1 FROM instance_system_metadata s WHERE s.instance_uuid = {owner} "
        f"AND s.`key` = '{LOCK_KEY}' AND s.value = '{OUR_LOCK}')"
    )
    servers = [row[0] for row in sweep.live_rows(cell, "host", ours)]
    resizes = cell.db.rows_for(f"{select_moves(cell)} migration_type IN {RESIZES} AND instance_uuid IN %s", servers)
    last = {move.server: move for move in sorted(Move(*row) for row in resizes)}
    return (Candidate(uuid, move.name) for uuid, move in last.items())
