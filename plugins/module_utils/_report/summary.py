"""The report in one screen of plain lines."""

from __future__ import annotations

import re
import textwrap
from collections import Counter

from .._base.result import shortened
from .report import AUDIT, Json, describe_step

_WIDTH = 100
_MAX_REMARKS = 4


def summary(report: Json, page: str | None) -> list[str]:
    lines = _wrapped(report["verdict"])
    for name, step in report["steps"].items():
        lines.append(f"  {name.replace('_', ' '):<19}{describe_step(step, audit=report['mode'] == AUDIT)}")
    # A reason's first sentence, less its particulars, says why; the page has each in full.
    skips = Counter(
        (finding["kind"], re.split(r"(?<=[a-z])[.:] ", finding["reason"])[0].rstrip("."))
        for finding in report["findings"]
        if finding["outcome"] == "skipped" and finding["action"] != "report"
    )
    skips.update((f["kind"], "It needs a person") for f in report["findings"] if f["action"] == "report")
    remarks = [
        *(f"Problem: {problem}" for problem in report["problems"]),
        *(f"Note: {note}" for note in report["notes"]),
        *(f"Left alone: {count:,} {kind.replace('_', ' ')}. {why}." for (kind, why), count in skips.most_common()),
    ]
    for remark in shortened(remarks, _MAX_REMARKS):
        lines += _wrapped(remark)
    return [*lines, f"Report: {page}"] if page else lines


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, subsequent_indent="  ", max_lines=3, break_on_hyphens=False, placeholder=" ...")
