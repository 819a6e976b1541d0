"""Undoing a journal's database changes."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import IO, TypedDict

from .._base.budget import BUDGET, OutOfTimeError, stopped_note
from .._base.errors import describe
from .._base.files import file_errors, open_file
from .._base.progress import showing_progress
from .._base.result import Result
from .._base.shapes import TaskResult
from .._base.values import chunks
from .._db import rows
from .._db.database import Database
from .._db.deployment import Cell, Deployment
from .._db.errors import DatabaseError, LockedError, RowError, TooLargeError
from .._db.rows import API, RowChange
from .._db.session import Record
from .._engine import journal
from .._engine.finding import DONE, FAILED, OUTCOMES, PLANNED, SKIPPED
from .._engine.journal import JournalEntry
from .._nova.census import Census

_UNCHANGED, _IRREVERSIBLE = "unchanged", "irreversible"
_RANKS = (FAILED, _IRREVERSIBLE, SKIPPED, PLANNED, DONE, _UNCHANGED)
_BATCH = 500
_MAX_LOCKED = 3
_PUT_BACK = "The row is restored to the state that the journal recorded."
_REMOTE = (
    "This change was made in another service, so undo cannot reverse it. If you need the earlier state, the journal "
    "shows it."
)
_A_REPAIR = (
    "Undo never reverses a live server's repair, or a repeated delete, so this change stays. The journal shows the "
    "earlier state."
)
_ERASED = "An erasure made this change, so the journal has nothing to restore."

_History = list[tuple[JournalEntry, RowChange]]
"""The changes to one row, the oldest first."""


class UndoneRow(TypedDict):
    id: str
    kind: str
    instance_uuid: str | None
    table: str | None
    outcome: str
    reason: str


class UndoResult(TaskResult):
    counts: dict[str, int]
    findings: list[UndoneRow]
    irreversible: list[UndoneRow]


@dataclass(frozen=True)
class RestoreOptions:
    path: Path
    instance_uuids: Collection[str] | None
    only: Collection[str] | None
    max_findings: int
    check_mode: bool
    progress_file: Path | None


def rewind(current: Record | None, changes: Sequence[RowChange]) -> Record | None:
    """Return the row as it was before these changes. Undo each change only if the row matches that change's result.

    A change is journalled before it is made, so some changes were never made. Someone else may also have written to the
    row since then.
    """
    for change in reversed(changes):
        if rows.matches(current, change.after):
            current = change.before
    return current


def restore(deployment: Deployment, options: RestoreOptions) -> Result[UndoResult]:
    warnings: list[str] = []
    listed: dict[str, list[UndoneRow]] = {outcome: [] for outcome in _RANKS}
    counts: Counter[str] = Counter()
    problems: list[str] = []
    offsets: dict[str, list[int]] = {}
    stopped, left = None, None

    def status() -> list[str]:
        return ["reading the journal" if left is None else f"{len(offsets) - left:,} of {len(offsets):,} instances"]

    try:
        with showing_progress(options.progress_file, status), _opened(options.path) as file:
            offsets = _offsets(file, deployment, options, warnings)
            left = len(offsets)
            batches = list(chunks(offsets.values(), _BATCH))
            # Use a different order on each run. Otherwise every run could spend its time on rows already restored.
            for some in random.sample(batches, len(batches)) if BUDGET.limited else batches:
                BUDGET.check()
                lines = ((file.seek(offset), file.readline())[1] for its_own in some for offset in its_own)
                entries = [entry for line in lines if (entry := journal.parse(line, str(options.path)))]
                for finding in _restore_batch(deployment, entries, options.check_mode):
                    counts[finding["outcome"]] += 1
                    if len(listed[finding["outcome"]]) < options.max_findings:
                        listed[finding["outcome"]].append(finding)
                    if finding["outcome"] == FAILED:
                        problems.append(f"{finding['id']}: {finding['reason']}")
                left -= len(some)
    except OutOfTimeError as error:
        rest = "It had not read the whole journal yet." if left is None else f"Left: {left:,} instances to check."
        stopped = stopped_note(str(error), rest, got_somewhere=counts[DONE] > 0)
        warnings.insert(0, stopped)
    except Exception as error:  # catch bugs too, so that the result still reports the work done so far
        problems.insert(0, describe(error))
    values: UndoResult = {
        "complete": not (problems or stopped),
        "stopped": stopped,
        "left": left,
        "counts": {outcome: counts[outcome] for outcome in (*OUTCOMES, _UNCHANGED, _IRREVERSIBLE)},
        "findings": [f for outcome in _RANKS if outcome in OUTCOMES for f in listed[outcome]][: options.max_findings],
        "irreversible": listed[_IRREVERSIBLE],
    }
    diff = [f"{finding['id']}: {finding['table']}" for finding in (*listed[PLANNED], *listed[DONE])]
    return Result(values, counts[PLANNED] + counts[DONE] > 0, problems, warnings, diff)


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with file_errors("read the journal", path), open_file(path, "rb") as file:
        yield file


def _offsets(
    file: IO[bytes], deployment: Deployment, options: RestoreOptions, warnings: list[str]
) -> dict[str, list[int]]:
    """Return the offsets of each subject's lines. This also validates the whole journal before anything is written."""
    offsets: dict[str, list[int]] = {}
    for number, offset, entry in journal.entries(file, options.path):
        BUDGET.check()
        if not entry:
            warnings.append(
                f"Line {number} of {options.path} is cut short, probably by a crash. Undo skips this line and "
                "continues with the others."
            )
            continue
        deployment.require_own(entry.deployment, f"Line {number} of {options.path}")
        in_scope = options.instance_uuids is None or entry.instance_uuid in options.instance_uuids
        if in_scope and (options.only is None or entry.id in options.only):
            offsets.setdefault(entry.owner, []).append(offset)
    return offsets


