"""Applies planned fixes: judges again, asks the witness, writes the journal, runs the stages and reads back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._base.budget import BUDGET
from .._base.errors import CleanupError, describe
from .._base.lanes import lanes, side_by_side
from .._base.reasons import Code, Reason
from .._base.values import chunks
from .._cloud.pace import PACE
from .._cloud.service import CloudError, RefusedError, ServiceDownError
from .._db.errors import LockedError
from .finding import DONE, FAILED, PLANNED, SKIPPED, Finding
from .fix import Change, Fix, ForbiddenError, OvertakenError
from .journal import Journal
from .judging import ITEM_ERRORS, NO_LONGER, judge
from .limits import Limits
from .sweep import AnySweep
from .target import Target
from .verdict import Report, Verdict

_READ_BACKS = 3
_MAX_LOCKED = 3


class Fixer:
    """Fixes the planned `findings`, and replaces each one in that list with a finding that has the outcome."""

    def __init__(
        self, sweep: AnySweep, limits: Limits, journal: Journal | None, findings: list[Finding], *, writes: bool
    ) -> None:
        self._sweep = sweep
        self._limits = limits
        self._journal = journal
        self._findings = findings
        self._writes = writes
        self._journalled: dict[str, Change] = {}
        self._locked = 0
        self.changed = False

    def fix_all(self) -> None:
        for action in self._sweep.step.actions:
            planned = [place for place in self._places(PLANNED) if self._findings[place].action == action.name]
            apart = [place for place in planned if self._changes(place)]
            side_by_side(lanes(apart, self._changes), lambda place: self._try([place]), self._sweep.workers, PACE.turn)
            for places in chunks(sorted(set(planned).difference(apart)), self._sweep.batch_sizes.get(action, 1)):
                self._try(places)
        self._read_back()

    def _changes(self, place: int) -> list[str]:
        """Return all that the fix changes, or nothing if it must run alone. A live server's fix always must."""
        target, changes = self._findings[place].target, self._findings[place].verdict.facts.changes
        return [] if changes is None or target.alive else [target.id, *changes]

    def _try(self, places: Sequence[int]) -> None:
        self._fix(self._recheck(places))
        for place in places:
            self._journalled.pop(self._findings[place].id, None)

    def _read_back(self) -> None:
        unsettled = self._places(DONE) if self._sweep.settle_seconds else []
        for attempts_left in reversed(range(_READ_BACKS if unsettled else 0)):
            BUDGET.sleep(self._sweep.settle_seconds)
            self._journalled.clear()
            unsettled = [place for place in unsettled if self._came_back(place)]
            for place in unsettled:
                if not attempts_left:
                    self._end(
                        [place],
                        FAILED,
                        Reason(
                            Code.OVERWRITTEN,
                            "Nova keeps overwriting the fix, so the problem is still there. Run again later.",
                        ),
                    )
                elif self._findings[place].outcome == PLANNED:
                    self._fix([place])
            unsettled = [place for place in unsettled if self._findings[place].outcome == DONE]
            if not unsettled:
                break

    def _came_back(self, place: int) -> bool:
        BUDGET.check()
        (again,) = self._judged_again([place], same_action=False)
        if again and again.outcome != FAILED:
            self._findings[place] = again
        return bool(again and again.outcome == PLANNED)

    def _judged_again(self, places: Sequence[int], *, same_action: bool) -> list[Finding | None]:
        findings = [self._findings[place] for place in places]
        targets: Mapping[str, Target] = self._sweep.look_again([finding.target for finding in findings])
        return [
            judge(self._sweep, self._limits, f.candidate, targets[f.target.id], f.action if same_action else None)
            for f in findings
        ]

    def _recheck(self, places: Sequence[int]) -> list[int]:
        """Judge these findings again from fresh data, and ask the witness. Return the places that are still planned."""
        BUDGET.check()
        if self._writes:
            self._sweep.wait_for_turn()  # wait first, because data read before a long pause would be outdated
        for place, again in zip(places, self._judged_again(places, same_action=True)):
            self._findings[place] = again or self._findings[place].ended(SKIPPED, NO_LONGER)
            if again and again.outcome == PLANNED and not isinstance(again.verdict, Report):
                try:
                    if objection := again.verdict.witness():
                        self._end([place], SKIPPED, Reason(Code.WITNESS, objection))
                except ServiceDownError:
                    raise
                except CloudError as error:
                    self._end([place], FAILED, Reason(Code.ERROR, str(error)))
        return [place for place in places if self._findings[place].outcome == PLANNED]

    def _fix(self, places: Sequence[int]) -> None:
        if not places or not self._writes:
            return
        findings = [self._findings[place] for place in places]
        fix = self._sweep.fix([(f.target, f.verdict) for f in findings if not isinstance(f.verdict, Report)])
        if self._journal:
            # When half of a failed batch is retried, it is already in the journal. Add only the rows that changed.
            new = [(f, change) for f, change in zip(findings, fix.changes()) if self._journalled.get(f.id) != change]
            self._journal.append([f for f, _change in new], [change for _f, change in new])
            self._journalled.update((f.id, change) for f, change in new)
        if self._first_write(places, fix):
            self.changed, self._locked = True, 0
            self._finish(places, fix)

    def _first_write(self, places: Sequence[int], fix: Fix) -> bool:
        try:
            if fix.apply():
                return True
            refusal = "The database did not apply the change."
        except RefusedError as error:
            refusal = str(error)
        except (ForbiddenError, OvertakenError) as error:
            self._end(places, SKIPPED, Reason(error.code, str(error)))
            return False
        except ITEM_ERRORS as error:
            self._failed(places, error)
            return False
        except CleanupError:
            raise
        except Exception:
            self.changed = True
            self._end(
                places,
                FAILED,
                Reason(
                    Code.ERROR,
                    "The sweep stopped during this change, so the change may or may not have been made. The next run "
                    "checks it again.",
                ),
            )
            raise
        if len(places) > 1:
            self._fix_halves(places)
        else:
            self._refused(places, refusal)
        return False

    def _failed(self, places: Sequence[int], error: Exception) -> None:
        if isinstance(error, ServiceDownError):
            raise error
        if len(places) > 1:
            self._fix_halves(places)
            return
        self._end(places, FAILED, Reason(Code.ERROR, str(error)))
        # The service may have made the change, and only its answers were lost.
        if isinstance(error, CloudError) and not any(self._judged_again(places, same_action=True)):
            self.changed = True
            self._end(
                places, FAILED, Reason(Code.ERROR, f"{error} But the problem is gone, so the change was probably made.")
            )
        self._locked += isinstance(error, LockedError)
        if self._locked >= _MAX_LOCKED:
            raise CleanupError(
                "The sweep stopped, because another database session keeps many rows locked. The remaining findings "
                "are not fixed. Run again when that session has ended."
            ) from None

    def _fix_halves(self, places: Sequence[int]) -> None:
        for half in chunks(places, (len(places) + 1) // 2):
            self._fix(self._recheck(half))

    def _finish(self, places: Sequence[int], fix: Fix) -> None:
        for stage in fix.stages:
            try:
                stage.apply()
            except (ForbiddenError, OvertakenError) as error:
                self._end(places, SKIPPED, Reason(error.code, f"{stage.unfinished} {error}"))
                return
            except Exception as error:
                self._end(places, FAILED, Reason(Code.UNFINISHED, f"{stage.unfinished} {describe(error)}"))
                if isinstance(error, ITEM_ERRORS) and not isinstance(error, ServiceDownError):
                    return
                raise
        self._end(places, DONE, None)

    def _refused(self, places: Sequence[int], answer: str) -> None:
        """Set the outcome after a refused write.

        It counts as a race only if fresh data shows that something changed.
        """
        for place, again in zip(places, self._judged_again(places, same_action=True)):
            if not again:
                self._end([place], SKIPPED, NO_LONGER)
            elif again.outcome != PLANNED:
                self._findings[place] = again
            elif _same_fix(self._findings[place].verdict, again.verdict):
                text = (
                    f"{answer} A second check shows the resource just as it was, so this was no race. The finding is "
                    "not fixed. Find out why the change was refused, then run again."
                )
                self._end([place], FAILED, Reason(Code.ERROR, text))
            else:
                text = "Someone else changed it first, so this run left it alone. The next run checks it again."
                self._end([place], SKIPPED, Reason(Code.CHANGED, text))

    def _end(self, places: Sequence[int], outcome: str, reason: Reason | None) -> None:
        for place in places:
            self._findings[place] = self._findings[place].ended(outcome, reason)

    def _places(self, outcome: str) -> list[int]:
        return [place for place, finding in enumerate(self._findings) if finding.outcome == outcome]


def _same_fix(one: Verdict, other: Verdict) -> bool:
    if isinstance(one, Report) or isinstance(other, Report):
        return False
    return bool(one.fix and other.fix and one.fix.changes() == other.fix.changes())
