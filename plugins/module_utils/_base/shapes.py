"""The shapes of what modules return. Reports and plans store these, so a key can be added, but never changed."""

from __future__ import annotations

from typing import TypedDict


class TargetNames(TypedDict):
    type: str
    id: str
    name: str | None


class Labels(TypedDict):
    server: str | None
    project: str | None
    volume: str | None
    port: str | None
    host: str | None


class Details(TypedDict, total=False):
    """The details that the report reads. A sweep may give others too."""

    volume_id: str
    size_gb: int
    port_name: str
    addresses: list[str]
    resources: dict[str, int]
    bytes: int
    image_bytes: int


class FindingNames(TypedDict):
    """The part of a finding that the journal has too."""

    id: str
    kind: str
    action: str
    subject: TargetNames
    instance_uuid: str | None


class AddedByReport(TypedDict, total=False):
    step: str
    new: bool
    of_plan: bool
    more_like_it: int


class FindingResult(FindingNames, AddedByReport):
    """A plan of release 1.0.0 has no `subject`, `names`, `urgent` or `reason_code`."""

    resource: str
    instance_state: str | None
    cell: str | None
    project_id: str | None
    names: Labels
    outcome: str
    urgent: bool
    evidence: str
    reason: str
    reason_code: str | None
    command: str | None
    details: Details


class HeldServer(TypedDict, total=False):
    instance_uuid: str
    reason: str
    reason_code: str
    hosts: list[str]


class PurgedServer(TypedDict):
    uuid: str
    name: str | None
    project_id: str | None
    deleted_at: str | None
    cell: str


class CellResult(TypedDict, total=False):
    """A step's result in one cell. A sweep gives only the first three keys."""

    name: str
    uuid: str
    counts: dict[str, int]
    complete: bool
    error: str | None
    left: int | None
    tables: dict[str, int]
    held: list[HeldServer]
    longest_transaction: float
    throttled_seconds: float


class PauseResult(TypedDict):
    reason: str
    seconds: float


class AcceptedResult(TypedDict, total=False):
    findings: int
    entries: list[str]


class TaskResult(TypedDict, total=False):
    """What any task may return. Ansible itself sets some of these keys."""

    changed: bool
    check_mode: bool
    failed: bool
    skipped: bool
    unreachable: bool
    msg: str
    problems: list[str]
    notes: list[str]
    no_credentials: bool
    missing_library: str
    complete: bool
    stopped: str | None
    left: int | None
    pauses: list[PauseResult]


class StepResult(TaskResult, total=False):
    """A step that fails or is stopped may lack any key."""

    before: str
    counts: dict[str, int]
    cells: list[CellResult]
    # The steps that work cell by cell
    discard_before: str | None
    policy_changes: list[dict[str, object]]
    # The sweeps
    not_checked: str
    changes_against_cap: int
    findings: list[FindingResult]
    accepted: AcceptedResult
    waiting_for_hosts: dict[str, list[str]]
    held_instances: list[str]
    held_compute_nodes: list[str]
    accepted_instances: list[str]
    # Only in the role
    instances_to_fix: list[str]
    """The servers whose leftovers the survey has found for a module to fix."""
    task_seconds: float
    journal_bytes: int
    """An estimate of what its fixes will add to the journal."""


class CellContents(TypedDict, total=False):
    """A cell that cannot be read has none of these, and a run with a subject counts nothing."""

    instances: dict[str, int]
    backlog: dict[str, dict[str, int]]
    bytes: dict[str, int]
    tables: dict[str, dict[str, int]]


class CellInfo(CellContents):
    name: str
    uuid: str
    disabled: bool
    reachable: bool
    error: str | None


class Erasure(TypedDict):
    """The servers of an erasure's subject, at the start."""

    live: int
    deleted: int


class Setup(TaskResult, total=False):
    """The result of nova_cell_info, or the reason why nothing could run."""

    cells: list[CellInfo]
    deployment: list[str]
    unreadable: list[str]
    policy: dict[str, object]
    keystone_user: str | None
    erasure: Erasure
