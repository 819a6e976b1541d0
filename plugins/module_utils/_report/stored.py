"""Writes and reads a report's JSON file as a stream, because it may have a million findings."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import cast

from .._base.files import check_header, file_errors, open_file, shape_errors
from .._base.json_stream import members
from .._base.shapes import FindingResult
from .._base.values import Json
from .shapes import JsonReport

KIND, VERSION = "report", 1
FINDINGS, LEFT_BY_PLAN = LISTS = ("findings", "left_by_plan")
_HEAD = {"format", "version", "started", "deployment", "options", "totals", "cells", "steps"}


def lines(report: JsonReport, lists: Mapping[str, Iterable[FindingResult]]) -> Iterator[str]:
    """The lists come last, with each finding on a line of its own."""
    head = json.dumps({key: value for key, value in report.items() if key not in lists}, indent=1)
    yield head.removesuffix("\n}")
    for key, findings in lists.items():
        yield f',\n "{key}": ['
        yield from (f"{',' if number else ''}\n  {json.dumps(one)}" for number, one in enumerate(findings))
        yield "\n ]"
    yield "\n}\n"


def read_report(path: Path, each: Callable[[FindingResult], None] | None = None) -> JsonReport:
    """Return the report without its findings, which go to `each`. Without `each`, only the file's start may be read.

    Only the header is checked. Use the rest inside `shape_errors`, because people edit these files.
    """
    head: Json = {}
    damaged, unreadable = shape_errors(f"The {KIND} {path}"), file_errors(f"read the {KIND}", path)
    with damaged, unreadable, open_file(path, encoding="utf-8-sig") as file:
        for key, value in members(file, LISTS):
            if key not in LISTS:
                head[key] = value
            elif not each and head.keys() >= _HEAD:
                break
            elif each and key == FINDINGS:
                if "format" in head and "version" in head:
                    check_header(head, KIND, VERSION, str(path))
                each(value)
    check_header(head, KIND, VERSION, str(path))
    return cast("JsonReport", head)
