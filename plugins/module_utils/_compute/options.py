"""The options of nova_host_cleanup."""

from __future__ import annotations

from .._base.errors import CleanupError
from .._base.options import Option
from .._base.times import parse_age

_MOST_RETIRED = 10_000


def _check_names(names: list[str], option: str) -> None:
    if len(names) > _MOST_RETIRED:
        raise CleanupError(f"{option}: there are {len(names)}, and the limit is {_MOST_RETIRED}.")


def _in_both(one: list[str], other: list[str]) -> list[str]:
    theirs = {name.strip().lower() for name in other}
    return [name for name in one if name.strip().lower() in theirs]


REMOVE_HOSTS = Option(
    "remove_hosts",
    "bool",
    False,
    "Remove what removed compute hosts left, and put providers into their hosts' aggregates. Without it, step "
    "C(host_cleanup) only reports.",
    safer=min,
    on_alone=True,
)
RETIRED_HOSTS = Option(
    "retired_hosts",
    "list",
    elements="str",
    role="Compute hosts that are gone for good, by the name that their service had. If such a host has no service, its "
    "compute node, provider, mapping and place in aggregates go.",
    check=_check_names,
    safer=_in_both,
)
DOWN_FOR = Option(
    "down_for",
    "str",
    "30d",
    "How long a compute service with no servers must be down to be reported. Unless set, 30 days.",
    "host_down_for",
    check=parse_age,
)
