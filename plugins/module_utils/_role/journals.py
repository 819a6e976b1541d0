"""Lists the role's journals, undoes one of them, and removes old ones."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from pathlib import Path

from .._base.commands import CommandLine, as_arguments, with_commands
from .._base.errors import CleanupError
from .._base.files import expanded, file_errors, open_file
from .._base.naming import named
from .._base.result import Values, counted
from .._base.values import parse_uuids
from .._db.deployment import Deployment
from .._engine import journal
from .._steps.table import STEPS, VARIABLES, setting
from .._undo.restore import RestoreOptions, UndoResult, restore
from .places import Places

_OURS = re.compile(r"\d{4}-\d\d-\d\dT\d{6}Z\.jsonl")
_MOST_LISTED, _MOST_LINES, _MOST_FINDINGS = 30, 10, 200
_VARIABLE = VARIABLES["undo_journal"].variable
_NOT_IN_A_JOURNAL = (
    "The archive and the purges write no journal. To bring an archived server back, use "
    "stacktidy.cleanup.nova_instance_unarchive. Rows that were deleted permanently cannot be brought back."
)
_UNDO_NOTES = {action.name: action.undo_note for step in STEPS.values() for action in step.actions if action.undo_note}


def _own(places: Places) -> list[Path]:
    """Return the journals that the role wrote in the state folder, oldest first."""
    with file_errors("read", places.journals):
        return sorted(path for path in places.journals.glob("*.jsonl") if _OURS.fullmatch(path.name))


def prune(places: Places) -> list[str]:
    """Remove old journals. Errors are returned as notes, because they should not fail a cleanup."""
    keep = setting(places.settings, "keep_journals")
    try:
        if keep:
            for path in _own(places)[:-keep]:
                with file_errors("remove the old journal", path):
                    path.unlink(missing_ok=True)
    except CleanupError as error:
        return [str(error)]
    return []


def listing(places: Places, command: str) -> Values:
    paths = [*_own(places), *([places.journal] if "journal" in places.settings and places.journal else ())]
    paths = [path for path in dict.fromkeys(paths) if path.exists()]
    if not paths:
        return {
            **with_commands("lines", [f"There is no journal in {places.journals}.", _NOT_IN_A_JOURNAL]),
            "journals": [],
        }
    names = [path.name if path.parent == places.journals else str(path) for path in paths]
    older = [f"  And {len(paths) - _MOST_LISTED} older ones."] if len(paths) > _MOST_LISTED else []
    lines = [
        f"Journals in {places.journals}, oldest first:",
        *older,
        *(f"  {name}: {_contents(path)}" for name, path in list(zip(names, paths))[-_MOST_LISTED:]),
        "Nothing was changed. To preview the undo of the newest journal, run:",
        CommandLine(f"  {command} {shlex.join(as_arguments(_VARIABLE, names[-1]))} --check"),
        _NOT_IN_A_JOURNAL,
    ]
    return {**with_commands("lines", lines), "journals": list(map(str, paths))}


def _contents(path: Path) -> str:
    try:
        with file_errors("read", path), open_file(path, "rb") as file:
            found = Counter((one.id.partition(":")[0], one.remote) for *_at, one in journal.entries(file, path) if one)
    except CleanupError as error:
        return str(error)
    parts = (
        f"{count:,} {action.replace('_', ' ')}{' (cannot be undone)' if remote else ''}"
        for (action, remote), count in found.most_common()
    )
    return ", ".join(parts) or "empty"


def undo(places: Places, deployment: Deployment, command: str, *, check_mode: bool) -> Values:
    settings, given = places.settings, places.settings["undo_journal"].strip()
    choices = (places.journals / given, places.journals / f"{given}.jsonl", expanded(given))
    with file_errors("read the journal", choices[0]):
        path = next((path for path in choices if path.is_file()), None)
    if not path:
        raise CleanupError(
            f"{_VARIABLE}: there is no journal {given} in {places.journals}. To list the journals, run again without "
            "this variable."
        )
    limits = [
        set(parse_uuids(texts, named(key)))
        for key, texts in (("instance_uuids", settings.get("instance_uuids")), ("subject", _subject(places)))
        if texts is not None
    ]
    uuids = set.intersection(*limits) if limits else None
    result = restore(deployment, RestoreOptions(path, uuids, None, _MOST_FINDINGS, check_mode, None))
    lines = _told(path, result.values, check_mode)
    if check_mode and result.changed:
        lines += [
            "If you undo a repair, the fault returns. To undo these changes, run:",
            CommandLine(f"  {command} {shlex.join(as_arguments(_VARIABLE, str(given)))}"),
        ]
    lines += [*result.warnings, _NOT_IN_A_JOURNAL]
    return {**result.returned(check_mode=check_mode), **with_commands("lines", lines)}


def _subject(places: Places) -> list[str] | None:
    return [places.settings["subject"]] if "subject" in places.settings else None


def _told(path: Path, values: UndoResult, check_mode: bool) -> list[str]:
    counts = values["counts"]
    back = counted(counts["planned"] + counts["done"], "row")
    lines = [f"{path.name}: {back} {'would be put back. Nothing was changed' if check_mode else 'put back'}."]
    if counts["unchanged"]:
        lines.append(f"Already in the original state: {counted(counts['unchanged'], 'row')}.")
    for title, outcomes in (("Rows", ("planned", "done")), ("Not put back", ("failed", "skipped"))):
        rows = [
            f"  {one['id']}: {one['table']}." + (f" {one['reason']}" if "failed" in outcomes else "")
            for one in values["findings"]
            if one["outcome"] in outcomes
        ]
        lines += _some(title, rows, sum(counts[outcome] for outcome in outcomes))
    rows = [
        f"  {one['id']}. {_UNDO_NOTES.get(one['id'].partition(':')[0], one['reason'])}"
        for one in values["irreversible"]
    ]
    return lines + _some("Cannot be undone", rows, counts["irreversible"])


def _some(title: str, rows: list[str], total: int) -> list[str]:
    more = [f"  And {total - _MOST_LINES:,} more."] if total > _MOST_LINES else []
    return [f"{title}: {total:,}", *rows[:_MOST_LINES], *more] if total else []
