"""The report in one screen of plain lines."""

from __future__ import annotations

import re
import textwrap
from collections import Counter

from .._base.result import shortened
from .report import AUDIT, Json, counted, describe_step, held

_WIDTH = 100
_MAX_REMARKS = 4


def summary(report: Json, page: str | None) -> list[str]:
    lines = _wrapped(report["verdict"])
    for name, step in report["steps"].items():
        lines.append(f"  {name.replace('_', ' '):<19}{describe_step(step, audit=report['mode'] == AUDIT)}")
    findings = [*report["findings"], *report["left_by_plan"]]
    skips = Counter(
        (finding["kind"], "It needs a person" if finding["action"] == "report" else _gist(finding["reason"]))
        for finding in findings
        if finding["outcome"] == "skipped"
    )
    holds = Counter(_gist(reason) for *_where, reason in held(report))
    remarks = [
        *(f"Problem: {problem}" for problem in report["problems"]),
        *(f"Note: {note}" for note in report["notes"]),
        *(f"Left alone: {count:,} {kind.replace('_', ' ')}. {why}." for (kind, why), count in skips.most_common()),
        *(f"Held back: {counted(count, 'instance')}. {why}." for why, count in holds.most_common()),
    ]
    for remark in shortened(remarks, _MAX_REMARKS):
        lines += _wrapped(remark)
    return [*lines, f"Report: {page}"] if page else lines


def _gist(reason: str) -> str:
    """A reason's first sentence, less its particulars, says why. The page has each in full."""
    return re.split(r"(?<=[a-z])[.:] ", reason)[0].rstrip(".")


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, subsequent_indent="  ", max_lines=3, break_on_hyphens=False, placeholder=" ...")
