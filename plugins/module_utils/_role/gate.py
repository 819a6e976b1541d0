"""The purge gate, and the servers that are held back. A purge deletes the records that the sweeps need."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Final, Literal

from .._base.options import Settings
from .._base.shapes import StepResult
from .._base.times import parse_budget
from .._engine.sweep import Step
from .._steps.batches import ARCHIVE
from .._steps.options import SWEEP_BUDGET, defaults_of
from .._steps.table import PLACE, STEPS
from .calls import Call
from .unseen import Unseen

_NOT_STARTED = f"The step did not start, because {SWEEP_BUDGET.variable} is used up. The next run does its work."
HoldKey = Literal["held_instances", "held_compute_nodes", "accepted_instances"]
_SERVERS: Final = "held_instances"
HOLDS: dict[HoldKey, str] = {
    _SERVERS: "exclude_instances",
    "held_compute_nodes": "exclude_compute_nodes",
    "accepted_instances": "accepted_instances",
}
"""Maps each key of a sweep's result to the option that passes it to the later steps."""


@dataclass(frozen=True)
class Gate:
    calls: Sequence[Call]
    """One call for each chosen step, whether or not the step has run."""
    every_cell_read: bool
    done: Mapping[tuple[str, str], StepResult]
    """What each module returned, by its step and host."""
    dropped: Sequence[str] = ()
    """Hosts that dropped out of the play. Their variables may have excluded servers from the purge."""
    survey_seconds: float = 0.0
    barred: bool = False
    """Whether the survey found that a purge would break the operator's own limits, or that a clock is wrong."""
    unseen: Sequence[Unseen] = ()

    def result(self, call: Call) -> StepResult | None:
        if not call.work:
            return call.result
        no_time: StepResult | None = (
            {"complete": False, "stopped": _NOT_STARTED, "left": None} if self._seconds_left(call) == 0 else None
        )
        return self.done.get((call.step, call.host), no_time)

    def starts(self, call: Call) -> bool:
        """Return whether the module of this call should be started."""
        return call.work and self.allows(STEPS[call.step]) and self._seconds_left(call) != 0

    def waits_for(self, step: Step) -> list[str]:
        """Return the chosen sweeps before `step` that have no complete result, including any that never ran."""
        return [call.step for call in self._sweeps_before(step) if not self._is_complete(call)]

    def unseen_before(self, step: Step) -> list[Unseen]:
        """Return the accepted entries that may belong to a sweep before `step` which has not looked at everything."""
        looked = {call.step for call in self.calls if self._is_complete(call)}
        return [
            entry
            for entry in self.unseen
            if any(name not in looked and PLACE[name] < PLACE[step.name] for name in entry.steps)
        ]

    def is_open(self, step: Step) -> bool:
        return self.every_cell_read and not (
            self.dropped or self.barred or self.waits_for(step) or self.unseen_before(step)
        )

    def allows(self, step: Step) -> bool:
        """Return whether the step may run.

        The sweeps can still read archived rows. So the archive waits only if we cannot tell which servers to hold.
        """
        if step is ARCHIVE:
            return all(entry.servers for entry in self.unseen_before(step))
        return self.is_open(step) if step.purges else self.every_cell_read

    def passed(self, call: Call) -> Call:
        """Return the call as the gate lets it through: with what the earlier sweeps hold back, and its time."""
        step, arguments = STEPS[call.step], dict(call.arguments)
        if step.by_cell or step.purges:
            for key, option in HOLDS.items():
                if option in defaults_of(step):
                    arguments[option] = list(dict.fromkeys([*arguments.get(option, ()), *self._held(key, step)]))
        if seconds := self._seconds_left(call):
            arguments[SWEEP_BUDGET.name] = f"{seconds}s"
        return replace(call, arguments=arguments, ages=call.ages if self.is_open(step) else call.ages.without_discard())

    def arguments(self, call: Call) -> Settings:
        """Return the options for the call's module."""
        call = self.passed(call)
        return {**call.arguments, **call.ages.as_options()}

    def _held(self, key: HoldKey, step: Step) -> Iterator[str]:
        for call in (call for call in self.calls if PLACE[call.step] < PLACE[step.name]):
            yield from (self.result(call) or {}).get(key, ())
            if call.result and not self._is_complete(call):  # the module may know less than the survey did
                yield from call.result.get(key, ())
                yield from call.result.get("instances_to_fix", ()) if key == _SERVERS else ()
        if key == _SERVERS:
            yield from (uuid for entry in self.unseen_before(step) for uuid in entry.servers)

    def _is_complete(self, call: Call) -> bool:
        return (self.result(call) or {}).get("complete") is True

    def _seconds_left(self, call: Call) -> int | None:
        """Return the call's share of the budget which the survey and the sweeps have together. None is no limit.

        A sweep leaves some time for each later one that has work. They keep it even if that sweep overruns its share.
        """
        step = STEPS[call.step]
        budget = parse_budget(call.arguments.get(SWEEP_BUDGET.name, "0"), SWEEP_BUDGET.variable).total_seconds()
        if step.by_cell or not budget:
            return None
        sweeps = [one for one in self.calls if one.work and not STEPS[one.step].by_cell]
        left = max(0.0, budget - self.survey_seconds)
        least = left / 2 / max(1, len(sweeps))
        for place, one in enumerate(sorted(sweeps, key=lambda one: PLACE[one.step]), 1):
            share = left - least * (len(sweeps) - place)
            if PLACE[one.step] >= PLACE[step.name]:
                return round(share)
            left -= min(share, self.done.get((one.step, one.host), {}).get("task_seconds", 0))
        return round(left)

    def _sweeps_before(self, step: Step) -> list[Call]:
        """Return the earlier sweeps that can change something. All of them count, so a new sweep needs no setting."""
        earlier = ((call, STEPS[call.step]) for call in self.calls if PLACE[call.step] < PLACE[step.name])
        return [call for call, one in earlier if not (one.by_cell or one.only_reports(call.arguments))]
