"""Turns a sweep's findings into its result."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from .._base.errors import CleanupError
from .._base.files import write_atomically
from .._base.result import Result
from .._base.times import iso
from .._census import ALIVE
from .finding import DONE, FAILED, OUTCOMES, PLANNED, SKIPPED, Finding
from .journal import Journal
from .policy import Policy
from .sweep import Sweep


@dataclass(frozen=True)
class Output:
    journal: Journal | None
    findings_file: Path | None
    max_findings: int


@dataclass(frozen=True)
class Tally:
    findings: list[Finding]
    outside: set[str]
    """Dead instances with leftovers that are outside this run's scope."""
    changed: bool
    stopped: str | None


def to_result(sweep: Sweep, policy: Policy, output: Output, tally: Tally) -> Result:
    findings = sorted(tally.findings, key=lambda finding: OUTCOMES.index(finding.outcome))
    shown = findings[: output.max_findings]
    problems = [tally.stopped] if tally.stopped else []
    problems += [f"{finding.id}: {finding.reason}" for finding in findings if finding.outcome == FAILED]
    if output.findings_file:
        try:
            write_atomically(output.findings_file, (json.dumps(f.result()) + "\n" for f in findings), 0o600)
        except CleanupError as error:
            problems.append(str(error))
    counts = Counter(finding.outcome for finding in findings)
    by_cell = Counter((finding.instance.cell, finding.outcome) for finding in findings)
    held = []
    if sweep.needs_history and not tally.stopped:
        unfixed = (f.instance for f in findings if f.outcome in (SKIPPED, FAILED))
        held = sorted(tally.outside.union(instance.uuid for instance in unfixed if instance.state not in ALIVE))
    values = {
        "complete": not tally.stopped,
        "before": iso(policy.cutoff.moment),
        "counts": {"found": len(findings), **{outcome: counts[outcome] for outcome in OUTCOMES}},
        "changes_against_cap": sum(f.outcome in (PLANNED, DONE) and f.verdict.counted for f in findings),
        "cells": [
            {"name": cell.label, "uuid": cell.uuid, "counts": {outcome: by_cell[cell, outcome] for outcome in OUTCOMES}}
            for cell in sweep.deployment.selected
        ],
        "findings": [finding.result() for finding in shown],
        "held_instances": held,
        **sweep.results,
    }
    return Result(
        values,
        changed=tally.changed or counts[PLANNED] > 0,
        problems=problems,
        warnings=sweep.warnings,
        diff=[f"{f.id}: {f.verdict.evidence}" for f in shown if f.outcome in (PLANNED, DONE)],
    )
