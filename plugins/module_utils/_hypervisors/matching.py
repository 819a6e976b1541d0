"""Matches each compute host of the inventory to one of Nova's hosts. It does no I/O."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._base.host_names import is_host, short_name
from .lists import HostList
from .options import NOVA_HOST

_CHECK_IT = "Check ansible_host and the connection settings of this host in the inventory."
_NAME_IT = f"If the machine belongs to this Nova, set {NOVA_HOST.variable} for it in the inventory."


class NovaHost(NamedTuple):
    """A compute service or a compute node. All its text is in lower case."""

    host: str
    live: bool
    node: str | None = None
    node_id: str | None = None
    address: str | None = None
    libvirt: bool = False
    """If true, `node` is the host name that libvirt reports."""


class HostMatch(NamedTuple):
    host: str | None
    suspects: frozenset[str] = frozenset()
    """If there is no match, the Nova hosts that this machine could be."""
    why_not: str = ""

    def may_be(self, host: str) -> bool:
        return host == self.host or host in self.suspects


class _Index:
    def __init__(self, known: Iterable[NovaHost]) -> None:
        self.hosts: set[str] = set()
        self._in_libvirt: dict[str, list[NovaHost]] = {}
        self._by_name: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._by_id: dict[str | None, set[str]] = defaultdict(set)
        for one in known:
            self.hosts.add(one.host)
            if one.libvirt:
                self._in_libvirt.setdefault(one.host, []).append(one)
            self._by_id[one.node_id].add(one.host)
            for name in filter(None, (one.host, one.node, one.address)):
                self._by_name[short_name(name)].append((name, one.host))

    def _called(self, name: str | None) -> set[str]:
        near = self._by_name.get(short_name(name), ()) if name else ()
        exact = {host for known, host in near if known == str(name).lower()}
        return exact or {host for known, host in near if is_host(known, name)}

    def machine(self, one: HostList) -> set[str]:
        """Return the Nova hosts that fit the machine's own node UUID or host name.

        The UUID comes first, because another region may use the same host names.
        """
        if one.node_id and (found := self._by_id.get(one.node_id)):
            return found

        def fits(node: NovaHost) -> bool:
            return is_host(node.node, one.hostname) and not (one.node_id and node.node_id)

        hosts = self._called(one.hostname)
        return {host for host in hosts if host not in self._in_libvirt or any(map(fits, self._in_libvirt[host]))}

    def match(self, one: HostList) -> HostMatch | None:
        by_name, by_machine = self._called(one.name) or self._called(one.address), self.machine(one)
        suspects = frozenset(by_name | by_machine)
        agreed = by_name & by_machine if by_name and by_machine else suspects
        if len(agreed) > 1:
            return HostMatch(None, suspects, f"It could be {_either(agreed)}. {_NAME_IT}")
        if suspects and not agreed:
            return _wrong_machine(by_name, by_machine)
        # `connection: local` also causes this, because it runs every task on the controller.
        if one.hostname and not by_machine and agreed & self._in_libvirt.keys():
            itself = f"{one.hostname}, with the node {one.node_id}" if one.node_id else one.hostname
            why = f"Its name matches {_either(agreed)}, but the machine that answered calls itself {itself}."
            return HostMatch(None, suspects, f"{why} {_CHECK_IT} {_NAME_IT}")
        return HostMatch(min(agreed)) if agreed else None


def _wrong_machine(by_name: set[str], by_machine: set[str]) -> HostMatch:
    why = (
        f"The inventory says that it is {_either(by_name)}, but the machine that answered is {_either(by_machine)}. "
        f"{_CHECK_IT}"
    )
    return HostMatch(None, frozenset(by_name | by_machine), why)


def _either(hosts: Iterable[str]) -> str:
    first = sorted(hosts)[:4]
    return " or ".join(first[:3]) + (" or another" if first[3:] else "")


def match(lists: Sequence[HostList], known: Sequence[NovaHost]) -> dict[str, HostMatch]:
    """Return the match for each inventory name. A host that was removed from Nova counts only if no other fits."""
    live, removed = (_Index(one for one in known if one.live == wanted) for wanted in (True, False))

    def alone(one: HostList) -> HostMatch:
        if not (given := (one.nova_host or "").strip().lower()):
            return (
                live.match(one) or removed.match(one) or HostMatch(None, why_not=f"Nova has no such host. {_NAME_IT}")
            )
        if (machine := live.machine(one)) and given not in machine:
            return _wrong_machine({given}, machine)
        if given in live.hosts or given in removed.hosts:
            return HostMatch(given)
        return HostMatch(
            None,
            why_not=(
                f"Its {NOVA_HOST.variable} is {given}, but Nova has no such host. Correct the variable in the "
                "inventory."
            ),
        )

    matches = {one.name: alone(one) for one in lists}
    claims = Counter(found.host for found in matches.values())
    for name, (host, _suspects, _why) in list(matches.items()):
        if host and claims[host] > 1:
            why = f"Another host in the inventory also seems to be {host}. Keep only one of them in the group."
            matches[name] = HostMatch(None, frozenset([host]), why)
    return matches
