"""The options that modules share. Each option that has a `role` text is also a variable of the role."""

from __future__ import annotations

from .._base.errors import CleanupError
from .._base.options import MOST, Option, Settings, between
from .._base.times import longer_age, parse_age, parse_budget
from .._base.values import parse_uuids
from .._db.throttle import THROTTLE
from .._engine.accepted import ACCEPTED
from .._engine.subject import ERASE, SUBJECT
from .._engine.sweep import Step
from .._hypervisors.options import LISTS
from .._nova.exclusions import EXCLUSIONS, spellings


def age(default: str | None, variable: str, role: str) -> Option:
    return Option("older_than", "str", default, role, variable, check=parse_age, safer=_keeps_longer)


def _keeps_longer(one: str | None, other: str | None) -> str | None:
    """With no age, nothing is old enough."""
    return one and other and longer_age(one, other)


def _within_both(one: list[str], other: list[str]) -> list[str]:
    theirs = {form for id_ in other for form in spellings(id_)}
    return [id_ for id_ in one if not theirs.isdisjoint(spellings(id_))]


def a_path(path: str, name: str) -> None:
    if not path:
        raise CleanupError(f"{name} is empty. Give a path, or do not set it.")


CLOUD = (
    Option(
        "cloud",
        "raw",
        role="The name of an entry in C(clouds.yaml), or a whole entry as a dictionary. The entry's user needs the "
        "admin role.",
    ),
    Option("auth", "dict", role="The arguments of the authentication plugin.", no_log=True),
    Option("auth_type", "str", role="The name of the authentication plugin."),
    Option("region_name", "str", role="The OpenStack region that Nova's databases belong to."),
    Option(
        "interface",
        "str",
        role="Which type of API endpoint to use.",
        choices=("admin", "internal", "public"),
        aliases=("endpoint_type",),
    ),
    Option("validate_certs", "bool", role="Whether to verify the TLS certificates of the APIs.", aliases=("verify",)),
    Option("ca_cert", "str", role="The path of a CA bundle for verifying the APIs.", aliases=("cacert",)),
    Option("client_cert", "str", role="The path of a client certificate for the APIs.", aliases=("cert",)),
    Option("client_key", "str", role="The path of the client certificate's key.", aliases=("key",), no_log=False),
    Option("api_timeout", "int", role="How many seconds to wait for each answer from an API."),
)

HOLD_DOWN_HOSTS = Option(
    "hold_down_hosts",
    "bool",
    True,
    "Whether to keep what a deleted server left until its guest is proven to be gone. Set it to false only together "
    "with O(nova_cleanup_instance_uuids), for servers whose hosts you have checked with virsh.",
    safer=max,
)
INSTANCE_UUIDS = Option(
    "instance_uuids",
    "list",
    elements="str",
    role="Limits every step to the servers with these UUIDs.",
    check=parse_uuids,
    safer=_within_both,
    never_blank=True,
)
PROJECT_IDS = Option(
    "project_ids",
    "list",
    elements="str",
    role="Limits every step to the projects with these ids.",
    safer=_within_both,
    never_blank=True,
    quoted=True,
)
SCOPES = (INSTANCE_UUIDS, PROJECT_IDS)
"""An empty scope selects nothing, and no scope selects everything."""
FINDINGS_FILE = Option("findings_file", "path")
PROGRESS_FILE = Option("progress_file", "path")
SWEEP_BUDGET = Option(
    "max_runtime",
    "str",
    "0",
    "The time limit for all sweeps together, including the survey, which is the role's first search for work. A sweep "
    "is a step that looks for one kind of leftover. If a sweep runs out of time, nothing is purged and the archive "
    "deletes no rows permanently. V(0) means no limit.",
    "sweep_max_runtime",
    check=parse_budget,
)
SELECTION = (
    INSTANCE_UUIDS,
    Option("only", "list", elements="str"),
    Option("max_findings", "int", 200, check=between(0, MOST)),
    SWEEP_BUDGET,
    PROGRESS_FILE,
)
MAX_CHANGES = Option(
    "max_changes",
    "int",
    100,
    "The most findings that one sweep may fix. A sweep that has more changes nothing and fails. V(-1) means no limit. "
    "If you do not set it, a run with a plan uses the value from the plan's audit.",
    check=between(-1, MOST),
)
SWEEP = (
    *SELECTION,
    SUBJECT,
    ERASE,
    ACCEPTED,
    age("1h", "sweep_older_than", "How old a leftover must be before a sweep fixes it. The default is one hour."),
    Option("before", "str"),
    PROJECT_IDS,
    Option(
        "include_unknown",
        "bool",
        False,
        "Whether to also fix leftovers of servers that Nova has no record of.",
        safer=min,
    ),
    HOLD_DOWN_HOSTS,
    MAX_CHANGES,
    Option(
        "journal",
        "path",
        role="The path of the journal, the file that records each change before it is made. An empty string means no "
        "journal. By default, each run that fixes something writes a new file in C(journals) in the state folder.",
    ),
    FINDINGS_FILE,
    Option("survey", "path"),
    LISTS,
)
BATCHES = (
    Option("before", "str"),
    *EXCLUSIONS,
    *SCOPES,
    SUBJECT,
    Option("exclude_compute_nodes", "list", elements="str", check=parse_uuids),
    HOLD_DOWN_HOSTS,
    LISTS,
    Option(
        "batch_size",
        "int",
        1000,
        "The most instances to handle in one transaction. Each instance is handled together with all rows that depend "
        "on it.",
        check=between(1, 10_000),
    ),
    Option(
        "workers",
        "int",
        2,
        "How much each host does at the same time. If you do not set it, the steps that move rows run 2 transactions, "
        "and the steps that free volumes, ports and allocations make 8 fixes.",
        check=between(1, 32),
    ),
    Option("sleep", "float", 0, "How many seconds to wait after each transaction.", check=between(0, 3600)),
    Option(
        "max_runtime",
        "str",
        "0",
        "The time limit for the archive. The history trim and the shadow purge each get the same amount of time "
        "again. V(0) means no limit.",
        check=parse_budget,
    ),
    PROGRESS_FILE,
    *THROTTLE,
)


def options_of(step: Step) -> tuple[Option, ...]:
    """Return the options of the step's module, except those for connecting to the databases and the cloud."""
    return (*(BATCHES if step.by_cell else SWEEP), *step.options)


def defaults_of(step: Step) -> Settings:
    return {option.name: option.default for option in options_of(step)}


def age_option(step: Step) -> Option:
    return next(option for option in options_of(step) if option.name == "older_than")
