"""Turns a candidate into a finding, both the first time and each time it is judged again."""

from __future__ import annotations

from .._base.errors import CleanupError
from .._base.reasons import Code, Reason, needs_person
from .._cloud.service import CloudError, ServiceDownError
from .._db.errors import RowError
from .finding import FAILED, SKIPPED, Finding
from .limits import Limits
from .sweep import AnySweep
from .target import Candidate, Target
from .verdict import REPORT, Facts, Report, Verdict

ITEM_ERRORS = (CloudError, RowError)
NO_LONGER = Reason(
    Code.GONE,
    "This run no longer finds the problem, so it changed nothing. The problem may be fixed, or the resource may be "
    "gone, in use or busy. The next audit reports the problem if it remains.",
)


def judge(
    sweep: AnySweep, limits: Limits, candidate: Candidate, target: Target, expected_action: str | None
) -> Finding | None:
    try:
        finding = limits.decide(candidate, target, _checked(sweep, target, sweep.judge(candidate, target)))
    except ServiceDownError:
        raise
    except ITEM_ERRORS as error:
        verdict, action = (
            no_verdict(sweep, "It could not be read, so it was not checked."),
            expected_action or sweep.step.actions[0].name,
        )
        return Finding(candidate, target, verdict, action, FAILED, Reason(Code.ERROR, str(error)))
    if finding and not finding.accepted and expected_action and expected_action != finding.action:
        text = f"It has changed in the meantime, so it was left alone. The action would now be {finding.action}."
        text += f" {finding.verdict.facts.evidence} {finding.reason}" if finding.reason else ""
        return finding._replace(action=expected_action).ended(SKIPPED, Reason(Code.CHANGED, text))
    if finding and finding.reason and not finding.accepted and (caution := sweep.caution(finding)):
        return finding.ended(finding.outcome, finding.reason.after(caution))
    return finding


def no_verdict(sweep: AnySweep, evidence: str) -> Report:
    return Report(Facts(sweep.step.kinds[0], evidence, None), needs_person(evidence), about_live=False)


def _checked(sweep: AnySweep, target: Target, verdict: Verdict | None) -> Verdict | None:
    """Apply the rules that no sweep may forget."""
    if not verdict:
        return None
    # An action that the step does not list would never be made, and such a kind could never be accepted.
    step, bug = sweep.step, "This is a bug in stacktidy.cleanup."
    if verdict.action not in (REPORT, *step.actions):
        raise CleanupError(f"Step {step.name} does not list {verdict.action.name} among its actions. {bug}")
    if verdict.facts.kind not in step.kinds:
        raise CleanupError(f"Step {step.name} does not list {verdict.facts.kind} among its kinds. {bug}")
    if isinstance(verdict, Report) or not verdict.action.destroys:
        return verdict
    return verdict._replace(obstacle=verdict.obstacle or sweep.why_not_destroy(target, verdict.facts))
