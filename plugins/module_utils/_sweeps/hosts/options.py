"""The options of nova_host_cleanup."""

from __future__ import annotations

from ..._base.errors import CleanupError
from ..._base.options import Option
from ..._base.times import parse_age

_MOST_RETIRED = 10_000


def _check_names(names: list[str], option: str) -> None:
    if len(names) > _MOST_RETIRED:
        raise CleanupError(
            f"{option}: the list has {len(names)} names, and the limit is {_MOST_RETIRED}. It cannot be used. Shorten "
            "the list, and run again."
        )


def _in_both(one: list[str], other: list[str]) -> list[str]:
    theirs = {name.strip().lower() for name in other}
    return [name for name in one if name.strip().lower() in theirs]


REMOVE_HOSTS = Option(
    "remove_hosts",
    "bool",
    False,
    "Remove the records and resource providers that removed compute hosts left behind, and add resource providers to "
    "their hosts' aggregates. Without this option, the step C(host_cleanup) only reports.",
    safer=min,
    on_alone=True,
)
RETIRED_HOSTS = Option(
    "retired_hosts",
    "list",
    elements="str",
    role=(
        "Compute hosts that are permanently gone. Give the name that each host's compute service had. If such a host "
        "no longer has a service, its compute node, resource provider, host mapping and aggregate memberships are "
        "removed. With repair_live, an old migration to or from such a host is ended."
    ),
    check=_check_names,
    safer=_in_both,
)
DOWN_FOR = Option(
    "down_for",
    "str",
    "30d",
    "How long a compute service with no servers must be down before it is reported. The default is 30 days.",
    "host_down_for",
    check=parse_age,
)