def _restore_batch(deployment: Deployment, entries: list[JournalEntry], check_mode: bool) -> Iterator[UndoneRow]:
    histories: dict[tuple[object, ...], _History] = defaultdict(list)
    for entry in entries:
        if entry.remote:
            why = _ERASED if entry.erased else _A_REPAIR if entry.repair else _REMOTE
            yield _finding(entry, None, _IRREVERSIBLE, why)
        for change in entry.rows:
            histories[(change.database, *change.place)].append((entry, change))

    @cache
    def live_in(cell: Cell) -> set[str]:
        return Census(deployment).live_in(cell, {entry.owner for entry in entries})

    by_database: dict[Database, list[_History]] = defaultdict(list)
    for history in histories.values():
        entry, change = history[0]
        try:
            if entry.instance_uuid:
                db, why_not = _database(deployment, change, entry, live_in), "its server was deleted"
            else:
                db, why_not = _hosts_database(deployment, change, entry), "its host has a new compute node"
            if db:
                by_database[db].append(history)
            else:
                yield _finding(
                    entry,
                    change.table,
                    SKIPPED,
                    f"The row is not restored, because its cell is gone or was not selected, or {why_not}.",
                )
        except DatabaseError as error:
            yield _finding(entry, change.table, FAILED, str(error))
    for db, its_histories in by_database.items():
        yield from _restore_rows(db, its_histories, check_mode)


def _database(
    deployment: Deployment, change: RowChange, entry: JournalEntry, live_in: Callable[[Cell], set[str]]
) -> Database | None:
    """Return the database to restore the row in, or None if the row must not be restored."""
    # Restoring the build request of a deleted server would make Nova list that server again.
    needs_server = change.database != API or change.table == "build_requests"
    mapped_to = {(row.before or {}).get("cell_id") for row in entry.rows}
    selected = deployment.selected
    if not needs_server and (selected == deployment.cells or any(cell.id in mapped_to for cell in selected)):
        return deployment.api
    for cell in selected:
        if change.database in (API, cell.uuid) and entry.instance_uuid in live_in(cell):
            return deployment.api if change.database == API else cell.db
    return None


