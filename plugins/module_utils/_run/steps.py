"""The table of steps, and with it every variable of the role. `make generate` writes Ansible's files from this."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from .._base.errors import CleanupError
from .._base.options import Option, between
from .._engine.kind import Step
from .._hypervisors.options import HYPERVISORS, NOVA_HOST, ON_HOST
from .batches import ARCHIVE, PURGE, TRIM
from .kinds import KINDS
from .options import CLOUD, DATABASE, a_path, options_of

Settings = Mapping[str, Any]
"""The variables that the user set, by their names after the prefix. Defaults are not in it."""

STEPS: dict[str, Step] = {
    step.name: step
    for step in sorted([ARCHIVE, TRIM, PURGE, *(kind.step for kind in KINDS)], key=lambda step: step.order)
}
NO_STEP = "No step was picked, so nothing was done."
_LONGEST_NAME = 100


def _a_name(text: str, name: str) -> None:
    if not 0 < len(text.strip()) <= _LONGEST_NAME:
        raise CleanupError(f"{name}: give a name of 1 to {_LONGEST_NAME} characters, or do not set it.")


def _switch(step: Step) -> Option:
    job = f"run M(stacktidy.cleanup.{step.module})" if step.module else step.title[0].lower() + step.title[1:]
    text = f"Whether to {job}."
    return Option(
        step.name,
        "bool",
        step.by_default,
        f"{text} A run does so only with step C({step.part_of})." if step.part_of else text,
    )


_ROLES_OWN = (
    Option("audit", "bool", False, "Change nothing, and list every finding however many."),
    Option(
        "plan",
        "path",
        role="The JSON report of an audit. Only its steps and planned findings are run. Where its dates or options "
        "disagree with a variable that is set, the one that destroys less is used. It is taken from the controller if "
        "it is in O(nova_cleanup_fetch_dir), or if the host has no such file.",
        check=a_path,
    ),
    Option(
        "fail_on_findings", "bool", False, "Fail if any finding is neither fixed nor accepted, as a gate in a pipeline."
    ),
    Option(
        "cloud_steps",
        "bool",
        True,
        "Set to false to run the database steps alone, without cloud credentials. The purges then do not wait for "
        "the sweeps.",
    ),
    Option(
        "name",
        "str",
        role="The deployment's name in reports and metrics. Unless set, its region or its entry in C(clouds.yaml).",
        check=_a_name,
    ),
    Option(
        "state_dir",
        "path",
        "~/.local/state/nova-cleanup",
        "The folder for reports, journals, the ledger and any installed libraries.",
        check=a_path,
    ),
    Option(
        "report_dir",
        "path",
        role="Where the JSON, HTML, CSV and Prometheus files go. Unless set, C(reports) in the state folder.",
        check=a_path,
    ),
    Option(
        "keep_reports",
        "int",
        0,
        "How many audit reports, and how many run reports, to keep. V(0) keeps all.",
        check=between(0, 1_000_000),
    ),
    Option(
        "fetch_dir",
        "path",
        role="A folder on the controller to copy the reports to. Unless set, they stay on the host.",
        check=a_path,
    ),
    Option(
        "keep_journals",
        "int",
        0,
        "How many journals to keep in the state folder. A run removes older ones, which can then not be undone. V(0) "
        "keeps all.",
        check=between(0, 1_000_000),
    ),
    Option(
        "undo_journal",
        "path",
        role="The journal that playbook C(stacktidy.cleanup.undo) restores, by the name that it lists or by its path.",
        check=a_path,
    ),
    Option(
        "install_libraries",
        "bool",
        True,
        "If the host lacks PyMySQL or openstacksdk, install them with pip in a virtual environment in the state "
        "folder. An audit does so too.",
    ),
    Option(
        "pip_arguments",
        "list",
        [],
        "More arguments for pip, such as C(--no-index) and C(--find-links).",
        elements="str",
    ),
)
ROLE_ONLY = (*_ROLES_OWN, *map(_switch, STEPS.values()))
_OF_STEPS = [one for step in STEPS.values() for one in options_of(step)]
VARIABLES: dict[str, Option] = {
    option.key: option
    for option in (*ROLE_ONLY, *DATABASE, *CLOUD, *_OF_STEPS, HYPERVISORS, *ON_HOST, NOVA_HOST)
    if option.role
}


def setting(settings: Settings, key: str) -> Any:
    return settings.get(key, VARIABLES[key].default)


def chosen_steps(tagged: Collection[str], settings: Settings) -> list[str]:
    """Of those that the tags pick, the ones that are switched on."""
    cloud, audit = setting(settings, "cloud_steps"), setting(settings, "audit")
    # A plan has only the steps that its audit ran, and a default never overrides a plan.
    switched = [name for name in tagged if settings.get(name, STEPS[name].by_default or "plan" in settings)]
    on = [name for name in switched if cloud or not STEPS[name].cloud]
    return [name for name in on if audit or STEPS[name].part_of in (None, *on)]
