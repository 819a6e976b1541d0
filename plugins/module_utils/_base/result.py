"""The result that a piece of work returns to its module."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar, cast

from .budget import OutOfTimeError, stopped_note
from .errors import MissingLibraryError, NoCredentialsError, describe
from .shapes import StepResult, TaskResult

_MAX_PROBLEMS = 10


Values = Mapping[str, object]
V_co = TypeVar("V_co", bound=Values, covariant=True)


@dataclass(frozen=True)
class Result(Generic[V_co]):
    """The outcome of a task. Any entry in `problems` fails the task, but `values` are still returned."""

    values: V_co
    changed: bool = False
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    diff: list[str] = field(default_factory=list)

    def returned(self, *, check_mode: bool) -> V_co:
        """Return the dictionary that the module gives to Ansible."""
        more: TaskResult = {"changed": self.changed, "check_mode": check_mode}
        if self.warnings:
            more["notes"] = self.warnings
        if problems := shortened(self.problems, _MAX_PROBLEMS):
            more.update({"failed": True, "msg": " ".join(problems), "problems": problems})
        return cast("V_co", {**self.values, **more})


def attempt(work: Callable[[], Result[V_co]]) -> Result[V_co | StepResult]:
    """Run `work`. Turn an error into a failed result, and a reached time limit into an incomplete result."""
    try:
        return work()
    except OutOfTimeError as error:
        note = stopped_note(str(error), "All of the work is still to be done.", got_somewhere=False)
        return Result[StepResult]({"complete": False, "stopped": note, "left": None}, warnings=[note])
    except Exception as error:
        values: StepResult = {"complete": False}
        if isinstance(error, NoCredentialsError):
            values["no_credentials"] = True
        if isinstance(error, MissingLibraryError):
            values["missing_library"] = error.library
        return Result(values, problems=[describe(error)])


def shortened(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[:most], f"And {len(lines) - most} more."]


def some_of(names: list[str], most: int = 5) -> str:
    """Return the first few names and a count of the rest, for use inside a sentence."""
    first = ", ".join(names[:most])
    return f"{first} and {len(names) - most:,} more" if len(names) > most else first


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
