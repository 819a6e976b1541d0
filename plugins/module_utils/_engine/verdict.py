"""What a kind says about a candidate: report it, remove it, or repair it. No safety field has a default."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, NamedTuple, Optional, Union

from .fix import Fix

REPORT = "report"
"""The action of a finding that is never fixed."""
ANY_AGE = datetime.min
NOT_ASKED = "not_asked"
"""The code of a report that would be a repair, had the operator asked for that."""

Witness = Callable[[], Optional[str]]
"""Asked just before the write. It says why a second source does not bear the verdict out, if it does not."""


class Reason(NamedTuple):
    """Why a finding is not fixed. Logic reads the code, and people read the text."""

    code: str
    text: str


class Facts(NamedTuple):
    kind: str
    evidence: str
    since: datetime | None
    """What the age counts from, unless the subject has a date of death."""
    project_id: str | None = None
    """For when the subject has none."""
    details: Mapping[str, Any] | None = None
    names: Mapping[str, str | None] | None = None
    """Of the volume, the port or the host that it is about."""
    urgent: bool = False
    """A reboot or an unshelve of the server would do harm. Reports put these first."""
    report_code: str = "needs_person"
    """The reason's code, if it is only reported."""


class Report(NamedTuple):
    """It needs a person."""

    facts: Facts
    advice: str
    about_live: bool
    """If not, it is dropped once its subject turns out to be alive."""

    @property
    def action(self) -> str:
        return REPORT


class Removal(NamedTuple):
    """It takes away what a dead subject left. The engine never lets it reach a live one."""

    facts: Facts
    action: str
    fix: Fix | None
    """None if the kind fixes this action in batches."""
    witness: Witness
    obstacle: Reason | None
    """Why it cannot be fixed now."""
    counted: bool
    """Whether it counts towards max_changes."""
    needed_by_guest: bool
    """A guest that outlived its delete would miss it."""
    proven: bool
    """Safe to fix without `include_unknown`."""


class Repair(NamedTuple):
    """The only verdict that may change a live subject. Its fields are as a removal's."""

    facts: Facts
    action: str
    fix: Fix | None
    witness: Witness
    obstacle: Reason | None
    counted: bool


Verdict = Union[Report, Removal, Repair]


def report(kind: str, evidence: str, advice: str, since: datetime | None, **details: Any) -> Report:
    """A finding about a live subject that needs a person."""
    return Report(Facts(kind, evidence, since, details=details), advice, about_live=True)


def with_names(verdict: Verdict | None, **names: str | None) -> Verdict | None:
    return verdict and verdict._replace(facts=verdict.facts._replace(names=names))


def no_other_source() -> None:
    """The witness for a change to Nova's own rows: its API knows no more than they do."""
