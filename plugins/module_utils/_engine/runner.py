"""Drives every kind: scope, cap, recheck, witness, journal and stages. Check mode leaves out only the write."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

from .._base.errors import CleanupError, describe
from .._base.naming import named
from .._base.values import chunks
from .._cloud.service import CloudError, RefusedError
from .._db.faults import RowError
from .finding import DONE, FAILED, PLANNED, SKIPPED, Finding
from .fix import Fix, ForbiddenError
from .journal import Journal
from .kind import Kind, NotCheckedError
from .output import Tally
from .policy import Policy
from .subject import Candidate, Subject
from .verdict import Facts, Reason, Report, Verdict

_READ_BACKS = 3
_ITEM_ERRORS = (CloudError, RowError)
_ERROR = "error"
_NO_LONGER = Reason("gone", "It is no longer a leftover: it was fixed, removed or taken into use meanwhile.")


class Mode(Enum):
    LOOK = "judge once, because a module will judge again"
    CHECK = "do all but the writes"
    FIX = "do it all"


class Runner:
    def __init__(self, kind: Kind[Any], policy: Policy, journal: Journal | None, mode: Mode) -> None:
        self._kind = kind
        self._policy = policy
        self._journal = journal
        self._mode = mode
        self._findings: list[Finding] = []
        self._outside: set[Subject] = set()
        self._changed = False

    def run(self, find: Callable[[], Iterable[Candidate]]) -> Tally:
        """`find` is the kind's own, or gives what a survey found."""
        self._kind.begin()
        try:
            self._judge_all(*self._suspects(find()))
        except NotCheckedError as error:
            return Tally([], set(), changed=False, not_checked=str(error))
        try:
            self._enforce_cap()
            if self._mode is not Mode.LOOK:
                self._fix_all()
        except Exception as error:  # a bug too, so that the result still says what was done before it
            if self._mode is Mode.FIX:
                self._end(self._places(PLANNED), SKIPPED, Reason("stopped", "Not tried, because the sweep stopped."))
            return Tally(self._findings, self._outside, self._changed, stopped=describe(error))
        return Tally(self._findings, self._outside, self._changed)

    def _suspects(self, found: Iterable[Candidate]) -> tuple[list[tuple[Candidate, Subject]], dict[Candidate, Subject]]:
        """The candidates in scope, and those that were asked for, each with its subject."""
        candidates, asked_for = list(dict.fromkeys(found)), self._policy.only or {}
        subjects = self._kind.look_up({candidate.subject_id for candidate in (*candidates, *asked_for)})
        suspects = []
        for candidate in candidates:
            subject = subjects[candidate.subject_id]
            if self._policy.covers(candidate, subject):
                suspects.append((candidate, subject))
            elif not subject.alive:
                self._outside.add(subject)
        return suspects, {candidate: subjects[candidate.subject_id] for candidate in asked_for}

    def _judge_all(self, suspects: list[tuple[Candidate, Subject]], asked_for: dict[Candidate, Subject]) -> None:
        actions = self._policy.only or {}
        self._kind.study(suspects)
        suspects.reverse()
        while suspects:  # dropping each as its finding is made, to save memory
            candidate, subject = suspects.pop()
            finding = self._judge(candidate, subject, actions.get(candidate))
            if finding and (finding.outcome == FAILED or self._policy.covers_project(finding)):
                self._findings.append(finding)
                asked_for.pop(candidate, None)
            elif finding and not subject.alive:
                self._outside.add(subject)
        for candidate, subject in asked_for.items():
            if subject not in self._outside and self._policy.covers(candidate, subject):
                verdict = self._no_verdict("It was asked for by its id.")
                self._findings.append(Finding(candidate, subject, verdict, actions[candidate], SKIPPED, _NO_LONGER))

    def _judge(self, candidate: Candidate, subject: Subject, expected_action: str | None) -> Finding | None:
        try:
            finding = self._policy.decide(candidate, subject, self._kind.judge(candidate, subject))
        except _ITEM_ERRORS as error:
            verdict, action = self._no_verdict("It could not be read."), expected_action or self._kind.step.actions[0]
            return Finding(candidate, subject, verdict, action, FAILED, Reason(_ERROR, str(error)))
        if finding and expected_action and expected_action != finding.action:
            text = f"It has changed meanwhile: the action would now be {finding.action}."
            text += f" {finding.verdict.facts.evidence} {finding.reason.text}" if finding.reason else ""
            return finding._replace(action=expected_action).ended(SKIPPED, Reason("changed", text))
        return finding

    def _no_verdict(self, evidence: str) -> Report:
        return Report(Facts(self._kind.name, evidence, None), evidence, about_live=False)

    def _enforce_cap(self) -> None:
        count, cap, name = sum(f.counted for f in self._findings), self._policy.max_changes, named("max_changes")
        if cap is not None and count > cap:
            reason = Reason("over_cap", f"Not tried, because there are more findings than {name}.")
            self._end(self._places(PLANNED), SKIPPED, reason)
            raise CleanupError(
                f"{count} findings would be fixed, and {name} is {cap}. Nothing was changed in step "
                f"{self._kind.step.name}. Review them, then raise {name} or narrow the scope."
            )

    def _fix_all(self) -> None:
        for action in self._kind.step.actions:
            planned = [place for place in self._places(PLANNED) if self._findings[place].action == action]
            for places in chunks(planned, self._kind.batch_sizes.get(action, 1)):
                self._fix(self._recheck(places))
        self._read_back()

    def _read_back(self) -> None:
        unsettled = self._places(DONE) if self._kind.settle_seconds else []
        for attempts_left in reversed(range(_READ_BACKS if unsettled else 0)):
            time.sleep(self._kind.settle_seconds)
            unsettled = [place for place in unsettled if self._came_back(place)]
            for place in unsettled:
                if not attempts_left:
                    self._end([place], FAILED, Reason("overwritten", "Nova keeps overwriting the fix. Run again."))
                elif self._findings[place].outcome == PLANNED:
                    self._fix([place])
            unsettled = [place for place in unsettled if self._findings[place].outcome == DONE]
            if not unsettled:
                break

    def _came_back(self, place: int) -> bool:
        (again,) = self._judged_again([place], same_action=False)
        if again and again.outcome != FAILED:
            self._findings[place] = again
        return bool(again and again.outcome == PLANNED)

    def _judged_again(self, places: Sequence[int], *, same_action: bool) -> list[Finding | None]:
        findings = [self._findings[place] for place in places]
        subjects: Mapping[str, Subject] = self._kind.look_again([finding.subject for finding in findings])
        return [self._judge(f.candidate, subjects[f.subject.id], f.action if same_action else None) for f in findings]

    def _recheck(self, places: Sequence[int]) -> list[int]:
        """Those that still stand, by a fresh look at the subject and the thing, and by the second witness."""
        for place, again in zip(places, self._judged_again(places, same_action=True)):
            self._findings[place] = again or self._findings[place].ended(SKIPPED, _NO_LONGER)
            if again and again.outcome == PLANNED and not isinstance(again.verdict, Report):
                try:
                    if objection := again.verdict.witness():
                        self._end([place], SKIPPED, Reason("witness", objection))
                except CloudError as error:
                    self._end([place], FAILED, Reason(_ERROR, str(error)))
        return [place for place in places if self._findings[place].outcome == PLANNED]

    def _fix(self, places: Sequence[int]) -> None:
        if not places or self._mode is not Mode.FIX:
            return
        findings = [self._findings[place] for place in places]
        fix = self._kind.fix([(f.subject, f.verdict) for f in findings if not isinstance(f.verdict, Report)])
        if self._journal:
            self._journal.append(findings, fix.changes())
        if self._first_write(places, fix):
            self._changed = True
            self._finish(places, fix)

    def _first_write(self, places: Sequence[int], fix: Fix) -> bool:
        try:
            if fix.apply():
                return True
            refusal = "The database did not take the change."
        except RefusedError as error:
            refusal = str(error)
        except ForbiddenError as error:
            self._end(places, SKIPPED, Reason("forbidden", str(error)))
            return False
        except _ITEM_ERRORS as error:
            if len(places) == 1:
                self._end(places, FAILED, Reason(_ERROR, str(error)))
            for half in chunks(places, (len(places) + 1) // 2) if len(places) > 1 else ():
                self._fix(self._recheck(half))
            return False
        except CleanupError:
            raise
        except Exception:
            self._changed = True
            self._end(places, FAILED, Reason(_ERROR, "The sweep stopped during this change, which may have been made."))
            raise
        self._refused(places, refusal)
        return False

    def _finish(self, places: Sequence[int], fix: Fix) -> None:
        for stage in fix.stages:
            try:
                stage.apply()
            except Exception as error:
                self._end(places, FAILED, Reason("unfinished", f"{stage.unfinished} {describe(error)}"))
                if isinstance(error, _ITEM_ERRORS):
                    return
                raise
        self._end(places, DONE, None)

    def _refused(self, places: Sequence[int], answer: str) -> None:
        """It was a race only if a fresh look shows that the thing has changed."""
        for place, again in zip(places, self._judged_again(places, same_action=True)):
            if not again:
                self._end([place], SKIPPED, _NO_LONGER)
            elif again.outcome != PLANNED:
                self._findings[place] = again
            elif _same_fix(self._findings[place].verdict, again.verdict):
                text = f"{answer} But a fresh look shows it just as it was, so this was no race."
                self._end([place], FAILED, Reason(_ERROR, text))
            else:
                text = "Someone else changed it first. The next run looks at it again."
                self._end([place], SKIPPED, Reason("changed", text))

    def _end(self, places: Sequence[int], outcome: str, reason: Reason | None) -> None:
        for place in places:
            self._findings[place] = self._findings[place].ended(outcome, reason)

    def _places(self, outcome: str) -> list[int]:
        return [place for place, finding in enumerate(self._findings) if finding.outcome == outcome]


def _same_fix(one: Verdict, other: Verdict) -> bool:
    if isinstance(one, Report) or isinstance(other, Report):
        return False
    return bool(one.fix and other.fix and one.fix.changes() == other.fix.changes())