def _hosts_database(deployment: Deployment, change: RowChange, entry: JournalEntry) -> Database | None:
    """Return the database to restore a host's row in, or None if the row must not be restored.

    A new host with the same name must not get the old host's compute node, cell or aggregates.
    """
    own = {(row.database, row.key["id"]) for row in entry.rows if row.table == "compute_nodes"}
    for cell in deployment.cells:
        nodes = cell.db.rows("SELECT id FROM compute_nodes WHERE deleted = 0 AND LOWER(host) = %s", [entry.owner])
        if any((cell.uuid, id_) not in own for (id_,) in nodes):
            return None
    named = {value for row in entry.rows for value in (row.database, (row.before or {}).get("cell_id"))}
    if deployment.selected != deployment.cells and not any(
        {cell.uuid, cell.id} & named for cell in deployment.selected
    ):
        return None
    cells = (cell.db for cell in deployment.selected if cell.uuid == change.database)
    return deployment.api if change.database == API else next(cells, None)


def _restore_rows(db: Database, histories: list[_History], check_mode: bool) -> Iterator[UndoneRow]:
    firsts = [history[0] for history in histories]
    found = {}
    try:
        for table in {change.table for _entry, change in firsts}:
            owners = [entry.instance_uuid or change.owner for entry, change in firsts if change.table == table]
            found.update({rows.place(table, row): row for row in rows.read(db, table, owners)})
    except DatabaseError as error:
        yield from (_finding(entry, change.table, FAILED, str(error)) for entry, change in firsts)
        return
    undos = []
    for (entry, first), history in zip(firsts, histories):
        current, changes = found.get(first.place), [change for _entry, change in history]
        wanted = rewind(current, changes)
        if not rows.matches(current, wanted):
            undos.append((entry, replace(first, before=current, after=wanted)))
        elif any(rows.matches(current, change.before) for change in changes):
            yield _finding(entry, first.table, _UNCHANGED, "The row is already in its earlier state.")
        else:
            yield _finding(
                entry,
                first.table,
                SKIPPED,
                (
                    "The row has been written since this change, so it is not restored. Undo never overwrites newer "
                    "data. The journal shows the earlier values."
                ),
            )
    if check_mode:
        yield from (_finding(entry, change.table, PLANNED, _PUT_BACK) for entry, change in undos)
    elif undos:
        yield from _write(db, undos, [])


def _write(
    db: Database, undos: list[tuple[JournalEntry, RowChange]], locked: list[JournalEntry]
) -> Iterator[UndoneRow]:
    """Restore the rows in one transaction. If that fails, halve the batch until the failing row is alone.

    `locked` collects the entries whose rows were locked.
    """
    BUDGET.check()
    halve = len(undos) > 1
    try:
        if len(locked) >= _MAX_LOCKED:
            raise DatabaseError(
                "Not restored, because another database session keeps many rows locked. Run undo again when that "
                "session has ended."
            )
        if rows.swap(db, [change for _entry, change in undos]):
            outcome, reason, halve = DONE, _PUT_BACK, False
        else:
            outcome = SKIPPED
            reason = "Someone else changed the row first, so it is not restored. Run undo again to check it."
    except (LockedError, TooLargeError) as error:
        outcome, reason = FAILED, str(error)
        if isinstance(error, LockedError) and not halve:
            locked.append(undos[0][0])
    except RowError as error:
        outcome = FAILED
        reason = (
            "The row cannot be restored: its id is taken, or its group, aggregate or cell is gone. If you need the "
            f"row, create it by hand from the journal. {error}"
        )
    except DatabaseError as error:
        outcome, reason, halve = FAILED, str(error), False
    if halve:
        for half in chunks(undos, (len(undos) + 1) // 2):
            yield from _write(db, half, locked)
    else:
        yield from (_finding(entry, change.table, outcome, reason) for entry, change in undos)


def _finding(entry: JournalEntry, table: str | None, outcome: str, reason: str) -> UndoneRow:
    return {
        "id": entry.id,
        "kind": entry.kind,
        "instance_uuid": entry.instance_uuid,
        "table": table,
        "outcome": outcome,
        "reason": reason,
    }
