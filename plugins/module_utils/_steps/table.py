"""The table of steps, and every variable of the role. `make generate` writes Ansible's files from these."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from .._base.errors import CleanupError
from .._base.options import Option, Settings, between
from .._db.options import DATABASE
from .._engine.nova_sweep import SweepClass
from .._engine.sweep import Step
from .._hypervisors.options import HYPERVISORS, NOVA_HOST, ON_HOST
from .._sweeps.allocations.cleanup import AllocationCleanup
from .._sweeps.allocations.repair import AllocationRepair
from .._sweeps.guests.check import Guests
from .._sweeps.hosts.cleanup import HostCleanup
from .._sweeps.mappings.purge import MappingPurge
from .._sweeps.mappings.repair import MappingRepair
from .._sweeps.migrations.cleanup import MigrationCleanup
from .._sweeps.ports.cleanup import PortCleanup
from .._sweeps.ports.preserve import PortPreserve
from .._sweeps.servers.deleted_projects import DeletedProjects
from .._sweeps.servers.repair import ServerRepair
from .._sweeps.servers.snapshots import ShelveSnapshots
from .._sweeps.servers.stuck import StuckServers
from .._sweeps.volumes.cleanup import VolumeCleanup
from .._sweeps.volumes.repair import VolumeMismatches, VolumeRepair
from .batches import ARCHIVE, PURGE, TRIM
from .options import CLOUD, a_path, options_of

IN_ORDER: tuple[Step | SweepClass, ...] = (
    MappingRepair,  # first, because Nova's API is our witness, and it finds a server through its mapping
    PortPreserve,  # before the port cleanup, which obeys the ledger
    VolumeCleanup,
    PortCleanup,
    ServerRepair,  # before the other repairs, which leave a server alone until its host and state are right
    MigrationCleanup,  # before the other repairs, which leave a server with an abandoned migration alone
    VolumeRepair,
    AllocationRepair,
    AllocationCleanup,
    HostCleanup,  # after the allocations, because a provider that has any cannot be removed
    VolumeMismatches,
    StuckServers,
    DeletedProjects,
    ShelveSnapshots,
    Guests,
    # Add a new sweep above this line. The steps below remove rows that sweeps need.
    ARCHIVE,
    TRIM,
    MappingPurge,
    PURGE,  # last, because an instance's shadow row may be the only proof that its mapping is an orphan
)
SWEEPS = {one.step.name: one for one in IN_ORDER if not isinstance(one, Step)}
STEPS = {step.name: step for step in (one if isinstance(one, Step) else one.step for one in IN_ORDER)}
PLACE = {name: place for place, name in enumerate(STEPS)}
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
        f"{text} Outside an audit, this step runs only together with step C({step.part_of})." if step.part_of else text,
    )


_ROLES_OWN = (
    Option(
        "audit",
        "bool",
        False,
        "Whether to only audit. An audit changes nothing, and lists every finding, however many there are.",
    ),
    Option(
        "plan",
        "path",
        role="The path of an audit's JSON report, to use as the plan. The run then has only the audit's steps, and "
        "fixes only the findings that the audit planned to fix. If a date or an option in the plan disagrees "
        "with a variable that you set, the value that deletes less is used. The file is read from the controller "
        "if it is in O(nova_cleanup_fetch_dir), or if the host has no such file.",
        check=a_path,
    ),
    Option(
        "fail_on_findings",
        "bool",
        False,
        "Whether to fail if any finding is neither fixed nor accepted. Old resizes and failed builds do not count. Use "
        "it to stop a pipeline.",
    ),
    Option(
        "cloud_steps",
        "bool",
        True,
        "Set it to false to run only the database steps, which need no cloud credentials. The purges then do not wait "
        "for the sweeps that use the APIs, and may permanently delete records that those sweeps need.",
    ),
    Option(
        "name",
        "str",
        role="The deployment's name in reports and metrics. The default is its region, or the name of its entry in "
        "C(clouds.yaml).",
        check=_a_name,
    ),
    Option(
        "state_dir",
        "path",
        "~/.local/state/nova-cleanup",
        "The state folder. It holds the reports, the journals, the port ledger and any libraries that the role "
        "installs.",
        check=a_path,
    ),
    Option(
        "report_dir",
        "path",
        role="The folder for the JSON, HTML and CSV files. The default is C(reports) in the state folder.",
        check=a_path,
    ),
    Option(
        "metrics_dir",
        "path",
        role="The folder for the Prometheus files, such as the node exporter's. The default is the report folder.",
        check=a_path,
    ),
    Option(
        "keep_reports",
        "int",
        0,
        "How many reports to keep. Audit reports and run reports are counted separately. V(0) keeps all.",
        check=between(0, 1_000_000),
    ),
    Option(
        "fetch_dir",
        "path",
        role="A folder on the Ansible controller to copy the reports to. By default, the reports stay only on the "
        "host.",
        check=a_path,
    ),
    Option(
        "keep_journals",
        "int",
        0,
        "How many journals to keep in the state folder. A run removes older journals, and you can then no longer undo "
        "their changes. V(0) keeps all.",
        check=between(0, 1_000_000),
    ),
    Option(
        "undo_journal",
        "path",
        role="The journal whose changes the playbook C(stacktidy.cleanup.undo) reverses. Give a name that the "
        "playbook lists, or a path.",
        check=a_path,
    ),
    Option(
        "install_libraries",
        "bool",
        True,
        "Whether to install PyMySQL and openstacksdk if the host lacks them. The role installs them with pip, in a "
        "virtual environment in the state folder. An audit installs them too.",
    ),
    Option(
        "pip_arguments",
        "list",
        [],
        "Extra arguments for pip when it installs the libraries, such as C(--no-index) and C(--find-links).",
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
    """Return the steps that the tags pick and that are also switched on."""
    cloud, audit = setting(settings, "cloud_steps"), setting(settings, "audit")
    # With a plan, every step is on by default: the plan limits the steps, and a default never overrides a plan.
    switched = [name for name in tagged if settings.get(name, STEPS[name].by_default or "plan" in settings)]
    on = [name for name in switched if cloud or not STEPS[name].cloud]
    return [name for name in on if audit or STEPS[name].part_of in (None, *on)]
