"""Decides which variables a timer gets, and what its file in the policy folder says."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from ..module_utils._base.naming import PREFIX
from ..module_utils._base.options import Settings, union
from ..module_utils._base.result import some_of
from ..module_utils._base.values import parse_uuids
from ..module_utils._db.config import DEFAULT_CONFIG_DIR, POLICY_FOLDER
from ..module_utils._engine import accepted
from ..module_utils._nova.policy import ARCHIVE_AGE, Policy
from ..module_utils._role.calls import NO_AGE
from ..module_utils._steps.batches import PURGE, PURGE_AGE
from ..module_utils._steps.table import STEPS, VARIABLES, chosen_steps, setting

WRITTEN_BY = "Written by role stacktidy.cleanup.nova_cleanup_schedule."


class Scheduled(NamedTuple):
    changes: Settings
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
    if plain.get("erase") or listed.get("erase"):
        notes.append(
            f"{PREFIX}erase is set, so every run of the timer erases that subject. Unset it unless you want that."
        )
    if "hypervisors" in {*plain, *listed}:
        notes.append(
            f"{PREFIX}hypervisors is set, so the timer needs an inventory, and SSH access to the compute hosts. See "
            "docs/hosts.md."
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
    if PURGE_AGE.key not in settings:
        return NO_AGE
    return f"A run permanently deletes the records of a deleted server after this time: {settings[PURGE_AGE.key]}"


def holds(settings: Settings) -> str:
    projects, servers = (some_of(settings.get(f"exclude_{key}", [])) or "none" for key in ("projects", "instances"))
    return f"Held projects: {projects}. Held servers: {servers}."


def policy_text(settings: Settings, project_ids: list[str]) -> str:
    """Return the timer's file in the policy folder. It makes every other command keep what the timer keeps."""
    entries = accepted.parse(settings.get("accepted", ()), accepted.ACCEPTED.variable)
    servers = [uuid + (f" until {entry.until}" if entry.until else "") for entry in entries for uuid in entry.servers]
    archive_age, purge_age = (" ".join((setting(settings, key) or "").split()) for key in (ARCHIVE_AGE, PURGE_AGE.key))
    policy = Policy(
        archive_age,
        purge_age,
        [project.strip() for project in project_ids],
        union(parse_uuids(settings.get("exclude_instances", ()), "exclude_instances"), servers),
        setting(settings, "max_purge"),
    )
    return f"# {WRITTEN_BY} It replaces this file, so put your own holds into another.\n{policy.as_text()}"


def with_policy_folder(settings: Settings, config_dir: str) -> Settings:
    """Return the variable with which the timer reads its own policy folder, if that is not the usual one."""
    folder = Path(config_dir) / POLICY_FOLDER
    if folder.parent == DEFAULT_CONFIG_DIR:
        return {}
    return {f"{PREFIX}nova_config": union(settings.get("nova_config", []), [str(folder)])}


def reach(settings: Settings, config_dir: str) -> str:
    """Say which other commands obey the timer's policy, and what the policy does not have."""
    said = [f"To obey it, other commands must name {Path(config_dir) / POLICY_FOLDER} in {PREFIX}nova_config."]
    if Path(config_dir) == DEFAULT_CONFIG_DIR:
        said = ["Every other command on this host obeys it too."]
    if PURGE.name not in chosen_steps(STEPS, settings) or PURGE_AGE.key not in settings:
        said.append("It still lets other commands purge. To forbid that, put max_purge = 0 into another file there.")
    if settings.get("accepted"):
        said.append("Of the accepted entries, it has only the servers that they name by UUID.")
    return " ".join(said)


def without_prefix(names: Collection[str]) -> list[str]:
    return [
        f"nova_cleanup_schedule_variables: {name} is not a variable of the cleanup. Did you mean {PREFIX}{name}?"
        for name in names
        if name in VARIABLES
    ]


def _from(folder: Path, path: str) -> str:
    return path if path.startswith(("~", "$")) else str(folder / path)
