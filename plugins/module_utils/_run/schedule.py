"""Decides which values a timer gets if a variable is set both directly and in the schedule's dictionary."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from .._base.naming import PREFIX
from .batches import PURGE
from .steps import STEPS, VARIABLES, Settings, chosen_steps, setting


class Scheduled(NamedTuple):
    changes: dict[str, Any]
    """For each variable, the value to store in place of the value that was set. It contains no password."""
    notes: list[str]


def reconcile(plain: Settings, listed: Settings, folder: Path | None) -> Scheduled:
    """Return the values to store, and notes about them.

    `folder` is where the operator ran the command, if that was on the timer's host. Relative paths are made absolute
    with it, because the timer starts in another folder.
    """
    changes, notes = {}, []
    for key, value in plain.items():
        option = VARIABLES[key]
        if key not in listed and folder and option.is_path and value:
            changes[option.variable] = (
                [_from(folder, one) for one in value] if option.elements else _from(folder, value)
            )
        elif listed.get(key, value) != value:
            used = "the value in nova_cleanup_schedule_variables"
            if safer := option.safer or (min if key in STEPS else max if key == "audit" else None):
                changes[option.variable], used = safer(listed[key], value), "the value that deletes less"
            notes.append(f"{option.variable} is set twice, with different values. The timer gets {used}.")
    if "plan" in {*plain, *listed}:
        notes.append(
            f"{PREFIX}plan is set, so the timer will apply the same plan every time, and will never fix newer "
            "leftovers. Unset it unless you want that."
        )
    if "subject" in {*plain, *listed}:
        notes.append(
            f"{PREFIX}subject is set, so the timer will clean up only that subject, and will write no metrics. Unset "
            "it unless you want that."
        )
    if "hypervisors" in {*plain, *listed}:
        notes.append(
            f"{PREFIX}hypervisors is set, so the timer needs an inventory, and SSH access to the compute hosts. See "
            "docs/hypervisors.md."
        )
    return Scheduled(changes, notes)


def budgets(minutes: int, settings: Settings) -> dict[str, str]:
    """Divide the time equally. All sweeps together get one share, and each step that works by cell gets one."""
    steps = [STEPS[name] for name in chosen_steps(STEPS, settings)]
    shares = sum(step.by_cell for step in steps) + any(not step.by_cell for step in steps)
    return {PREFIX + key: f"{minutes * 60 // max(shares, 1)}s" for key in ("max_runtime", "sweep_max_runtime")}


def retention(settings: Settings) -> str:
    """Return a sentence that says how long the timer's runs keep the records of deleted servers."""
    if PURGE.name not in chosen_steps(STEPS, settings):
        return "The purge is switched off."
    age = setting(settings, "purge_older_than")
    return f"A run permanently deletes the records of a deleted server after this time: {age}"


def without_prefix(names: Collection[str]) -> list[str]:
    return [
        f"nova_cleanup_schedule_variables: {name} is not a variable of the cleanup. Did you mean {PREFIX}{name}?"
        for name in names
        if name in VARIABLES
    ]


def _from(folder: Path, path: str) -> str:
    return path if path.startswith(("~", "$")) else str(folder / path)
