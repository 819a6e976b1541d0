"""From a candidate to its finding, the first time and each time again."""

from __future__ import annotations

from typing import Any

from .._cloud.service import CloudError
from .._db.faults import RowError
from .finding import FAILED, SKIPPED, Finding
from .kind import Kind
from .policy import Policy
from .subject import Candidate, Subject
from .verdict import Facts, Reason, Report

ITEM_ERRORS = (CloudError, RowError)
ERROR = "error"
NO_LONGER = Reason("gone", "It is no longer a leftover: it was fixed, removed or taken into use meanwhile.")


def judge(
    kind: Kind[Any], policy: Policy, candidate: Candidate, subject: Subject, expected_action: str | None
) -> Finding | None:
    try:
        finding = policy.decide(candidate, subject, kind.judge(candidate, subject))
    except ITEM_ERRORS as error:
        verdict, action = no_verdict(kind, "It could not be read."), expected_action or kind.step.actions[0]
        return Finding(candidate, subject, verdict, action, FAILED, Reason(ERROR, str(error)))
    if finding and not finding.accepted and expected_action and expected_action != finding.action:
        text = f"It has changed meanwhile: the action would now be {finding.action}."
        text += f" {finding.verdict.facts.evidence} {finding.reason.text}" if finding.reason else ""
        return finding._replace(action=expected_action).ended(SKIPPED, Reason("changed", text))
    return finding


def no_verdict(kind: Kind[Any], evidence: str) -> Report:
    return Report(Facts(kind.name, evidence, None), evidence, about_live=False)
