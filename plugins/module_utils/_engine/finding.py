"""A finding: a candidate that was judged, together with its outcome."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple, cast

from .._base.errors import CleanupError
from .._base.host_names import short_name
from .._base.reasons import Code, Reason
from .._base.shapes import AddedByReport, Details, FindingNames, FindingResult, Labels
from .._nova.instance import INSTANCE, Instance
from .target import Candidate, Target
from .verdict import Report, Verdict

PLANNED, DONE, SKIPPED, FAILED = "planned", "done", "skipped", "failed"
OUTCOMES = (FAILED, PLANNED, DONE, SKIPPED)


class Finding(NamedTuple):
    candidate: Candidate
    target: Target
    verdict: Verdict
    action: str
    """The verdict's action, unless another action was asked for. In that case the finding is skipped."""
    outcome: str = PLANNED
    reason: Reason | None = None

    @property
    def id(self) -> str:
        """The finding's id. It includes the action, so that a reviewed release can never turn into a delete."""
        return f"{self.action}:{self.candidate.resource}:{self.candidate.target_id}"

    @property
    def project_id(self) -> str | None:
        return self.target.project_id or self.verdict.facts.project_id

    @property
    def counted(self) -> bool:
        """Whether this is a planned or completed change that counts towards max_changes."""
        return self.outcome in (PLANNED, DONE) and not isinstance(self.verdict, Report) and self.verdict.counted

    @property
    def accepted(self) -> bool:
        return bool(self.reason and self.reason.code == Code.ACCEPTED)

    def ended(self, outcome: str, reason: Reason | None = None) -> Finding:
        return self._replace(outcome=outcome, reason=reason)

    @property
    def hosts(self) -> tuple[str, ...]:
        """The hosts or nodes that the finding is about."""
        row = self.target.row if isinstance(self.target, Instance) else None
        return tuple(filter(None, self.verdict.facts.hosts)) or ((row.host,) if row and row.host else ())

    def labels(self) -> Labels:
        """Return the names to show beside the finding's ids. Project names are added later, in bulk."""
        facts = self.verdict.facts
        return {
            "server": self.target.name if self.target.type == INSTANCE else None,
            "project": None,
            "volume": facts.volume or None,
            "port": facts.port or None,
            "host": ", ".join(self.hosts) or None,
        }

    @property
    def details(self) -> Details:
        return cast("Details", dict(self.verdict.facts.details or {}))

    def about(self) -> list[str | None]:
        """Return the ids and names that an operator may use to refer to this finding."""
        facts, details = self.verdict.facts, self.details
        ids = (*self.candidate, details.get("volume_id"), self.project_id, *details.get("addresses", ()))
        return [*ids, self.target.name, facts.volume, facts.port, *(f"host:{short_name(host)}" for host in self.hosts)]

    def names(self, *, nameless: bool = False) -> FindingNames:
        """Return the fields that are in both the result and the journal entry."""
        target = self.target
        return {
            "id": self.id,
            "kind": self.verdict.facts.kind,
            "action": self.action,
            "subject": {"type": target.type, "id": target.id, "name": None if nameless else target.name},
            "instance_uuid": target.id if target.type == INSTANCE else None,
        }

    def result(self, *, nameless: bool = False) -> FindingResult:
        """With `nameless`, it has no name that a tenant chose."""
        target, facts, labels, details = self.target, self.verdict.facts, self.labels(), self.details
        if nameless:
            labels.update({"server": None, "volume": None, "port": None})
            details = cast("Details", {key: None if key.endswith("_name") else one for key, one in details.items()})
        urgent = facts.urgent and self.outcome != DONE
        evidence = facts.evidence if self.outcome == DONE else f"{facts.evidence} {facts.danger}".rstrip()
        later: AddedByReport = {}
        return {
            **self.names(nameless=nameless),
            **later,
            "resource": self.candidate.resource,
            "instance_state": target.state if target.type == INSTANCE else None,
            "cell": target.cell.label if target.cell else None,
            "project_id": self.project_id,
            "names": labels,
            "outcome": self.outcome,
            "urgent": urgent,
            "evidence": evidence,
            "reason": str(self.reason) if self.reason else evidence,
            "reason_code": self.reason.code.key if self.reason else None,
            "command": self.reason.command if self.reason else None,
            "details": details,
        }


def parse_id(text: str, actions: Collection[str]) -> tuple[str, Candidate]:
    """Return the action and the candidate in a finding's id.

    `actions` are the actions of all kinds, because the same list of ids may be given to every module.
    """
    action, _colon, rest = text.strip().partition(":")
    resource, _colon, target = rest.rpartition(":")
    if not (action and resource and target):
        raise not_an_id(text)
    if action not in actions:
        raise CleanupError(
            f"only: {text!r} starts with an unknown action, so it cannot match a finding. Copy the id from a report. "
            f"The actions are: {', '.join(actions)}."
        )
    return action, Candidate(target, resource)


def not_an_id(text: str) -> CleanupError:
    return CleanupError(
        f"only: {text!r} is not a finding's id, so it cannot match a finding. Copy the id from a report. It looks "
        "like action:resource:instance_uuid."
    )
