"""Says which guests the hypervisors have, and which hosts did not answer. This is the third witness."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from .._base.host_names import short_name
from .._base.options import Options
from .._base.result import shortened, some_of
from .._db.deployment import Deployment
from . import lists
from .lists import Guest, HostList, ListedFolder
from .matching import NovaHost, match
from .options import HYPERVISORS, LISTS

WITHOUT_LIBVIRT = (
    "SELECT DISTINCT LOWER(host) FROM compute_nodes WHERE deleted = 0 "
    "AND LOWER(hypervisor_type) IN ('ironic', 'vmware vcenter server', 'hyperv', 'zvm')"
)
_WITH_GUEST = ("active", "stopped", "paused", "suspended", "rescued", "resized")
_MOST_NOTES = 20
_read: dict[Path, Hypervisors] = {}


class Sighting(NamedTuple):
    on: HostList
    host: str | None
    """The host's name in Nova, in lower case, or None if it is not known."""
    guest: Guest

    @property
    def where(self) -> str:
        return self.host or self.on.name

    def __str__(self) -> str:
        return f"{self.guest['state']} on {self.where}"


class Hypervisors:
    """The guest lists of all compute hosts. Without any lists, it knows no guests and holds no server back."""

    def __init__(
        self,
        taken: datetime = datetime.min,
        found: Sequence[HostList] = (),
        known: Sequence[NovaHost] = (),
        expected: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        """`expected` has each host's live servers. It is empty for a host whose guests libvirt cannot show."""
        self.taken = taken
        self.lists = found
        self.matches = match(found, known)
        self.checked = {host: one for one in found if not one.error and (host := self.matches[one.name].host)}
        """The lists of the hosts that answered and were matched, by the host's name in Nova."""
        self.guests: dict[str, list[Sighting]] = {}
        for one in found:
            for guest in one.guests:
                self.guests.setdefault(guest["uuid"], []).append(Sighting(one, self.matches[one.name].host, guest))
        # A list from the wrong libvirt, such as the one outside Nova's container, is empty and proves nothing.
        self._expected = expected or {}
        self.believed = {host for host in self.checked if self.believes(host)}
        """The hosts whose list shows what Nova knows to be there. Only such a list proves that a guest is gone."""
        self._silent: dict[str, str] = {}
        self._strangers: dict[str, str] = {}
        # Hosts that did not answer come last, so that the reason for a hold names one of them.
        for one in sorted(found, key=lambda one: bool(one.error)):
            host, suspects, _why = self.matches[one.name]
            self._silent.update(dict.fromkeys([host] if host else suspects, one.name))
            if one.error and not host:
                self._strangers[short_name(one.name)] = one.name
        # If a host did not answer and Nova does not know its name, it could be any Nova host that has no list.
        if nameless := next((name for name in self._strangers.values() if not self.matches[name].suspects), None):
            self._silent = {**{one.host: nameless for one in known if one.live}, **self._silent}

    @classmethod
    def of(cls, deployment: Deployment, options: Options) -> Hypervisors:
        return cls.read(deployment, options.path(LISTS.name))

    @classmethod
    def read(cls, deployment: Deployment, path: Path | None) -> Hypervisors:
        """Read the lists from the file. The result is cached, so that all steps of a survey share it."""
        if path and path not in _read:
            taken, found = lists.read(path)
            _read[path] = cls(taken, found, list(_known_hosts(deployment)), _expected(deployment, taken))
        return _read[path] if path else NONE

    def believes(self, host: str, but_for: str | None = None) -> bool:
        """Return whether the host's list shows what Nova expects there. `but_for` is a server that may have left it."""
        if not (listed := self.checked.get(host)):
            return False
        expected = self._expected.get(host)
        if expected is None or (len(expected) == 1 and but_for in expected):
            return True
        return any(guest["uuid"] in expected for guest in listed.guests)

    @property
    def second_look(self) -> bool:
        return bool(self.checked) and all(one.second_look for one in self.checked.values())

    def folders_on(self, host: str) -> Sequence[ListedFolder] | None:
        """Return None if they were not read. Only one of the hosts that share their storage lists its folders."""
        own = self.checked.get(host)
        sharing = (one for one in self.lists if own and (one is own or (own.storage and one.storage == own.storage)))
        return next((one.folders for one in sharing if one.folders is not None), None)

    def knows(self, uuid: str) -> bool:
        """Return whether any host has a guest or a folder of this server."""
        return uuid in self.guests or any(
            one["instance_uuid"] == uuid for host in self.lists for one in host.folders or ()
        )

    def sighting(self, uuid: str) -> str | None:
        """Return why nothing of this deleted server may be removed, or None if no host has its guest."""
        if not (seen := self.guests.get(uuid)):
            return None
        return (
            f"Its guest still exists: it is {' and '.join(map(str, seen))}. Nothing that the server left behind is "
            "removed until you remove the guest. The findings of step guests give the commands."
        )

    def silence(self, host: str | None) -> str | None:
        """Return why a guest may still be on this host, if the host should have been checked and was not."""
        if not (self.lists and host) or host.lower() in self.checked:
            return None
        if not (name := self._silent.get(host.lower()) or self._strangers.get(short_name(host))):
            return None
        what = name if self.matches[name].host else f"{name}, which may be {host},"
        return (
            f"Its hypervisor is not checked, so the guest may still run. Make {what} answer, then run again. If that "
            f"host was removed permanently, take it out of {HYPERVISORS.variable}."
        )

    @property
    def silent(self) -> set[str]:
        """The Nova hosts that should have been checked, but for which we have no list."""
        return self._silent.keys() - self.checked.keys()

    @property
    def any_silent(self) -> bool:
        return bool(self.silent or self._strangers)

    def elsewhere(self, uuid: str, host: str | None) -> list[Sighting]:
        """Return this server's guests that are certainly not on `host`."""
        own = (host or "").lower()

        def is_elsewhere(one: Sighting) -> bool:
            if one.host or not own:
                return one.host != own
            # This may be the server's own host under another name. Destroying that guest would stop the live server.
            home = self.checked.get(own)
            return bool(home and home.hostname != one.on.hostname and not self.matches[one.on.name].may_be(own))

        return list(filter(is_elsewhere, self.guests.get(uuid, ())))

    def not_checked(self) -> list[str]:
        """Return notes for the operator about the hosts and folders that could not be checked."""
        unread: dict[str, list[str]] = defaultdict(list)
        notes = []
        for one in self.lists:
            host, _suspects, why_not = self.matches[one.name]
            if one.error:
                notes.append(f"Hypervisor {one.name} is not checked, so the report may miss guests on it. {one.error}")
            elif one.folders_not_checked:
                unread[one.folders_not_checked].append(one.name)
            if not host:
                notes.append(
                    f"Hypervisor {one.name} cannot be matched to one of Nova's hosts, so it is not fully checked. "
                    f"{why_not}"
                )
        notes += (f"The instance folders of {some_of(names)} are not checked. {why}" for why, names in unread.items())
        return shortened(notes, _MOST_NOTES)


def _known_hosts(deployment: Deployment) -> Iterator[NovaHost]:
    live = "NOT COALESCE(deleted, 0)"
    for cell in deployment.readable:
        services = f"SELECT LOWER(host), {live} FROM services WHERE `binary` = 'nova-compute' AND host <> ''"
        nodes = (
            f"SELECT LOWER(host), {live}, LOWER(hypervisor_hostname), LOWER(uuid), LOWER(host_ip), "
            "LOWER(hypervisor_type) = 'qemu' FROM compute_nodes WHERE host <> '' AND LOWER(hypervisor_type) <> 'ironic'"
        )
        yield from (NovaHost(*row) for select in (services, nodes) for row in cell.db.rows(select))


def _expected(deployment: Deployment, taken: datetime) -> dict[str, set[str]]:
    expected: dict[str, set[str]] = defaultdict(set)
    where = f"deleted = 0 AND vm_state IN {_WITH_GUEST} AND power_state <> 0 AND host <> '' AND launched_at < %s"
    for cell in deployment.readable:
        for page in cell.db.sift("LOWER(host), LOWER(uuid)", "instances", where, [taken]):
            for _id, host, uuid in page:
                expected[host].add(uuid)
        expected.update({host: set() for (host,) in cell.db.rows(WITHOUT_LIBVIRT)})
    return expected


NONE = Hypervisors()
