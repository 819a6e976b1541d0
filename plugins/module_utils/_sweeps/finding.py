"""A judged candidate and what became of it."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._base.errors import CleanupError
from .._base.values import as_uuid
from .._census import Instance
from .sweep import REPORT, Candidate, Verdict

PLANNED, DONE, SKIPPED, FAILED = "planned", "done", "skipped", "failed"
OUTCOMES = (FAILED, PLANNED, DONE, SKIPPED)
# Of all sweeps, because one list of ids may be given to each of them.
ACTIONS = (
    *"""delete_port delete_volume drop_build_request preserve_port purge_mapping release_volume remove_allocation
    repair_mapping restore_port set_queued_for_delete unbind_port""".split(),
    REPORT,
)


class Finding(NamedTuple):
    candidate: Candidate
    instance: Instance
    verdict: Verdict
    outcome: str = PLANNED
    reason: str | None = None

    @property
    def id(self) -> str:
        """The action is part of it, so that a reviewed release can never turn into a delete."""
        return f"{self.verdict.action}:{self.candidate.resource}:{self.candidate.instance_uuid}"

    @property
    def project_id(self) -> str | None:
        return self.instance.project_id or self.verdict.project_id

    def ended(self, outcome: str, reason: str | None = None) -> Finding:
        return self._replace(outcome=outcome, reason=reason)

    def result(self) -> dict[str, Any]:
        cell = self.instance.cell
        return {
            "id": self.id,
            "kind": self.verdict.kind,
            "resource": self.candidate.resource,
            "instance_uuid": self.instance.uuid,
            "instance_state": self.instance.state,
            "cell": cell.label if cell else None,
            "project_id": self.project_id,
            "action": self.verdict.action,
            "outcome": self.outcome,
            "evidence": self.verdict.evidence,
            "reason": self.reason or self.verdict.evidence,
            "details": dict(self.verdict.details or {}),
        }


def parse_id(text: str) -> tuple[str, Candidate]:
    """The action and the candidate."""
    action, _colon, rest = text.strip().partition(":")
    resource, _colon, instance = rest.rpartition(":")
    uuid = as_uuid(instance)
    if not (action and resource and uuid):
        raise CleanupError(f"only: {text!r} is not a finding's id, which looks like action:resource:instance_uuid.")
    if action not in ACTIONS:
        raise CleanupError(f"only: {text!r} starts with an unknown action. The actions are: {', '.join(ACTIONS)}.")
    return action, Candidate(uuid, resource)
