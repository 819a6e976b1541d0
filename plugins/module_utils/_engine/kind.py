"""What a kind of leftover is: it finds candidates, judges each, and says how to fix one. The runner does the rest."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from .._base.errors import CleanupError
from .._base.options import Option
from .._db.deployment import Cell
from .fix import Fix
from .subject import Candidate, Subject
from .verdict import REPORT, Removal, Repair, Verdict

S = TypeVar("S", bound=Subject)


class NotCheckedError(CleanupError):
    """A kind that only reports cannot look. The result says so, and does not fail."""


@dataclass(frozen=True)
class Step:
    """One row of the role's table of steps."""

    name: str
    """Also its tag and, after the prefix, its switch."""
    order: int
    module: str | None
    """None for a step that only reports, and that the survey alone can do."""
    title: str
    actions: tuple[str, ...]
    """In the order in which they are made. The steps that go by cell have none."""
    cloud: bool
    """Whether it logs in to OpenStack."""
    lists: tuple[str, ...] = ()
    """Which of the shared lists it reads, by their names in Services."""
    options: tuple[Option, ...] = ()
    """Its own, beside those that it shares."""
    purges: bool = False
    """It destroys evidence, so it waits for the purge gate."""
    by_default: bool = True
    """Whether its switch is on unless it is set."""
    part_of: str | None = None
    """For a step that only reports: a run does it only with this other step, and fails if it fails."""
    request: Option | None = None
    """For a step that changes nothing unless asked: the one of its options without which it only reports."""
    after_repairs: bool = False
    """An earlier step's repair may cure what it finds. If one has work, this step judges its findings again."""

    @property
    def tags(self) -> list[str]:
        return ["cloud" if self.cloud else "database", self.name]

    def only_reports(self, arguments: Mapping[str, Any]) -> bool:
        return self.actions == (REPORT,) or bool(self.request and not arguments.get(self.request.name))

    @property
    def by_cell(self) -> bool:
        """Each host does it for its own cells. All other steps run once for a deployment."""
        return not self.actions


class Kind(ABC, Generic[S]):
    step: ClassVar[Step]
    name: ClassVar[str]
    """The `kind` of its findings, unless a verdict names another."""
    batch_sizes: ClassVar[Mapping[str, int]] = {}
    """For the actions whose fix covers many findings at once."""
    needs_history: ClassVar[bool] = False
    """Whether a purge of the subject would destroy what the next run needs."""
    settle_seconds: ClassVar[float] = 0
    """How long until a fix can be read back, if Nova may overwrite it."""
    in_parts: ClassVar[bool] = False
    """Whether some of its findings may be fixed while `find` is still at work. It must find each only once."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.cells = cells
        self.warnings: list[str] = []
        self.results: dict[str, Any] = {}
        """What the module returns beside the keys that all sweeps have."""
        self.notes: dict[str, Any] = {}
        """What `find` learned and `judge` needs, as JSON. In the role, the two run in different processes."""

    @property
    def may_count(self) -> bool:
        """False if, with these options, none of its fixes can count towards max_changes."""
        return True

    def wait_for_turn(self) -> None:
        """Pause before a fix, if the operator has asked for that."""

    def begin(self) -> None:
        """Raise if it is not safe to work at all."""

    @abstractmethod
    def find(self) -> Iterable[Candidate | None]:
        """In bulk, and without the healthy: `judge` may cost a request for each. None lets the runner see the clock."""

    @abstractmethod
    def look_up(self, ids: Collection[str]) -> Mapping[str, S]:
        """A subject for each id."""

    def look_again(self, subjects: Collection[S]) -> Mapping[str, S]:
        return self.look_up({subject.id for subject in subjects})

    def subject_id(self, text: str) -> str | None:
        """An id as an operator typed it, in the form that `find` gives. None if it cannot be one."""
        return text

    def study(self, suspects: Collection[tuple[Candidate, S]]) -> None:
        """Gather evidence that is cheap only in bulk."""

    @abstractmethod
    def judge(self, candidate: Candidate, subject: S, /) -> Verdict | None:
        """From the thing's present state. The runner asks again just before the write."""

    def fix(self, judged: Sequence[tuple[S, Removal | Repair]]) -> Fix:
        ((_subject, verdict),) = judged
        if not verdict.fix:
            raise NotImplementedError(verdict.action)
        return verdict.fix
