"""The purge gate, and what is held back. A purge destroys the evidence that the sweeps work from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._base.times import parse_budget
from .._engine.kind import Step
from .._report.report import Json
from .batches import ARCHIVE, without_discard
from .calls import Call
from .options import SWEEP_BUDGET, options_of
from .steps import STEPS

SECONDS = "task_seconds"
"""The controller adds this key to each result."""
_NOT_STARTED = f"Not started, because {SWEEP_BUDGET.variable} is used up. All its work is left for the next run."
HOLDS = {
    "held_instances": "exclude_instances",
    "held_compute_nodes": "exclude_compute_nodes",
    "accepted_instances": "accepted_instances",
}
"""For each key of a sweep's result, the later steps' option that takes it."""


@dataclass(frozen=True)
class Gate:
    calls: Sequence[Call]
    """One for each step that was chosen, whether or not it has run."""
    every_cell_read: bool
    done: Mapping[tuple[str, str], Json]
    """What each module returned, by its step and host."""
    dropped: Sequence[str] = ()
    """Hosts that left the play. Their variables may have held something back."""
    survey_seconds: float = 0.0
    barred: bool = False
    """The survey has found that a purge would go against the operator's own limits."""

    def result(self, call: Call) -> Json | None:
        if not call.work:
            return call.result
        no_time = {"complete": False, "stopped": _NOT_STARTED, "left": None} if self._seconds_left(call) == 0 else None
        return self.done.get((call.step, call.host), no_time)

    def starts(self, call: Call) -> bool:
        """Whether its module is to be called."""
        return call.work and self.allows(STEPS[call.step]) and self._seconds_left(call) != 0

    def waits_for(self, step: Step) -> list[str]:
        """The chosen sweeps before `step` that have no complete result. One that never ran is among them."""
        return [
            call.step for call in self._sweeps_before(step) if (self.result(call) or {}).get("complete") is not True
        ]

    def is_open(self, step: Step) -> bool:
        return self.every_cell_read and not (self.dropped or self.barred or self.waits_for(step))

    def allows(self, step: Step) -> bool:
        """The archive alone runs whatever has failed, because what it only moves is still evidence."""
        return self.is_open(step) if step.purges else self.every_cell_read or step is ARCHIVE

    def arguments(self, call: Call) -> dict[str, Any]:
        """With what the sweeps before it hold back."""
        step = STEPS[call.step]
        arguments = dict(call.arguments) if self.is_open(step) else without_discard(call.arguments)
        results = [self.result(one) or {} for one in self.calls if STEPS[one.step].order < step.order]
        for key, option in HOLDS.items():
            if option in {one.name for one in options_of(step)}:
                held = (uuid for result in results for uuid in result.get(key, ()))
                arguments[option] = list(dict.fromkeys([*arguments.get(option, ()), *held]))
        if seconds := self._seconds_left(call):
            arguments[SWEEP_BUDGET.name] = f"{seconds}s"
        return arguments

    def _seconds_left(self, call: Call) -> int | None:
        """What the survey and the earlier sweeps have left of their one budget. None is no limit."""
        step = STEPS[call.step]
        budget = parse_budget(call.arguments.get(SWEEP_BUDGET.name, "0"), SWEEP_BUDGET.variable).total_seconds()
        if step.by_cell or not budget:
            return None
        earlier = [key for key in self.done if STEPS[key[0]].order < step.order and not STEPS[key[0]].by_cell]
        return max(0, round(budget - self.survey_seconds - sum(self.done[key].get(SECONDS, 0) for key in earlier)))

    def _sweeps_before(self, step: Step) -> list[Call]:
        """Every kind that can change something counts. None has to ask for that."""
        earlier = ((call, one) for call in self.calls if (one := STEPS[call.step]).order < step.order)
        return [call for call, one in earlier if not (one.by_cell or one.only_reports(call.arguments))]
