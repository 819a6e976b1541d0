"""What a live server's actions and their events say. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from ..._base.reasons import Code, Reason
from ..._base.times import now
from ..._nova.activity import ABANDONED_AFTER
from ..._nova.migrations import Move

# Nova stores whole seconds, and some database servers round up.
_ROUNDING = timedelta(seconds=1)
_A_REQUEST_TAKES = timedelta(minutes=10)


class Event(NamedTuple):
    name: str
    ended: datetime | None
    result: str | None


class Act(NamedTuple):
    """One instance action. Nova's services write an event for each part of the work that they begin."""

    name: str
    began: datetime | None
    events: Sequence[Event] = ()

    @property
    def on_hosts(self) -> list[Event]:
        """If there are none, the request never reached a compute host."""
        return [event for event in self.events if event.name.startswith("compute_")]

    @property
    def half_ran(self) -> bool:
        return any(not event.ended for event in self.on_hosts)

    @property
    def succeeded(self) -> bool:
        return bool(self.on_hosts) and all(event.result == "Success" for event in self.on_hosts)


class Timeline(NamedTuple):
    acts: Sequence[Act] = ()
    """Oldest first."""

    def last(self, *names: str) -> Act | None:
        return next((act for act in reversed(self.acts) if act.name in names), None)

    def from_last(self, *names: str) -> Timeline:
        """Return the last of these actions and all after it. If there is none, the result has no actions."""
        places = [place for place, act in enumerate(self.acts) if act.name in names]
        return Timeline(self.acts[places[-1] :] if places else ())

    def from_request(self, move: Move, names: Collection[str]) -> Timeline:
        """Return the action that asked for this move and all after it. If it is gone, the result has no actions."""
        places = [
            place
            for place, act in enumerate(self.acts)
            if act.name in names and act.began and move.began and act.began <= move.began + _ROUNDING
        ]
        return Timeline(self.acts[places[-1] :] if places else ())

    def asked_since(self, move: Move, name: str) -> bool:
        """Return whether this action was asked for after the move. Its own row comes only once a conductor has it."""
        asked = (act for act in self.acts if act.name == name)
        return any(not (act.began and move.began and act.began <= move.began + _ROUNDING) for act in asked)


def may_still_run(act: Act | None, task_set: datetime | None) -> Reason | None:
    """Return why a task is not ended yet, whatever the minimum age. Our write would not stop a request that is slow."""
    wait = ABANDONED_AFTER if act and act.half_ran else _A_REQUEST_TAKES
    since = act.began if act and act.began else task_set
    if since and now() - since >= wait:
        return None
    return Reason(
        Code.BUSY,
        f"Nova may still be working on this task, so it is left alone for its first {wait.seconds // 60} minutes. Run "
        "again after that.",
    )
