"""Which values a timer gets, when the cleanup's variables are set both plainly and in the schedule's dictionary."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from .._base.naming import PREFIX
from .steps import STEPS, VARIABLES, Settings


class Scheduled(NamedTuple):
    changes: dict[str, Any]
    """By variable, what is stored in place of what was set. No password is among them."""
    notes: list[str]


def reconcile(plain: Settings, listed: Settings, folder: Path | None) -> Scheduled:
    """`folder` is where the command was given, if that is on the timer's host. The timer starts elsewhere."""
    changes, notes = {}, []
    for key, value in plain.items():
        option = VARIABLES[key]
        if key not in listed and folder and option.is_path and value:
            changes[option.variable] = (
                [_from(folder, one) for one in value] if option.elements else _from(folder, value)
            )
        elif listed.get(key, value) != value:
            used = "the one in nova_cleanup_schedule_variables"
            if safer := option.safer or (min if key in STEPS else max if key == "audit" else None):
                changes[option.variable], used = safer(listed[key], value), "what destroys less"
            notes.append(f"{option.variable} is set twice, with different values. The timer gets {used}.")
    if "plan" in {*plain, *listed}:
        notes.append(f"{PREFIX}plan is set, so the timer will apply that one plan every time, and fix nothing newer.")
    return Scheduled(changes, notes)


def without_prefix(names: Collection[str]) -> list[str]:
    return [
        f"nova_cleanup_schedule_variables: {name} is not a variable of the cleanup. Did you mean {PREFIX}{name}?"
        for name in names
        if name in VARIABLES
    ]


def _from(folder: Path, path: str) -> str:
    return path if path.startswith(("~", "$")) else str(folder / path)
