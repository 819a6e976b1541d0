"""Drives every sweep: scope, cap, recheck, journal and result. Check mode leaves out only the write."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence

from .._base.errors import CleanupError
from .._base.result import Result
from .._base.values import chunks
from .._census import ALIVE, Instance
from .._cloud.service import CloudError, RefusedError
from .._db.faults import RowError
from .finding import DONE, FAILED, PLANNED, SKIPPED, Finding, parse_id
from .output import Output, Tally, to_result
from .policy import Policy
from .sweep import Candidate, ForbiddenError, PartlyFixedError, Sweep, Verdict

_READ_BACKS = 3
_ITEM_ERRORS = (CloudError, RowError)
_NO_LONGER = "It is no longer a leftover: it was fixed, removed or taken into use meanwhile."


class Runner:
    def __init__(self, sweep: Sweep, policy: Policy, only: Collection[str] | None, output: Output) -> None:
        self._sweep = sweep
        self._policy = policy
        self._output = output
        self._only = (
            None if only is None else {c: action for action, c in map(parse_id, only) if action in sweep.actions}
        )
        self._findings: list[Finding] = []
        self._outside: set[str] = set()
        self._changed = False

    def run(self) -> Result:
        self._sweep.deployment.require_every_cell()
        self._survey()
        stopped = None
        try:
            self._enforce_cap()
            self._fix_all()
        except CleanupError as error:
            if not self._sweep.context.check_mode:
                self._end_planned("Not tried, because the sweep stopped.")
            stopped = str(error)
        return to_result(
            self._sweep, self._policy, self._output, Tally(self._findings, self._outside, self._changed, stopped)
        )

    def _survey(self) -> None:
        suspects, asked_for = self._suspects()
        self._sweep.study(suspects)
        suspects.reverse()
        while suspects:  # dropping each as its finding is made, to save memory
            candidate, instance = suspects.pop()
            finding = self._judge(candidate, instance, self._only[candidate] if self._only else None)
            if finding and (finding.outcome == FAILED or self._policy.covers_project(finding)):
                self._findings.append(finding)
                asked_for.pop(candidate, None)
            elif finding and instance.state not in ALIVE:
                self._outside.add(instance.uuid)
        for candidate, instance in asked_for.items():
            if self._only and instance.uuid not in self._outside and self._policy.covers(instance):
                verdict = Verdict(self._sweep.kind, self._only[candidate], "It was asked for by its id.")
                self._findings.append(Finding(candidate, instance, verdict, SKIPPED, _NO_LONGER))

    def _suspects(self) -> tuple[list[tuple[Candidate, Instance]], dict[Candidate, Instance]]:
        """The candidates in scope, and those that `only` names, each with its instance."""
        candidates, named = list(dict.fromkeys(self._sweep.find())), self._only or {}
        instances = self._sweep.census.take({candidate.instance_uuid for candidate in (*candidates, *named)})
        suspects = []
        for candidate in candidates:
            instance = instances[candidate.instance_uuid]
            if self._policy.covers(instance) and (self._only is None or candidate in self._only):
                suspects.append((candidate, instance))
            elif instance.state not in ALIVE:
                self._outside.add(instance.uuid)
        return suspects, {candidate: instances[candidate.instance_uuid] for candidate in named}

    def _judge(self, candidate: Candidate, instance: Instance, expected_action: str | None) -> Finding | None:
        try:
            finding = self._policy.decide(candidate, instance, self._sweep.judge(candidate, instance))
        except _ITEM_ERRORS as error:
            verdict = Verdict(self._sweep.kind, expected_action or self._sweep.actions[0], "It could not be read.")
            return Finding(candidate, instance, verdict, FAILED, str(error))
        if finding and expected_action not in (None, finding.verdict.action):
            reason = f"It has changed meanwhile: the action would now be {finding.verdict.action}."
            reason += f" {finding.verdict.evidence} {finding.reason}" if finding.reason else ""
            return Finding(candidate, instance, finding.verdict._replace(action=expected_action), SKIPPED, reason)
        return finding

    def _enforce_cap(self) -> None:
        count = sum(finding.outcome == PLANNED and finding.verdict.counted for finding in self._findings)
        if self._policy.max_changes is not None and count > self._policy.max_changes:
            self._end_planned("Not tried, because there are more findings than max_changes.")
            raise CleanupError(
                f"{count} findings would be fixed, and max_changes is {self._policy.max_changes}. Nothing was changed. "
                "Review them, then raise max_changes or narrow the scope."
            )

    def _end_planned(self, reason: str) -> None:
        self._findings = [f.ended(SKIPPED, reason) if f.outcome == PLANNED else f for f in self._findings]

    def _fix_all(self) -> None:
        for action in self._sweep.actions:
            planned = [place for place in self._places(PLANNED) if self._findings[place].verdict.action == action]
            for places in chunks(planned, self._sweep.batch_sizes.get(action, 1)):
                self._fix(self._recheck(places))
        self._read_back()

    def _read_back(self) -> None:
        unsettled = self._places(DONE) if self._sweep.settle_seconds else []
        for attempts_left in reversed(range(_READ_BACKS if unsettled else 0)):
            time.sleep(self._sweep.settle_seconds)
            unsettled = [place for place in unsettled if self._came_back(place)]
            for place in unsettled:
                if not attempts_left:
                    self._end([place], FAILED, "Nova keeps overwriting the fix. Run again.")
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
        instances = self._sweep.census.retake([finding.instance for finding in findings])
        return [
            self._judge(f.candidate, instances[f.instance.uuid], f.verdict.action if same_action else None)
            for f in findings
        ]

    def _recheck(self, places: Sequence[int]) -> list[int]:
        """Those that still stand, by a fresh census, a fresh look and Nova's API."""
        for place, again in zip(places, self._judged_again(places, same_action=True)):
            self._findings[place] = again or self._findings[place].ended(SKIPPED, _NO_LONGER)
            if again and again.outcome == PLANNED:
                try:
                    if objection := self._sweep.witness(again.instance, again.verdict):
                        self._end([place], SKIPPED, objection)
                except CloudError as error:
                    self._end([place], FAILED, str(error))
        return [place for place in places if self._findings[place].outcome == PLANNED]

    def _fix(self, places: Sequence[int]) -> None:
        if not places or self._sweep.context.check_mode:
            return
        findings = [self._findings[place] for place in places]
        fix = self._sweep.fix([(finding.instance, finding.verdict) for finding in findings])
        if self._output.journal:
            self._output.journal.append(findings, fix.changes())
        try:
            applied = fix.apply()
        except RefusedError as error:
            self._refused(places, str(error))
        except ForbiddenError as error:
            self._end(places, SKIPPED, str(error))
        except PartlyFixedError as error:
            self._changed = True
            self._end(places, FAILED, str(error))
        except _ITEM_ERRORS as error:
            if len(places) == 1:
                self._end(places, FAILED, str(error))
            for half in chunks(places, (len(places) + 1) // 2) if len(places) > 1 else ():
                self._fix(self._recheck(half))
        else:
            self._changed |= applied
            if applied:
                self._end(places, DONE, None)
            else:
                self._refused(places, "The database did not take the change.")

    def _refused(self, places: Sequence[int], answer: str) -> None:
        """It was a race only if a fresh look shows that the thing has changed."""
        for place, again in zip(places, self._judged_again(places, same_action=True)):
            tried = self._findings[place]
            if not again:
                self._end([place], SKIPPED, _NO_LONGER)
            elif again.outcome != PLANNED:
                self._findings[place] = again
            elif tried.verdict.fix and again.verdict.fix and tried.verdict.fix.changes() == again.verdict.fix.changes():
                self._end([place], FAILED, f"{answer} But a fresh look shows it just as it was, so this was no race.")
            else:
                self._end([place], SKIPPED, "Someone else changed it first. The next run looks at it again.")

    def _end(self, places: Sequence[int], outcome: str, reason: str | None) -> None:
        for place in places:
            self._findings[place] = self._findings[place].ended(outcome, reason)

    def _places(self, outcome: str) -> list[int]:
        return [place for place, finding in enumerate(self._findings) if finding.outcome == outcome]
