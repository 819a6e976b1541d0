"""Reads what Nova recorded about the end of deleted servers, from a cell's main or shadow tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from typing import Any

from .._base.values import chunks
from .._db.deployment import Cell
from .._db.session import Row
from .guest_rule import COMPLETED, TIDY_MOVES, Ending, History, PastMove

VANISHED = Ending(power_state=1)
"""For a row that was moved while we read it. Its guest may be on any host."""

_DELETES = ("delete", "forceDelete")
_TERMINATED = "event = 'compute_terminate_instance' AND result = 'Success'"
_UNTIDY = f"COALESCE(status, '') NOT IN {TIDY_MOVES}"
_COMPLETED = f"status = '{COMPLETED}'"
_COLUMNS = (
    "NULLIF(LOWER(host), ''), NULLIF(LOWER(launched_on), ''), power_state, launched_at, node != '', "
    "cleaned, deleted = id, terminated_at, deleted_at, updated_at"
)
_ACTIONS, _EVENTS = "instance_actions", "instance_actions_events"
_LONGEST_LIST = 20_000


class Endings:
    """Reads the servers whose instance row is in one cell's main table or, with `archived`, in its shadow table."""

    def __init__(self, cell: Cell, *, archived: bool) -> None:
        self._cell = cell
        self._db = cell.db
        self._archived = archived
        self._instances = "shadow_instances" if archived else "instances"
        self._most = min(_LONGEST_LIST, cell.db.most_values)

    def unusual(self, ids: Mapping[str, int]) -> dict[str, int]:
        """Leave out the servers that their host is known to have deleted, and whose moves leave no doubt.

        That is nearly all of them, and for these the rule needs no more facts. `ids` has each server's row id.
        """
        plain = self._plain_in_shadow(ids) if self._archived else self._plain_in_main(ids)
        # nova-manage may have archived a migration before its server.
        moved = self._sifted("shadow_migrations", "instance_uuid", ids, f"({_UNTIDY} OR {_COMPLETED})")
        plain.difference_update(ids[uuid] for _id, uuid in moved)
        return {uuid: id_ for uuid, id_ in ids.items() if id_ not in plain}

    def read(self, ids: Mapping[str, int]) -> Iterator[tuple[str, Ending]]:
        moves, histories = self._moves(ids), self._histories(ids)
        hostless: dict[str, Ending] = {}
        for some in self._db.lists(ids.items()):
            select = f"SELECT LOWER(uuid), {_COLUMNS} FROM {self._instances} WHERE id IN %s"
            rows = {row[0]: row[1:] for row in self._db.rows(select, [[id_ for _uuid, id_ in some]])}
            for uuid, _id in some:
                ending = _ending(rows[uuid], histories.get(uuid), moves.get(uuid)) if uuid in rows else VANISHED
                if uuid in rows and not ending.host and (ending.launched or ending.power_state):
                    hostless[uuid] = ending
                else:
                    yield uuid, ending
        shelved = {row[0] for row in self._shelved(hostless)}
        yield from ((uuid, ending._replace(shelved=uuid in shelved)) for uuid, ending in hostless.items())

    def _plain_in_main(self, ids: Mapping[str, int]) -> set[int]:
        def of_instance(table: str) -> str:
            return f"instance_uuid = {self._cell.schema.as_in(table, 'instance_uuid', 't.uuid')}"

        own_host = self._cell.schema.as_in("migrations", "source_compute", "t.host")
        events = f"{_ACTIONS} a STRAIGHT_JOIN {_EVENTS} e ON e.action_id = a.id"
        return self._with_no_power_state(
            ids,
            f"EXISTS (SELECT 1 FROM {events} WHERE a.{of_instance(_ACTIONS)} AND action IN {_DELETES} "
            f"AND {_TERMINATED}) AND NOT EXISTS (SELECT 1 FROM migrations WHERE {of_instance('migrations')} "
            f"AND ({_UNTIDY} OR ({_COMPLETED} AND source_compute = {own_host})))",
        )

    def _plain_in_shadow(self, ids: Mapping[str, int]) -> set[int]:
        deletes = self._sifted(f"shadow_{_ACTIONS}", "instance_uuid", ids, f"action IN {_DELETES}")
        owners = {action: ids[uuid] for action, uuid in deletes}
        events = self._sifted(f"shadow_{_EVENTS}", "action_id", owners, _TERMINATED)
        return {owners[action] for _id, action in events} & self._with_no_power_state(ids, "TRUE")

    def _with_no_power_state(self, ids: Mapping[str, int], where: str) -> set[int]:
        select = f"SELECT id FROM {self._instances} t WHERE id IN %s AND NOT COALESCE(power_state, 0) AND {where}"
        return {row[0] for some in chunks(ids.values(), self._most) for row in self._db.rows(select, [some])}

    def _sifted(self, table: str, column: str, wanted: Collection[Any], where: str) -> Iterator[tuple[int, Any]]:
        """Scan a shadow table once, and yield the id and `column` of the rows that are wanted."""
        listed = len(wanted) <= self._most
        condition, values = (f"{where} AND {column} IN %s", [list(wanted)]) if listed else (where, [])
        for id_, value in chain.from_iterable(self._db.sift(column, table, condition, values) if wanted else ()):
            if (key := value.lower() if isinstance(value, str) else value) in wanted:
                yield id_, key

    def _rows(self, table: str, column: str, columns: str, wanted: Collection[Any]) -> Iterator[Row]:
        if self._archived:
            return self._db.scan_for(columns, f"shadow_{table}", column, wanted)
        return self._db.rows_for(f"SELECT {column}, {columns} FROM {table} WHERE {column} IN %s", wanted)

    def _moves(self, uuids: Collection[str]) -> dict[str, list[PastMove]]:
        columns = "id, status, LOWER(source_compute), LOWER(dest_compute), created_at"
        rows = list(self._rows("migrations", "instance_uuid", columns, uuids))
        rows += () if self._archived else self._db.scan_for(columns, "shadow_migrations", "instance_uuid", uuids)
        moves = defaultdict(list)
        for uuid, _id, *move in sorted(rows, key=lambda row: row[1]):
            moves[uuid.lower()].append(PastMove(*move))
        return moves

    def _histories(self, uuids: Collection[str]) -> dict[str, History]:
        histories: dict[str, History] = {}
        owners: dict[int, str] = {}
        for text, id_, name, *dates in self._rows(
            _ACTIONS, "instance_uuid", "id, action, start_time, created_at", uuids
        ):
            owners[id_] = uuid = text.lower()
            known = histories.get(uuid, History(has_actions=True))
            # start_time is when the request arrived. Only created_at shows that the API wrote the row after a delete.
            asked = max(filter(None, (known.delete_asked, *(dates if name in _DELETES else ()))), default=None)
            histories[uuid] = known._replace(delete_asked=asked)
        for id_, terminated in self._rows(_EVENTS, "action_id", _TERMINATED, owners):
            known = histories[owners[id_]]
            histories[owners[id_]] = known._replace(has_events=True, terminated=known.terminated or bool(terminated))
        return histories

    def _shelved(self, uuids: Collection[str]) -> Iterator[Row]:
        table, where = "instance_system_metadata", "`key` = 'shelved_at'"
        if self._archived:
            return ((uuid,) for _id, uuid in self._sifted(f"shadow_{table}", "instance_uuid", uuids, where))
        return self._db.rows_for(
            f"SELECT LOWER(instance_uuid) FROM {table} WHERE {where} AND instance_uuid IN %s", uuids
        )


def _ending(row: Row, history: History | None, moves: list[PastMove] | None) -> Ending:
    host, launched_on, power_state, launched_at, has_node, cleaned, findable, terminated_at, deleted_at, updated = row
    return Ending(
        host,
        launched_on,
        power_state,
        launched=launched_at is not None,
        launched_at=launched_at,
        has_node=bool(has_node),
        cleaned=bool(cleaned),
        findable=bool(findable),
        terminated_at=terminated_at,
        deleted_at=deleted_at,
        updated_at=updated,
        history=history or History(),
        moves=tuple(moves or ()),
    )
