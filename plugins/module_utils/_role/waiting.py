"""Groups the servers that are held for a guest by host, and words the two commands that settle each group."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from .._base.commands import as_arguments
from .._base.host_names import is_host
from .._base.naming import PREFIX
from .._base.shapes import StepResult
from .._report.shapes import HeldByHost

OWN_VARIABLES = [PREFIX + key for key in ("audit", "instance_uuids", "hold_down_hosts", "hypervisors")]
"""The commands do not repeat the operator's values of these."""
_MOST_SERVERS = 3000  # a longer list does not fit into one argument
_MOST_PRINTED, _GROUPS_PRINTED = 50, 3
_HOST_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


class Rerun(NamedTuple):
    command: Callable[[Sequence[str]], str]
    """Returns the command of this run. It takes the hosts to add to the inventory."""
    inventory: Collection[str]
    hypervisors: Sequence[str]
    """Those that this run has asked."""


def by_host(results: Iterable[StepResult], rerun: Rerun | None) -> list[HeldByHost]:
    """Return the groups, the largest first. A server that waits for two hosts is in a group of its own."""
    hosts_of: dict[str, set[str]] = defaultdict(set)
    anywhere = set()
    for uuid, hosts in (pair for result in results for pair in _waiting(result)):
        hosts_of[uuid].update(hosts)
        anywhere.update([] if hosts else [uuid])
    groups = defaultdict(list)
    for uuid, all_hosts in sorted(hosts_of.items()):
        groups[() if uuid in anywhere else tuple(sorted(all_hosts))].append(uuid)
    return [
        _held(hosts, uuids, rerun)
        for hosts, uuids in sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))
    ]


def to_print(groups: Sequence[HeldByHost]) -> list[str]:
    """Return the commands that are short enough for a terminal, each after a shell comment that says when to run it."""
    lines = []
    for group in groups[:_GROUPS_PRINTED]:
        if not group["after_virsh"] or group["count"] > _MOST_PRINTED:
            continue
        where = " and ".join(group["hosts"]) or "every host"
        lines += [f"# To ask {where} for its guests:", group["ask"]] if group["ask"] else []
        lines += [
            f"# Or, only if virsh list --all --uuid on {where} shows none of these servers:",
            group["after_virsh"],
        ]
    return lines


def _waiting(result: StepResult) -> Iterator[tuple[str, list[str]]]:
    yield from result.get("waiting_for_hosts", {}).items()
    held = (one for cell in result.get("cells", ()) for one in cell.get("held", ()))
    yield from ((one["instance_uuid"], one["hosts"]) for one in held if "hosts" in one)


def _held(hosts: Sequence[str], every_uuid: list[str], rerun: Rerun | None) -> HeldByHost:
    uuids = every_uuid[:_MOST_SERVERS]
    held: HeldByHost = {
        "hosts": list(hosts),
        "count": len(every_uuid),
        "instances": uuids,
        "ask": None,
        "after_virsh": None,
    }
    if not rerun:
        return held
    command, inventory, hypervisors = rerun

    def with_variables(added: Sequence[str], **variables: object) -> str:
        every = {**({"hypervisors": hypervisors} if hypervisors else {}), **variables, "instance_uuids": uuids}
        words = [word for key, value in every.items() for word in as_arguments(PREFIX + key, value)]
        return f"{command(added)} {shlex.join(words)}"

    def in_inventory(host: str) -> str:
        alike = [name for name in inventory if is_host(name, host)]
        return alike[0] if len(alike) == 1 else host

    names = list(map(in_inventory, hosts))
    asked = list(dict.fromkeys([*hypervisors, *names]))
    can_ask = names and all(map(_HOST_NAME.fullmatch, names))
    return {
        **held,
        "ask": with_variables([name for name in names if name not in inventory], hypervisors=asked)
        if can_ask
        else None,
        "after_virsh": with_variables((), hold_down_hosts="false"),
    }
