"""The options that modules share. Each one that has a `role` text is a variable of the role too."""

from __future__ import annotations

from .._base.errors import CleanupError
from .._base.options import MOST, Option, between, union
from .._base.times import longer_age, parse_age, parse_budget
from .._base.values import parse_uuids
from .._db.throttle import THROTTLE
from .._engine.accepted import ACCEPTED
from .._engine.kind import Step
from .._engine.scope import SUBJECT
from .._exclusions import EXCLUDE_PROJECTS
from .._hypervisors.options import LISTS


def age(default: str, variable: str, role: str) -> Option:
    return Option("older_than", "str", default, role, variable, check=parse_age, safer=longer_age)


def a_path(path: str, name: str) -> None:
    if not path:
        raise CleanupError(f"{name} is empty. Give a path, or do not set it.")


def _not_empty(cells: list[str], name: str) -> None:
    if not cells:
        raise CleanupError(f"{name}: the list is empty. Leave it out to work on every cell.")


CELLS = Option(
    "cells",
    "list",
    elements="str",
    role="This host's cells, by name or UUID. The sweeps cover those of all hosts of its deployment. If any such host "
    "has none set, the first of them takes every cell.",
    check=_not_empty,
)
CONNECTION = (
    Option(
        "nova_config",
        "list",
        elements="path",
        role="Nova's config files and folders, if not C(/etc/nova/nova.conf) and C(/etc/nova/nova.conf.d).",
    ),
    Option("api_database_url", "str", role="The API database's URL, in place of a config file.", no_log=True),
    Option("database_url", "str", role="The URL that templated cell URLs are filled from.", no_log=True),
    Option(
        "cell_database_urls",
        "dict",
        role="URLs to use in place of those in C(cell_mappings), by cell name or UUID.",
        no_log=True,
    ),
    Option(
        "database_parameters",
        "dict",
        role="Query parameters to set in every URL, such as C(ssl_ca), or C(user) and C(password).",
        no_log=True,
    ),
    Option(
        "database_timeout", "int", 60, "Seconds for which a database may stay silent or away.", check=between(1, 86400)
    ),
)
DATABASE = (*CONNECTION, CELLS)
CLOUD = (
    Option(
        "cloud", "raw", role="The name of an entry in C(clouds.yaml), or such an entry. Its user needs the admin role."
    ),
    Option("auth", "dict", role="The arguments of the authentication plugin.", no_log=True),
    Option("auth_type", "str", role="The authentication plugin."),
    Option("region_name", "str", role="The region that the databases belong to."),
    Option(
        "interface",
        "str",
        role="Which endpoints to use.",
        choices=("admin", "internal", "public"),
        aliases=("endpoint_type",),
    ),
    Option("validate_certs", "bool", role="Whether to verify the APIs' certificates.", aliases=("verify",)),
    Option("ca_cert", "str", role="A CA bundle for the APIs.", aliases=("cacert",)),
    Option("client_cert", "str", role="A client certificate for the APIs.", aliases=("cert",)),
    Option("client_key", "str", role="That certificate's key.", aliases=("key",), no_log=False),
    Option("api_timeout", "int", role="Seconds to wait for each answer."),
)

_HOLD_DOWN_HOSTS = Option(
    "hold_down_hosts",
    "bool",
    True,
    "Leave alone deleted instances whose guest may still run, as on a host that is or was down.",
    safer=max,
)
PROGRESS_FILE = Option("progress_file", "path")
SWEEP_BUDGET = Option(
    "max_runtime",
    "str",
    "0",
    "A time budget for the survey and all sweeps together. If a sweep runs out of it, nothing is discarded or purged.",
    "sweep_max_runtime",
    check=parse_budget,
)
SELECTION = (
    Option(
        "instance_uuids",
        "list",
        elements="str",
        role="Sweep only these instances. It does not limit the archive or the shadow purge.",
        check=parse_uuids,
    ),
    Option("only", "list", elements="str"),
    Option("max_findings", "int", 200, check=between(0, MOST)),
    SWEEP_BUDGET,
    PROGRESS_FILE,
)
MAX_CHANGES = Option(
    "max_changes",
    "int",
    100,
    "A sweep with more findings to fix changes nothing and fails. V(-1) is no limit. Unless it is set, a run of a plan "
    "takes its audit's.",
    check=between(-1, MOST),
)
SWEEP = (
    *SELECTION,
    SUBJECT,
    ACCEPTED,
    age("1h", "sweep_older_than", "How old a leftover must be. Unless set, one hour."),
    Option("before", "str"),
    Option(
        "project_ids",
        "list",
        elements="str",
        role="Sweep only these projects. It does not limit the archive or the shadow purge.",
    ),
    Option("include_unknown", "bool", False, "Also fix leftovers of servers that Nova has no record of.", safer=min),
    _HOLD_DOWN_HOSTS,
    MAX_CHANGES,
    Option(
        "journal",
        "path",
        role="The journal, or an empty string for none. Unless set, a new file in C(journals) in the state folder for "
        "each run that fixes something.",
    ),
    Option("findings_file", "path"),
    Option("survey", "path"),
    LISTS,
)
BATCHES = (
    Option("before", "str"),
    Option(
        "exclude_instances",
        "list",
        elements="str",
        role="Instances that are neither archived nor purged, by any host of the deployment.",
        check=parse_uuids,
        safer=union,
    ),
    EXCLUDE_PROJECTS,
    SUBJECT,
    Option("exclude_compute_nodes", "list", elements="str", check=parse_uuids),
    _HOLD_DOWN_HOSTS,
    LISTS,
    Option("batch_size", "int", 1000, "The most trees in one transaction.", check=between(1, 10_000)),
    Option("workers", "int", 2, "How many transactions each host runs at once.", check=between(1, 32)),
    Option("sleep", "float", 0, "Seconds to wait after each transaction.", check=between(0, 3600)),
    Option(
        "max_runtime",
        "str",
        "0",
        "A time budget for the archive, and again for the history trim and for the shadow purge.",
        check=parse_budget,
    ),
    PROGRESS_FILE,
    *THROTTLE,
)


def options_of(step: Step) -> tuple[Option, ...]:
    """Its module's, but for those that say how to reach the databases and the cloud."""
    return (*(BATCHES if step.by_cell else SWEEP), *step.options)
