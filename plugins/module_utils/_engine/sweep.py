"""The base class of a sweep, which looks for one kind of leftover.

A sweep finds candidates, judges each one, and says how to fix it. The runner does everything else.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from .._base.options import Option, Settings
from .._base.reasons import Reason, needs_person
from .._base.values import Json
from .._db.deployment import Cell
from .finding import Finding
from .fix import Fix
from .target import Candidate, Target
from .verdict import REPORT, Action, Facts, Removal, Repair, Verdict

S = TypeVar("S", bound=Target)

PURGE_TAG = "purge"


class Request(NamedTuple):
    option: Option
    """The switch that asks for the step's fixes."""
    check_first: str
    """Completes "First make sure that", which explain says before it sets the switch."""


@dataclass(frozen=True)
class Step:
    """One row of the role's table of steps."""

    name: str
    """The step's name. This is also its tag, and the name of its switch after the prefix."""
    module: str | None
    """None for a step that only reports and that only the survey can run."""
    title: str
    actions: tuple[Action, ...]
    """The step's actions, in the order in which they are applied. Steps that work cell by cell have none."""
    kinds: tuple[str, ...]
    """Each kind of finding that it can give. A candidate that cannot be read gets the first."""
    cloud: bool
    """Whether the step logs in to OpenStack."""
    lists: tuple[str, ...] = ()
    """The shared lists that the step reads, by their names in Services."""
    options: tuple[Option, ...] = ()
    """The step's own options, in addition to the options that it shares with other steps."""
    purges: bool = False
    """Whether the step destroys evidence. If so, it must pass the purge gate."""
    by_default: bool = True
    """Whether the step's switch is on by default."""
    part_of: str | None = None
    """For a step that only reports: a run does it only together with this other step, and fails if it fails."""
    request: Request | None = None
    """For a step that changes nothing unless asked: how to ask. Until then, the step only reports."""
    destroy_switch: Option | None = None
    """For a step with an action that destroys: the option that allows that action. It must be off by default."""
    after_repairs: bool = False
    """Whether a repair by an earlier step may fix this step's findings.

    If such a step has work, this step judges its findings again.
    """
    looks_twice: bool = False
    """Whether a fix may depend on where a guest is. If the step has work, the role asks the hypervisors again."""

    @property
    def tags(self) -> list[str]:
        return ["cloud" if self.cloud else "database", self.name, *([PURGE_TAG] if self.purges else [])]

    def only_reports(self, arguments: Settings) -> bool:
        return self.actions == (REPORT,) or bool(self.request and not arguments.get(self.request.option.name))

    @property
    def by_cell(self) -> bool:
        """Whether each host runs this step for its own cells. All other steps run once for each deployment."""
        return not self.actions


class Sweep(ABC, Generic[S]):
    step: ClassVar[Step]
    batch_sizes: ClassVar[Mapping[Action, int]] = {}
    """The batch size of each action whose fix covers many findings at once."""
    needs_history: ClassVar[bool] = False
    """Whether purging the target would destroy records that the next run needs."""
    settle_seconds: ClassVar[float] = 0
    """If Nova may overwrite a fix: the seconds to wait before reading the fix back."""
    in_parts: ClassVar[bool] = False
    """Whether findings may be fixed while `find` is still running. If so, `find` must yield each candidate once."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.cells = cells
        self.warnings: list[str] = []
        self.results: dict[str, object] = {}
        """What the module returns in addition to the keys that all sweeps return."""
        self.notes: Json = {}
        """What `find` learned and `judge` needs. It must be JSON, because the role runs them in different processes."""

    @property
    def may_count(self) -> bool:
        """False if, with these options, none of its fixes can count towards max_changes."""
        return True

    @property
    def workers(self) -> int:
        """How many targets that are not alive may be judged, or fixed, at once."""
        return 1

    def wait_for_turn(self) -> None:
        """Pause before a fix, if the operator has asked for that."""

    def begin(self) -> None:
        """Raise if it is not safe to start any work."""

    @abstractmethod
    def find(self) -> Iterable[Candidate | None]:
        """Yield candidates, found in bulk. Leave out what is clearly healthy, because `judge` may cost a request each.

        Yield None now and then, so that the runner can check the time limit.
        """

    @abstractmethod
    def look_up(self, ids: Collection[str]) -> Mapping[str, S]:
        """Return a target for each id."""

    def look_again(self, targets: Collection[S]) -> Mapping[str, S]:
        return self.look_up({target.id for target in targets})

    def target_id(self, text: str) -> str | None:
        """Convert an id that the operator typed to the form that `find` uses. Return None if it is not a valid id."""
        return text

    def study(self, suspects: Collection[tuple[Candidate, S]]) -> None:
        """Read evidence that is cheap only when it is read for all candidates at once."""

    @abstractmethod
    def judge(self, candidate: Candidate, target: S, /) -> Verdict | None:
        """Return a verdict from the candidate's current state. The runner calls this again just before the write."""

    def why_not_destroy(self, target: S, facts: Facts, /) -> Reason | None:
        """The engine asks this before every action that destroys, whatever the verdict says."""
        return needs_person("This sweep may destroy nothing.")

    def caution(self, finding: Finding, /) -> str | None:
        """Return what the operator must know before following this finding's advice."""

    def fix(self, judged: Sequence[tuple[S, Removal | Repair]]) -> Fix:
        ((_target, verdict),) = judged
        if not verdict.fix:
            raise NotImplementedError(verdict.action)
        return verdict.fix


AnySweep = Sweep[Any]
"""A sweep with any type of target. The engine hands each sweep only its own targets."""
