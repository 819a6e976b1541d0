"""What a piece of work hands back to the module that asked for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .budget import OutOfTimeError, stopped_note
from .errors import MissingLibraryError, NoCredentialsError, describe

_MAX_PROBLEMS = 10


@dataclass(frozen=True)
class Result:
    """Any problem fails the task, and the values are still returned beside it."""

    values: dict[str, Any]
    changed: bool = False
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    diff: list[str] = field(default_factory=list)

    def returned(self, *, check_mode: bool) -> dict[str, Any]:
        """As a module returns it."""
        values = {"changed": self.changed, "check_mode": check_mode, **self.values}
        if self.warnings:
            values["notes"] = self.warnings
        if problems := shortened(self.problems, _MAX_PROBLEMS):
            values.update(failed=True, msg=" ".join(problems), problems=problems)
        return values


def attempt(work: Callable[[], Result]) -> Result:
    """An error becomes a result that failed."""
    try:
        return work()
    except OutOfTimeError as error:
        note = stopped_note(str(error), "All its work is left.", got_somewhere=False)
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
    """For use inside a sentence."""
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
