"""A sweep's verdict on a candidate: report it, remove it, or repair it. Fields that affect safety have no default."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, Optional, Union

from .._base.losses import Loss
from .._base.reasons import Reason
from .fix import Fix


class Action(NamedTuple):
    """One kind of fix. No field has a default, so that nobody can add a fix without saying what it does."""

    name: str
    """The first part of a finding's id. Plans and journals store it, so never rename one."""
    destroys: bool
    """Whether a user's volume, port, server or data is gone afterwards. Such an action needs a switch."""
    loses: Loss | None
    """What the action removes for good. The report adds these up."""
    undo_note: str | None
    """What undo says about a change in another service, which it cannot reverse. None gives a general note."""


REPORT = Action("report", destroys=False, loses=None, undo_note=None)
"""The action of a finding that is never fixed."""
ANY_AGE = datetime.min

Witness = Callable[[], Optional[str]]
"""Called just before the write. Returns a reason if a second source disagrees with the verdict, and None otherwise."""


class Facts(NamedTuple):
    kind: str
    evidence: str
    since: datetime | None
    """The date that the age counts from, unless the target has a date of deletion."""
    project_id: str | None = None
    """The project to use if the target has none."""
    details: Mapping[str, object] | None = None
    volume: str | None = None
    port: str | None = None
    hosts: Sequence[str | None] = ()
    """The names of the volume, the port and the hosts that the finding is about."""
    urgent: bool = False
    """Whether a reboot or an unshelve of the server would do harm. Reports list urgent findings first."""
    danger: str = ""
    """What may happen while the fault lasts. It follows the evidence until the finding is fixed."""
    changes: Sequence[str] | None = None
    """The ids of all that the fix changes in other services. With these, it may run beside fixes that share none."""

    def adding(self, evidence: str) -> Facts:
        return self._replace(evidence=f"{self.evidence} {evidence}")


class Report(NamedTuple):
    """A verdict that changes nothing, because a person must decide or act."""

    facts: Facts
    reason: Reason
    about_live: bool
    """If this is False, the report is dropped when its target turns out to be alive."""

    @property
    def action(self) -> Action:
        return REPORT


class Removal(NamedTuple):
    """A verdict that removes what a dead target left behind. The engine never applies it to a live target."""

    facts: Facts
    action: Action
    fix: Fix | None
    """None if the sweep fixes this action in batches."""
    witness: Witness
    obstacle: Reason | None
    """The reason why the finding cannot be fixed now, if there is one."""
    counted: bool
    """Whether the change counts towards max_changes."""
    needed_by_guest: bool
    """Whether a guest that still runs after its server's delete would need the resource."""
    proven: bool
    """Safe to fix without `include_unknown`."""


class Repair(NamedTuple):
    """The only verdict that may change a live target. Its fields mean the same as those of Removal."""

    facts: Facts
    action: Action
    fix: Fix | None
    witness: Witness
    obstacle: Reason | None
    counted: bool


class Decision(NamedTuple):
    """What a sweep's rules want done. The sweep turns it into a Removal or a Repair, by adding the write."""

    facts: Facts
    action: Action
    obstacle: Reason | None


Verdict = Union[Report, Removal, Repair]


def report(kind: str, evidence: str, reason: Reason, since: datetime | None, **details: object) -> Report:
    """Return a report about a live target, for a person to act on."""
    return Report(Facts(kind, evidence, since, details=details), reason, about_live=True)


def with_names(verdict: Verdict | None, *, port: str | None = None, hosts: Sequence[str] = ()) -> Verdict | None:
    return verdict and verdict._replace(facts=verdict.facts._replace(port=port, hosts=hosts))


def no_other_source() -> None:
    """The witness for a change to Nova's own rows. It never objects, because Nova's API only reads those rows."""
