"""The purge gate, and the servers that are held back. A purge deletes the records that the sweeps need."""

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
"""The key under which the controller adds the task's duration to each result."""
_NOT_STARTED = f"The step did not start, because {SWEEP_BUDGET.variable} is used up. The next run does its work."
HOLDS = {
    "held_instances": "exclude_instances",
    "held_compute_nodes": "exclude_compute_nodes",
    "accepted_instances": "accepted_instances",
}
"""Maps each key of a sweep's result to the option that passes it to the later steps."""


@dataclass(frozen=True)
class Gate:
    calls: Sequence[Call]
    """One call for each chosen step, whether or not the step has run."""
    every_cell_read: bool
    done: Mapping[tuple[str, str], Json]
    """What each module returned, by its step and host."""
    dropped: Sequence[str] = ()
    """Hosts that dropped out of the play. Their variables may have excluded servers from the purge."""
    survey_seconds: float = 0.0
    barred: bool = False
    """Whether the survey found that a purge would break the operator's own limits."""

    def result(self, call: Call) -> Json | None:
        if not call.work:
            return call.result
        no_time = {"complete": False, "stopped": _NOT_STARTED, "left": None} if self._seconds_left(call) == 0 else None
        return self.done.get((call.step, call.host), no_time)

    def starts(self, call: Call) -> bool:
        """Return whether the module of this call should be started."""
        return call.work and self.allows(STEPS[call.step]) and self._seconds_left(call) != 0

    def waits_for(self, step: Step) -> list[str]:
        """Return the chosen sweeps before `step` that have no complete result, including any that never ran."""
        return [
            call.step for call in self._sweeps_before(step) if (self.result(call) or {}).get("complete") is not True
        ]

    def is_open(self, step: Step) -> bool:
        return self.every_cell_read and not (self.dropped or self.barred or self.waits_for(step))

    def allows(self, step: Step) -> bool:
        """Return whether the step may run. The archive always may, because the sweeps can still read archived rows."""
        return self.is_open(step) if step.purges else self.every_cell_read or step is ARCHIVE

    def arguments(self, call: Call) -> dict[str, Any]:
        """Return the call's options, with the servers and nodes that the earlier sweeps hold back."""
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
        """Return the seconds that are left of the budget which the survey and the sweeps share. None is no limit."""
        step = STEPS[call.step]
        budget = parse_budget(call.arguments.get(SWEEP_BUDGET.name, "0"), SWEEP_BUDGET.variable).total_seconds()
        if step.by_cell or not budget:
            return None
        earlier = [key for key in self.done if STEPS[key[0]].order < step.order and not STEPS[key[0]].by_cell]
        return max(0, round(budget - self.survey_seconds - sum(self.done[key].get(SECONDS, 0) for key in earlier)))

    def _sweeps_before(self, step: Step) -> list[Call]:
        """Return the earlier sweeps that can change something. All of them count, so a new kind needs no setting."""
        earlier = ((call, one) for call in self.calls if (one := STEPS[call.step]).order < step.order)
        return [call for call, one in earlier if not (one.by_cell or one.only_reports(call.arguments))]
