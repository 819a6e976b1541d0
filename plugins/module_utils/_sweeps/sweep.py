"""What a sweep is: it finds candidates, judges each, and says how to fix one. The runner does the rest."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

from .._base.values import chunks
from .._census import Census, Instance
from .._cloud.cloud import Cloud
from .._db.deployment import Cell, Deployment
from .._db.rows import API, RowChange, swap

REPORT = "report"
"""The action of a finding that is never fixed."""
ANY_AGE = datetime.min


class Candidate(NamedTuple):
    """Something that may be a leftover: an attachment, a port, a consumer, or the instance's own rows."""

    instance_uuid: str
    resource: str


class Change(NamedTuple):
    """A before-image for the journal: database rows, or what another service showed."""

    rows: Sequence[RowChange] = ()
    remote: Mapping[str, Any] | None = None


class Fix(NamedTuple):
    changes: Callable[[], Sequence[Change]]
    """One for each finding."""
    apply: Callable[[], bool]
    """False if the rows are no longer as they were read, so that nothing was written."""


class PartlyFixedError(Exception):
    """A fix of two steps failed at the second."""


class ForbiddenError(Exception):
    """This login may not make the fix, and nothing was changed. The text says what a person can do."""


class Verdict(NamedTuple):
    kind: str
    action: str
    evidence: str
    fix: Fix | None = None
    since: datetime | None = None
    """What the age counts from, unless the instance has a date of deletion."""
    project_id: str | None = None
    """For when Nova has no record of the instance."""
    obstacle: str | None = None
    """Why it cannot be fixed now."""
    about_live: bool = False
    """Only such a verdict may touch a live instance."""
    needed_by_guest: bool = False
    """A guest that outlived its delete would miss it."""
    proven: bool = False
    """An orphan whatever became of the instance."""
    details: Mapping[str, Any] | None = None
    counted: bool = True
    """Whether the fix counts towards max_changes."""


def report(kind: str, evidence: str, advice: str, since: datetime | None) -> Verdict:
    """A finding about a live server that needs a person."""
    return Verdict(kind, REPORT, evidence, since=since, obstacle=advice, about_live=True)


@dataclass(frozen=True)
class Context:
    deployment: Deployment
    census: Census
    connect: Callable[[], Cloud]
    hold_down_hosts: bool
    check_mode: bool


class Sweep(ABC):
    kind: ClassVar[str]
    actions: ClassVar[tuple[str, ...]]
    """In the order in which they are made."""
    batch_sizes: ClassVar[Mapping[str, int]] = {}
    """For the actions whose fix covers many findings at once."""
    needs_history: ClassVar[bool] = False
    """Whether a purge of the instance would destroy what the next run needs."""
    settle_seconds: ClassVar[float] = 0
    """How long until a fix can be read back, if Nova may overwrite it."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.deployment = context.deployment
        self.census = context.census
        self.warnings: list[str] = []
        self.results: dict[str, Any] = {}
        """What the module returns beside the keys that all sweeps have."""

    @property
    def cloud(self) -> Cloud:
        return self.context.connect()

    @abstractmethod
    def find(self) -> Iterable[Candidate]:
        """In bulk, and without the healthy: `judge` may cost a request for each."""

    def study(self, suspects: Collection[tuple[Candidate, Instance]]) -> None:  # noqa: B027 - optional
        """Gather evidence that is cheap only in bulk."""

    @abstractmethod
    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        """From the thing's present state. The runner asks again just before the write."""

    def witness(self, instance: Instance, verdict: Verdict) -> str | None:
        """Why Nova's API does not bear out the databases, if it does not."""
        if verdict.about_live or self.cloud.nova.server_is_gone(instance.uuid):
            return None
        return "Nova's databases say that the server is gone, but its API still shows it."

    def fix(self, judged: Sequence[tuple[Instance, Verdict]]) -> Fix:
        ((_instance, verdict),) = judged
        if not verdict.fix:
            raise NotImplementedError(verdict.action)
        return verdict.fix

    def not_alive(self, candidates: Iterable[Candidate]) -> Iterator[Candidate]:
        for some in chunks(candidates, 1000):
            alive = self.census.alive({candidate.instance_uuid for candidate in some})
            yield from (candidate for candidate in some if candidate.instance_uuid not in alive)

    def rows_fix(
        self, cell: Cell | None, table: str, before: dict[str, Any] | None, after: dict[str, Any] | None
    ) -> Fix:
        """Compare and swap one row in a cell, or in the API database."""
        change = RowChange(cell.uuid if cell else API, table, before, after)
        db = cell.db if cell else self.deployment.api
        return Fix(lambda: [Change(rows=[change])], lambda: db.transaction(lambda session: swap(session, change)))


def remote_fix(before: Mapping[str, Any], write: Callable[[], None]) -> Fix:
    def apply() -> bool:
        write()  # a service's refusal is an error
        return True

    return Fix(lambda: [Change(remote=before)], apply)
