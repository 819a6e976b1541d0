"""Which of Nova's hosts each host of the inventory is. Pure logic."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._base.host_names import is_host, short_name
from .lists import HostList


class NovaHost(NamedTuple):
    """A compute service or a compute node. All its text is in lower case."""

    host: str
    live: bool
    node: str | None = None
    node_id: str | None = None
    address: str | None = None
    libvirt: bool = False
    """If so, `node` is the name that libvirt gives."""


class Match(NamedTuple):
    host: str | None
    suspects: frozenset[str] = frozenset()
    """If it is not matched, the hosts that it may be."""
    why_not: str = ""


class _Index:
    def __init__(self, known: Iterable[NovaHost]) -> None:
        self.hosts: set[str] = set()
        self._in_libvirt: dict[str, list[str | None]] = {}
        self._by_name: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._by_id: dict[str | None, set[str]] = defaultdict(set)
        for one in known:
            self.hosts.add(one.host)
            if one.libvirt:
                self._in_libvirt.setdefault(one.host, []).append(one.node)
            self._by_id[one.node_id].add(one.host)
            for name in filter(None, (one.host, one.node, one.address)):
                self._by_name[short_name(name)].append((name, one.host))

    def called(self, name: str | None) -> set[str]:
        near = self._by_name.get(short_name(name), ()) if name else ()
        exact = {host for known, host in near if known == str(name).lower()}
        return exact or {host for known, host in near if is_host(known, name)}

    def _running(self, hostname: str | None) -> set[str]:
        """A service may have a short name that another region uses too. Its node has libvirt's own."""
        nodes = {host: self._in_libvirt.get(host, [hostname]) for host in self.called(hostname)}
        return {host for host, names in nodes.items() if any(is_host(name, hostname) for name in names)}

    def match(self, one: HostList) -> Match | None:
        by_name = self.called(one.name) or self.called(one.address)
        by_machine = (self._by_id.get(one.node_id) if one.node_id else None) or self._running(one.hostname)
        suspects = frozenset(by_name | by_machine)
        agreed = by_name & by_machine if by_name and by_machine else suspects
        if len(agreed) > 1:
            return Match(None, suspects, f"It could be {_either(agreed)}.")
        if suspects and not agreed:
            why = f"Its name is that of {_either(by_name)}, but the machine that answered is {_either(by_machine)}."
            return Match(None, suspects, why)
        # Another region may use the same names, and `connection: local` sends every task to the controller.
        if one.hostname and not by_machine and agreed & self._in_libvirt.keys():
            why = f"Its name is that of {_either(agreed)}, but libvirt there calls itself {one.hostname}."
            return Match(None, suspects, why)
        return Match(min(agreed)) if agreed else None


def _either(hosts: Iterable[str]) -> str:
    first = sorted(hosts)[:4]
    return " or ".join(first[:3]) + " or another" * len(first[3:])


def match(lists: Sequence[HostList], known: Sequence[NovaHost]) -> dict[str, Match]:
    """By the inventory's names. A host that was removed counts only if no other fits."""
    live, removed = (_Index(one for one in known if one.live == wanted) for wanted in (True, False))

    def alone(one: HostList) -> Match:
        if not (given := (one.nova_host or "").strip().lower()):
            return live.match(one) or removed.match(one) or Match(None, why_not="Nova has no host of that name.")
        if given in live.hosts or given in removed.hosts:
            return Match(given)
        return Match(None, why_not=f"It is said to be {given}, and Nova has no such host.")

    matches = {one.name: alone(one) for one in lists}
    answers = Counter(matches[one.name].host for one in lists if not one.error)
    for one in lists:
        if (host := matches[one.name].host) and answers[host] > 1:
            matches[one.name] = Match(None, frozenset([host]), f"Another host of the inventory seems to be {host} too.")
    return matches
