"""The order in which the survey and explain look at the steps. It does no I/O."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .._base.options import Options
from .._db.deployment import Deployment
from .._engine.services import LISTS
from .._steps.table import STEPS
from .calls import Call
from .gate import Gate


def look_in_turn(calls: Sequence[Call], deployment: Deployment, look: Callable[[Call, Gate], Call]) -> list[Call]:
    """Let `look` add its result to each call. It gets the gate as it is after the calls that were looked at before.

    Steps that need no API list come first, and the purges last. We then wait only for the slowest list. A step with no
    module cannot judge again after a repair, so it comes after the steps that may plan one.
    """

    def turn(place: int) -> tuple[bool, bool, int]:
        step = STEPS[calls[place].step]
        return step.purges, not step.module, max(map(LISTS.index, step.lists), default=-1)

    looked = list(calls)
    for place in sorted(range(len(calls)), key=turn):
        looked[place] = look(calls[place], as_if_done(looked, deployment))
    return looked


def options_to_look(call: Call, gate: Gate, *, check_mode: bool, **more: object) -> Options:
    """The archive is looked at before the sweeps, so only the purges can get what the gate holds back."""
    return (gate.passed(call) if STEPS[call.step].purges else call).options(check_mode=check_mode, **more)


def as_if_done(calls: list[Call], deployment: Deployment) -> Gate:
    """Return the gate as it would be if each module returned what the survey found."""
    done = {(one.step, one.host): one.result for one in calls if one.result}
    return Gate(calls, not deployment.failures, done, barred=bool(deployment.wrong_clock))
