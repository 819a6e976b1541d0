"""The result that a piece of work returns to its module."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .budget import OutOfTimeError, stopped_note
from .errors import MissingLibraryError, NoCredentialsError, describe

_MAX_PROBLEMS = 10


@dataclass(frozen=True)
class Result:
    """The outcome of a task. Any entry in `problems` fails the task, but `values` are still returned."""

    values: dict[str, Any]
    changed: bool = False
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    diff: list[str] = field(default_factory=list)

    def returned(self, *, check_mode: bool) -> dict[str, Any]:
        """Return the dictionary that the module gives to Ansible."""
        values = {"changed": self.changed, "check_mode": check_mode, **self.values}
        if self.warnings:
            values["notes"] = self.warnings
        if problems := shortened(self.problems, _MAX_PROBLEMS):
            values.update(failed=True, msg=" ".join(problems), problems=problems)
        return values


def attempt(work: Callable[[], Result]) -> Result:
    """Run `work`. Turn an error into a failed result, and a reached time limit into an incomplete result."""
    try:
        return work()
    except OutOfTimeError as error:
        note = stopped_note(str(error), "All of the work is still to be done.", got_somewhere=False)
        return Result({"complete": False, "stopped": note, "left": None}, warnings=[note])
    except Exception as error:
        values: dict[str, Any] = {"complete": False}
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
