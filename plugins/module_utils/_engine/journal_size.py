"""Estimates how much the journal will grow."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from .._base.values import chunks
from .finding import PLANNED, Finding
from .journal import Journal
from .judging import ITEM_ERRORS
from .sweep import AnySweep
from .verdict import Report

_SAMPLE = 50


def estimate(sweep: AnySweep, journal: Journal, findings: Sequence[Finding]) -> int:
    """Work out the entries of some of the planned findings, and scale that up."""
    total = 0
    for action in sweep.step.actions:
        planned = [one for one in findings if one.outcome == PLANNED and one.action == action.name]
        # A verdict from the survey has no fix, but the survey has made its own estimate.
        planned = [one for one in planned if action in sweep.batch_sizes or getattr(one.verdict, "fix", None)]
        sample, size = planned[:: len(planned) // _SAMPLE + 1], 0
        for some in chunks(sample, sweep.batch_sizes.get(action, 1)):
            with suppress(*ITEM_ERRORS):  # its fix will report that
                fix = sweep.fix([(one.target, one.verdict) for one in some if not isinstance(one.verdict, Report)])
                size += journal.size_of(some, fix.changes())
        total += size * len(planned) // max(1, len(sample))
    return total
