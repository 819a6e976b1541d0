"""Undoing a journal's database changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .._base.errors import describe
from .._base.files import file_errors
from .._base.result import Result
from .._census import Census
from .._db import rows
from .._db.database import Database
from .._db.deployment import Deployment
from .._db.faults import DatabaseError, RowError
from .._db.rows import API, Record, RowChange
from . import journal
from .finding import DONE, FAILED, OUTCOMES, PLANNED, SKIPPED
from .journal import Entry

_UNCHANGED, _IRREVERSIBLE = "unchanged", "irreversible"
_RANKS = (FAILED, _IRREVERSIBLE, SKIPPED, PLANNED, DONE, _UNCHANGED)


@dataclass(frozen=True)
class RestoreOptions:
    path: Path
    instance_uuids: Collection[str] | None
    only: Collection[str] | None
    max_findings: int
    check_mode: bool


def rewind(current: Record | None, changes: Sequence[RowChange]) -> Record | None:
    """The row as it was before these changes, undoing each only if its result is what is there.

    A change is journalled before it is made, so some were never made, and someone may have written since.
    """
    for change in reversed(changes):
        if rows.matches(current, change.after):
            current = change.before
    return current


def restore(deployment: Deployment, options: RestoreOptions) -> Result:
    warnings: list[str] = []
    listed: dict[str, list[dict[str, Any]]] = {outcome: [] for outcome in _RANKS}
    counts: Counter[str] = Counter()
    problems: list[str] = []
    try:
        for entries in _by_instance(deployment, options, warnings):
            for finding in _restore_instance(deployment, entries, options.check_mode):
                counts[finding["outcome"]] += 1
                if len(listed[finding["outcome"]]) < options.max_findings:
                    listed[finding["outcome"]].append(finding)
                if finding["outcome"] == FAILED:
                    problems.append(f"{finding['id']}: {finding['reason']}")
    except Exception as error:  # a bug too, so that the result still says what was done before it
        problems.insert(0, describe(error))
    values = {
        "complete": not problems,
        "counts": {outcome: counts[outcome] for outcome in (*OUTCOMES, _UNCHANGED, _IRREVERSIBLE)},
        "findings": [f for outcome in _RANKS if outcome in OUTCOMES for f in listed[outcome]][: options.max_findings],
        "irreversible": listed[_IRREVERSIBLE],
    }
    diff = [f"{finding['id']}: {finding['table']}" for finding in (*listed[PLANNED], *listed[DONE])]
    return Result(values, counts[PLANNED] + counts[DONE] > 0, problems, warnings, diff)


def _by_instance(deployment: Deployment, options: RestoreOptions, warnings: list[str]) -> Iterator[list[Entry]]:
    """Checks the whole journal before it yields anything, and keeps only offsets in memory."""
    offsets: dict[str, list[int]] = {}
    with file_errors("read the journal", options.path), options.path.open("rb") as file:
        for number, offset, entry in journal.entries(file, options.path):
            if not entry:
                warnings.append(f"Line {number} of {options.path} is cut short, as by a crash, and is left out.")
                continue
            deployment.require_own(entry.deployment, f"Line {number} of {options.path}")
            in_scope = options.instance_uuids is None or entry.instance_uuid in options.instance_uuids
            if in_scope and (options.only is None or entry.id in options.only):
                offsets.setdefault(entry.instance_uuid, []).append(offset)
        for some in offsets.values():
            lines = [(file.seek(offset), file.readline())[1] for offset in some]
            yield [entry for line in lines if (entry := journal.parse(line, str(options.path)))]


def _restore_instance(deployment: Deployment, entries: list[Entry], check_mode: bool) -> Iterator[dict[str, Any]]:
    histories: dict[tuple[object, ...], list[tuple[Entry, RowChange]]] = {}
    for entry in entries:
        if entry.remote:
            yield _finding(
                entry, None, _IRREVERSIBLE, "Another service made this change; the journal shows its before."
            )
        for change in entry.rows:
            histories.setdefault((change.database, change.table, *change.key.values()), []).append((entry, change))
    for history in histories.values():
        entry, change = history[0]
        try:
            db = _database(deployment, change, entry)
            if db:
                yield _finding(
                    entry, change.table, *_restore_row(db, [change for _entry, change in history], check_mode)
                )
            else:
                yield _finding(entry, change.table, SKIPPED, "Its cell is gone or left out, or its server was deleted.")
        except DatabaseError as error:
            yield _finding(entry, change.table, FAILED, str(error))


def _database(deployment: Deployment, change: RowChange, entry: Entry) -> Database | None:
    """Where the row goes back to, unless it should not."""
    # A dead server's build request would make a ghost of it.
    needs_server = change.database != API or change.table == "build_requests"
    mapped_to = {(row.before or {}).get("cell_id") for row in entry.rows}
    selected = deployment.selected
    if not needs_server and (selected == deployment.cells or any(cell.id in mapped_to for cell in selected)):
        return deployment.api
    for cell in selected:
        if change.database in (API, cell.uuid) and Census(deployment).live_in(cell, [entry.instance_uuid]):
            return deployment.api if change.database == API else cell.db
    return None


def _restore_row(db: Database, changes: list[RowChange], check_mode: bool) -> tuple[str, str]:
    first = changes[0]
    found = rows.read(db, first.table, [first.key["instance_uuid"]])
    current = next((row for row in found if rows.matches(row, first.key)), None)
    wanted = rewind(current, changes)
    if rows.matches(current, wanted):
        if any(rows.matches(current, change.before) for change in changes):
            return _UNCHANGED, "It is as it was."
        return SKIPPED, "It has been written since, and newer data is never overwritten."
    try:
        if not check_mode and not db.transaction(lambda s: rows.swap(s, replace(first, before=current, after=wanted))):
            return SKIPPED, "Someone else changed it first."
    except RowError as error:
        return FAILED, f"Its id is taken, or its group or cell is gone. {error}"
    return PLANNED if check_mode else DONE, "It is put back as the journal has it."


def _finding(entry: Entry, table: str | None, outcome: str, reason: str) -> dict[str, Any]:
    names = {"id": entry.id, "kind": entry.kind, "instance_uuid": entry.instance_uuid}
    return {**names, "table": table, "outcome": outcome, "reason": reason}
