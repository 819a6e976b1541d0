"""Writes every finding, and every purged server, as CSV."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from pathlib import Path
from typing import cast

from .._base.files import open_file
from .._base.result import Values
from .._base.shapes import FindingResult, PurgedServer
from .._engine.catalog import LOSSES
from .groups import group_of
from .shapes import OldFinding
from .words import readable

_NAMES = ("server", "project", "volume", "port", "host")
COLUMNS = (
    *("id", "group", "new", "step", "kind", "action", "outcome", "instance_uuid", "server", "instance_state"),
    *("project_id", "project", "cell", "host", "resource", "volume_id", "volume", "port", "evidence", "reason"),
    *("reason_code", "urgent", "destroys"),
)
SERVER_COLUMNS = ("instance_uuid", "server", "project_id", "project", "deleted_on", "cell")
# In many countries a spreadsheet splits cells at semicolons, so a formula could also start after a semicolon.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[ \"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_NO_TEXT = re.compile(r"\s*(?:[\d\s.,:/%$()e+-]*\d[\d\s.,:/%$()e+-]*|true|false)\s*", re.IGNORECASE)


def as_text(value: object) -> str:
    """Return the value as text, with an apostrophe before anything that a spreadsheet would run as a formula."""
    return _FORMULA.sub(r"\1'", "" if value is None else str(value).replace("\0", ""))


def _name(value: str | None) -> str:
    """Return a name as text. An apostrophe stops a spreadsheet from turning 007 or 1-2 into a number or a date."""
    text = as_text(value)
    return f"'{text}" if _NO_TEXT.fullmatch(text) else text


def lines(findings: Iterable[FindingResult]) -> Iterator[str]:
    def row(finding: FindingResult) -> list[str]:
        names, fixes = names_of(finding), finding["outcome"] in ("planned", "done")
        values = {
            **finding,
            "volume_id": finding["details"].get("volume_id"),
            "evidence": readable(finding["evidence"]),
            "reason": readable(finding["reason"]),
            "group": group_of(finding),
            "new": "" if "new" not in finding else "yes" if finding["new"] else "no",
            "urgent": "yes" if finding.get("urgent") else "no",
            "destroys": LOSSES.get(finding["action"]) if fixes else None,
        }
        return [_name(names.get(key)) if key in _NAMES else as_text(values.get(key)) for key in COLUMNS]

    return _table(COLUMNS, map(row, findings))


def server_lines(servers: Iterable[tuple[PurgedServer, str | None]]) -> Iterator[str]:
    def row(one: PurgedServer, project: str | None) -> list[str]:
        ids = map(as_text, (one["uuid"], one["project_id"], (one["deleted_at"] or "")[:10], one["cell"]))
        uuid, project_id, day, cell = ids
        return [uuid, _name(one["name"]), project_id, _name(project), day, cell]

    return _table(SERVER_COLUMNS, starmap(row, servers))


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    # Without the byte order mark, Excel garbles all characters that are not ASCII.
    yield "\ufeff" + ",".join(columns) + "\r\n"
    for row in rows:
        writer.writerow(row)
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()


def names_of(finding: FindingResult) -> dict[str, str | None]:
    """Return the names in a finding. Findings from an earlier release have some names in their details."""
    details: Values = finding["details"]
    return cast("dict[str, str | None]", finding.get("names") or {name: details.get(f"{name}_name") for name in _NAMES})


def read(path: Path) -> Iterator[OldFinding]:
    with open_file(path, encoding="utf-8-sig", newline="") as file:
        yield from csv.DictReader(file)
