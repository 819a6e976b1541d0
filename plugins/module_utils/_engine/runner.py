"""Runs a sweep, and applies the scope, the time limit and the cap. Check mode skips only the writes."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from typing import Optional

from .._base.budget import BUDGET, OutOfTimeError, stopped_note
from .._base.errors import CleanupError, NotCheckedError, describe
from .._base.lanes import side_by_side
from .._base.naming import named
from .._base.reasons import Code, Reason
from .._cloud.pace import PACE
from . import journal_size
from .finding import DONE, FAILED, PLANNED, SKIPPED, Finding
from .fixer import Fixer
from .handover import Surveyed
from .journal import Journal
from .judging import NO_LONGER, judge, no_verdict
from .limits import Limits
from .sweep import AnySweep
from .tally import Tally
from .target import Candidate, Target

Find = Callable[[], Iterable[Optional[Candidate]]]

_SLICE, _FIRST_SLICE, _SLICE_GROWTH = 50_000, 2000, 4
_AHEAD = 16


class Mode(Enum):
    LOOK = "judge once, because a module will judge again"
    CHECK = "do everything except the writes"
    FIX = "do everything"


class Runner:
    def __init__(
        self,
        sweep: AnySweep,
        limits: Limits,
        journal: Journal | None,
        mode: Mode,
        tally: Tally,
        surveyed: Surveyed | None = None,
    ) -> None:
        self._journal = journal
        self._surveyed = surveyed
        self._sweep = sweep
        self._limits = limits
        self._mode = mode
        self._tally = tally
        self._uncapped = limits.max_changes is None or not sweep.may_count
        self._unmet = dict(limits.only or {})
        self._found: dict[Candidate, None] = {}
        """The candidates whose targets have not been looked up yet."""
        self._suspects: list[tuple[Candidate, Target]] = []
        self._findings: list[Finding] = []
        self._fixer = Fixer(sweep, limits, journal, self._findings, writes=mode is Mode.FIX)
        # Over the cap nothing is judged again, so the survey's verdicts would be the last word.
        self._verdicts = surveyed.verdicts if surveyed and self._within_cap(surveyed.changes) else {}
        self._ahead: dict[Candidate, Finding | None] = {}
        """The next suspects, already judged."""
        self._begun = False
        self._all_found = False

    def run(self, find: Find) -> None:
        """Run the sweep. `find` is the sweep's own method, or a function that returns what the survey found."""
        try:
            self._sweep.begin()
            self._sweep_all(find)
        except NotCheckedError as error:
            self._suspects += ((finding.candidate, finding.target) for finding in self._findings)
            self._findings.clear()
            self._tally.not_checked = str(error)
        except OutOfTimeError as error:
            self._stop(str(error))
        except Exception as error:  # catch bugs too, so that the result still reports the work done so far
            if not (self._begun or self._found or self._suspects or self._findings):
                raise
            self._give_up(
                Reason(Code.STOPPED, "Not tried, because an error stopped the sweep. Fix that error, then run again.")
            )
            self._tally.error = describe(error)
        self._tally.changed = self._fixer.changed
        # Whatever stopped the sweep, the next run needs the rows of every server that this one did not finish.
        self._tally.unfixed.update(candidate.target_id for candidate in self._found)
        for _candidate, target in self._suspects:
            self._tally.leave(target)
        self._settle()

    def status(self) -> list[str]:
        outcomes = [finding.outcome for finding in list(self._findings)]
        done, planned = (self._tally.counts[one] + outcomes.count(one) for one in (DONE, PLANNED))
        if not (outcomes or self._tally.counts or self._suspects):
            return [f"{self._sweep.step.name}: looking for leftovers"]
        return [f"{self._sweep.step.name}: {len(self._suspects):,} to judge, {planned:,} to fix, {done:,} fixed"]

    def _sweep_all(self, find: Find) -> None:
        if self._journal and self._surveyed and self._mode is Mode.FIX:
            self._journal.require_room(self._surveyed.journal_bytes)
        for candidates in self._slices(iter(find())):
            self._take_up(candidates)
            while self._suspects:
                self._judge_some()
                if self._mode is Mode.LOOK and BUDGET.limited and self._planned():
                    raise OutOfTimeError("The survey stopped early, to leave the remaining time for the step's module.")
                self._begun = True
                self._enforce_cap()
                self._mind_the_journal()
                if self._mode is not Mode.LOOK:
                    self._fixer.fix_all()
                self._settle()
                if self._tally.unstored:  # further changes could not be listed
                    raise CleanupError(self._tally.unstored)
        self._answer_unmet()

    def _slices(self, found: Iterator[Candidate | None]) -> Iterator[Iterable[Candidate]]:
        """Yield the candidates, in several parts if there is no cap.

        A cap needs all findings before the first change.
        """
        in_parts, size = self._uncapped and self._sweep.in_parts, _FIRST_SLICE if BUDGET.limited else _SLICE
        candidates, half_time = self._found, BUDGET.left / 2
        for candidate in found:
            if candidate:
                candidates[candidate] = None
            if in_parts and candidates and (len(candidates) >= size if candidate else BUDGET.left < half_time):
                yield candidates
                size, half_time = min(_SLICE, size * _SLICE_GROWTH), BUDGET.left / 2
        self._all_found = True
        yield candidates

    def _take_up(self, candidates: Iterable[Candidate]) -> None:
        targets = self._sweep.look_up({candidate.target_id for candidate in candidates})
        for candidate in candidates:
            target = targets[candidate.target_id]
            if self._limits.covers(candidate, target):
                self._suspects.append((candidate, target))
            else:
                self._tally.leave(target)
                self._unmet.pop(candidate, None)
        self._found.clear()
        self._sweep.study(self._suspects)
        self._suspects.reverse()  # each is popped from the end when it is judged, to save memory
        if BUDGET.limited:
            # Use a different order on each run. Otherwise every run could spend all its time on the same findings that
            # only a person can fix.
            turns = {id_: random.random() for id_ in targets}
            self._suspects.sort(key=lambda suspect: turns[suspect[0].target_id])

    def _judge_some(self) -> None:
        """Judge all candidates, but stop early if no time would be left for fixes.

        The candidates of one target are always fixed in the same round.
        """
        half_time, planned, counted = BUDGET.left / 2, False, self._tally.against_cap
        while self._suspects:
            BUDGET.check()
            candidate, target = self._suspects[-1]
            if candidate not in self._ahead:
                self._judge_ahead()
            finding = self._ahead.pop(candidate)
            self._suspects.pop()
            if finding and (finding.outcome == FAILED or self._limits.covers_project(finding)):
                self._findings.append(finding)
                self._unmet.pop(candidate, None)
                planned, counted = planned or finding.outcome == PLANNED, counted + finding.counted
            elif finding and not target.alive:
                self._tally.leave(target)
                self._unmet.pop(candidate, None)
            # Over the cap, more time cannot help a run. Check mode goes on for a while, to list the findings.
            refused = not self._within_cap(counted) and (self._mode is Mode.FIX or BUDGET.left < half_time)
            if planned and BUDGET.limited and (self._mode is Mode.LOOK or refused):
                return
            parts_well = planned and self._suspects and self._suspects[-1][0].target_id != candidate.target_id
            if parts_well and BUDGET.left < half_time and self._within_cap(counted + len(self._suspects)):
                return

    def _judge_ahead(self) -> None:
        def one(suspect: tuple[Candidate, Target]) -> None:
            candidate, target = suspect
            if not target.alive and (verdict := self._verdicts.pop(candidate, None)):
                self._ahead[candidate] = Finding(candidate, target, verdict, verdict.action.name)
            else:
                action = (self._limits.only or {}).get(candidate)
                self._ahead[candidate] = judge(self._sweep, self._limits, candidate, target, action)

        def in_time(suspect: tuple[Candidate, Target]) -> None:
            BUDGET.check()
            one(suspect)

        workers = self._sweep.workers
        if workers == 1 or self._suspects[-1][1].alive:
            one(self._suspects[-1])
            return
        some = reversed(self._suspects[-workers * (1 if BUDGET.limited else _AHEAD) :])
        side_by_side(
            [[pair] for pair in some if not (pair[1].alive or pair[0] in self._ahead)], in_time, workers, PACE.turn
        )

    def _mind_the_journal(self) -> None:
        if not (self._journal and (size := journal_size.estimate(self._sweep, self._journal, self._findings))):
            return
        self._tally.journal_bytes += size
        if self._mode is Mode.FIX:  # a plan also tells how many are still to come
            self._journal.require_room(size + size * len(self._unmet) // len(self._findings))

    def _within_cap(self, changes: int) -> bool:
        return self._uncapped or changes <= (self._limits.max_changes or 0)

    def _enforce_cap(self) -> None:
        count, cap = self._tally.against_cap + sum(f.counted for f in self._findings), self._limits.max_changes
        if cap is not None and count > cap:
            name = named("max_changes")
            self._skip_planned(
                Reason(
                    Code.OVER_CAP,
                    f"Not tried, because there are more findings than {name}. Review them, then raise that limit or "
                    "narrow the scope.",
                )
            )
            more = f", {len(self._suspects):,} more candidates are not judged yet," if self._suspects else ","
            raise CleanupError(
                f"{count} findings would be fixed{more} and {name} is {cap}. Nothing was changed in step "
                f"{self._sweep.step.name}. Review the findings, then raise {name} or narrow the scope."
            )

    def _answer_unmet(self) -> None:
        """Add a skipped finding for each id that the operator selected, but that is not a leftover."""
        targets = self._sweep.look_up({candidate.target_id for candidate in self._unmet}) if self._unmet else {}
        verdict = no_verdict(self._sweep, "You selected this finding by its id.")
        for candidate, action in self._unmet.items():
            if self._limits.covers(candidate, target := targets[candidate.target_id]):
                self._findings.append(Finding(candidate, target, verdict, action, SKIPPED, NO_LONGER))

    def _stop(self, why: str) -> None:
        planned, unjudged = self._planned(), len(self._suspects)
        left = f"Left: {planned:,} to fix and {unjudged:,} to judge."
        searched = self._all_found and bool(planned or unjudged)
        if not searched:
            left += " Its search was cut short, so there may be more."
        if not self._within_cap(self._tally.against_cap + planned + unjudged):
            left += (
                f" If more than {self._limits.max_changes} of them need a fix, {named('max_changes')} will refuse them "
                "all, however much time there is."
            )
        note = stopped_note(why, left, got_somewhere=self._fixer.changed)
        self._tally.stopped, self._tally.left = note, planned + unjudged if searched else None
        self._give_up(Reason(Code.OUT_OF_TIME, "Not tried, because the sweep ran out of time. A later run can fix it."))

    def _give_up(self, reason: Reason) -> None:
        if self._mode is Mode.FIX:
            self._skip_planned(reason)

    def _skip_planned(self, reason: Reason) -> None:
        self._findings[:] = [one.ended(SKIPPED, reason) if one.outcome == PLANNED else one for one in self._findings]

    def _planned(self) -> int:
        return sum(finding.outcome == PLANNED for finding in self._findings)

    def _settle(self) -> None:
        self._tally.add(self._findings)
        self._findings.clear()
