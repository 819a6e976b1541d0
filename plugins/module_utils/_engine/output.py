"""Turns a sweep's findings into its result."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._base.errors import CleanupError
from .._base.files import write_atomically
from .._base.result import Result
from .._base.times import iso
from .._census import INSTANCE
from .finding import DONE, FAILED, OUTCOMES, PLANNED, SKIPPED, Finding
from .kind import Kind
from .policy import Policy
from .subject import Subject


@dataclass(frozen=True)
class Tally:
    findings: list[Finding]
    outside: set[Subject]
    """Dead subjects with leftovers that are outside this run's scope."""
    changed: bool
    stopped: str | None = None
    not_checked: str | None = None


def to_result(kind: Kind[Any], policy: Policy, tally: Tally, findings_file: Path | None, max_findings: int) -> Result:
    findings = sorted(tally.findings, key=lambda finding: OUTCOMES.index(finding.outcome))
    shown = findings[:max_findings]
    problems = [tally.stopped] if tally.stopped else []
    problems += [f"{f.id}: {f.reason.text}" for f in findings if f.outcome == FAILED and f.reason]
    if findings_file:
        try:
            write_atomically(findings_file, (json.dumps(f.result()) + "\n" for f in findings), 0o600)
        except CleanupError as error:
            problems.append(str(error))
    counts = Counter(finding.outcome for finding in findings)
    by_cell = Counter((finding.subject.cell, finding.outcome) for finding in findings)
    held = []
    if kind.needs_history and not tally.stopped:
        unfixed = (*tally.outside, *(f.subject for f in findings if f.outcome in (SKIPPED, FAILED)))
        held = sorted({one.id for one in unfixed if one.type == INSTANCE and not one.alive})
    values = {
        "complete": not (tally.stopped or tally.not_checked),
        "before": iso(policy.cutoff.moment),
        "counts": {"found": len(findings), **{outcome: counts[outcome] for outcome in OUTCOMES}},
        "changes_against_cap": sum(finding.counted for finding in findings),
        "cells": [
            {"name": cell.label, "uuid": cell.uuid, "counts": {outcome: by_cell[cell, outcome] for outcome in OUTCOMES}}
            for cell in kind.cells
        ],
        "findings": [finding.result() for finding in shown],
        "held_instances": held,
        **({"not_checked": tally.not_checked} if tally.not_checked else {}),
        **kind.results,
    }
    return Result(
        values,
        changed=tally.changed or counts[PLANNED] > 0,
        problems=problems,
        warnings=[
            *kind.warnings,
            *([not_checked_note(kind.step.name, tally.not_checked)] if tally.not_checked else []),
        ],
        diff=[f"{f.id}: {f.verdict.facts.evidence}" for f in shown if f.outcome in (PLANNED, DONE)],
    )


def not_checked_note(step: str, why: str) -> str:
    return f"Step {step} is not checked. {why}"
