"""Turns a sweep's findings into its result."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import cast

from .._base.errors import CleanupError, describe
from .._base.files import write_atomically
from .._base.result import Result
from .._base.shapes import FindingResult, StepResult
from .._base.times import iso
from .finding import DONE, OUTCOMES, PLANNED
from .limits import Limits
from .sweep import AnySweep
from .tally import Tally

_MOST_WAITING = 10_000


def despite_errors(tally: Tally, result: Callable[[], Result[StepResult]]) -> Result[StepResult]:
    """Return the result. If building it fails, still say what was changed."""
    try:
        return result()
    except Exception as error:
        values: StepResult = {"complete": False, "counts": tally.totals(), "findings": []}
        return Result(values, changed=tally.changed, problems=[describe(error)])


def to_result(
    sweep: AnySweep,
    limits: Limits,
    tally: Tally,
    findings_file: Path | None,
    max_findings: int,
    project_name: Callable[[str], str | None] | None = None,
) -> Result[StepResult]:
    def lines() -> Iterable[str]:
        if not project_name:
            return tally.lines()
        return (json.dumps(with_project(json.loads(line), project_name)) + "\n" for line in tally.lines())

    shown: list[FindingResult] = [json.loads(line) for line in islice(lines(), max_findings)]
    unfixed = tally.unfixed if sweep.needs_history else set()
    problems = [*dict.fromkeys(filter(None, [tally.error, tally.unstored])), *tally.failures]
    if findings_file:
        try:
            write_atomically(findings_file, lines(), 0o600)
        except CleanupError as error:
            problems.append(str(error))
    values: StepResult = {
        "complete": not (tally.error or tally.unstored or tally.stopped or tally.not_checked),
        "stopped": tally.stopped,
        "left": None if tally.error or tally.not_checked else tally.left,
        "before": iso(limits.cutoff.moment),
        "counts": tally.totals(),
        "changes_against_cap": tally.against_cap,
        "cells": [
            {"name": cell.label, "uuid": cell.uuid, "counts": {one: tally.by_cell[cell, one] for one in OUTCOMES}}
            for cell in sweep.cells
        ],
        "findings": shown,
        "held_instances": sorted(unfixed | tally.evidence),
        "waiting_for_hosts": {uuid: sorted(hosts) for uuid, hosts in islice(tally.guests.items(), _MOST_WAITING)},
        "accepted_instances": sorted(tally.evidence),
        "accepted": {"findings": tally.accepted, "entries": sorted(limits.accepted.used if limits.accepted else ())},
    }
    if tally.not_checked:
        values["not_checked"] = tally.not_checked
    values.update(cast("StepResult", sweep.results))
    not_checked = tally.not_checked and not_checked_note(sweep.step.name, tally.not_checked)
    return Result(
        values,
        changed=tally.changed or tally.counts[PLANNED] > 0,
        problems=problems,
        warnings=[*filter(None, [tally.stopped]), *sweep.warnings, *filter(None, [not_checked])],
        diff=[f"{f['id']}: {f['evidence']}" for f in shown if f["outcome"] in (PLANNED, DONE)],
    )


def with_project(finding: FindingResult, project_name: Callable[[str], str | None]) -> FindingResult:
    if (project := finding.get("project_id")) and "names" in finding:
        finding["names"]["project"] = finding["names"]["project"] or project_name(project)
    return finding


def not_checked_note(step: str, why: str) -> str:
    return f"Step {step} was not checked, so its findings are missing from this result. {why}"
