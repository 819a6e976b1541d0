"""Turns a candidate into a finding, both the first time and each time it is judged again."""

from __future__ import annotations

from typing import Any

from .._cloud.service import CloudError, ServiceDownError
from .._db.errors import RowError
from .finding import FAILED, SKIPPED, Finding
from .limits import Policy
from .sweep import Kind
from .target import Candidate, Subject
from .verdict import Facts, Reason, Report

ITEM_ERRORS = (CloudError, RowError)
ERROR = "error"
NO_LONGER = Reason(
    "gone",
    "This run no longer finds the problem, so it changed nothing. The problem may be fixed, or the resource may be "
    "gone, in use or busy. The next audit reports the problem if it remains.",
)


def judge(
    kind: Kind[Any], policy: Policy, candidate: Candidate, subject: Subject, expected_action: str | None
) -> Finding | None:
    try:
        finding = policy.decide(candidate, subject, kind.judge(candidate, subject))
    except ServiceDownError:
        raise
    except ITEM_ERRORS as error:
        verdict, action = (
            no_verdict(kind, "It could not be read, so it was not checked."),
            expected_action or kind.step.actions[0],
        )
        return Finding(candidate, subject, verdict, action, FAILED, Reason(ERROR, str(error)))
    if finding and not finding.accepted and expected_action and expected_action != finding.action:
        text = f"It has changed in the meantime, so it was left alone. The action would now be {finding.action}."
        text += f" {finding.verdict.facts.evidence} {finding.reason.text}" if finding.reason else ""
        return finding._replace(action=expected_action).ended(SKIPPED, Reason("changed", text))
    if finding and finding.reason and not finding.accepted and (caution := kind.caution(finding)):
        return finding.ended(finding.outcome, finding.reason._replace(text=f"{caution} {finding.reason.text}"))
    return finding


def no_verdict(kind: Kind[Any], evidence: str) -> Report:
    return Report(Facts(kind.name, evidence, None), evidence, about_live=False)
