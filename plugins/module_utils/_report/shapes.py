"""The shape of the JSON report. docs/formats.md describes it for users."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Optional, TypedDict

from .._base.caller import Caller
from .._base.options import Settings
from .._base.shapes import CellInfo, CellResult, FindingResult, PauseResult


class StepReport(TypedDict):
    status: str
    before: str | None
    discard_before: str | None
    counts: dict[str, int]
    accepted: int
    cells: list[CellResult]
    pauses: list[PauseResult]


class Totals(TypedDict):
    findings: int
    planned: int
    done: int
    skipped: int
    failed: int
    accepted: int
    harmless: int
    needs_person: int
    archived_instances: int
    purged_instances: int
    held_instances: int
    rows: int


class HeldByHost(TypedDict):
    hosts: list[str]
    count: int
    instances: list[str]
    ask: str | None
    after_virsh: str | None


class AppliedPlan(TypedDict):
    path: str
    started: str
    choices: list[dict[str, object]]


OldFinding = Mapping[str, Optional[str]]
"""A row of the last audit's CSV file."""


class SinceLastAudit(TypedDict):
    started: str
    new: int
    gone: int | None
    gone_findings: list[OldFinding]


class JsonReport(TypedDict):
    format: str
    version: int
    mode: str
    started: str
    duration_seconds: float
    name: str | None
    subject: str | None
    deployment: list[str] | None
    ok: bool
    problems: list[str]
    notes: list[str]
    options: Settings
    policy: dict[str, object] | None
    held_by_host: list[HeldByHost]
    plan: AppliedPlan | None
    run_by: Caller
    apply_command: str | None
    not_erased: list[str]
    journal_bytes: int
    for_good: dict[str, int]
    totals: Totals
    cells: list[CellInfo]
    steps: dict[str, StepReport]
    since_last_audit: SinceLastAudit | None
    verdict: str
    findings: list[FindingResult]
    left_by_plan: list[FindingResult]


class ReportResult(TypedDict):
    """What the role and nova_cleanup_report return."""

    name: str | None
    ok: bool
    verdict: str
    problems: list[str]
    totals: Totals
    summary: list[str]
    files: dict[str, str]
