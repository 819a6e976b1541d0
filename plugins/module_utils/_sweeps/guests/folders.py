"""Lists the instance folders of all hosts. A folder that several hosts share is listed once. It does no I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ..._hypervisors.lists import HostList
from ..._hypervisors.witness import Hypervisors


class Folder(NamedTuple):
    name: str
    server: str
    bytes: int
    inode: str
    changed: str
    seen_from: tuple[HostList, ...]
    """The hosts that see this folder, sorted by name."""

    @property
    def path(self) -> str:
        return f"{self.seen_from[0].instances_path.rstrip('/')}/{self.name}"


def each_once(hypervisors: Hypervisors) -> list[Folder]:
    """Return each folder once, except folders in which the guest of another server has a disk."""
    sharing: dict[str, list[HostList]] = defaultdict(list)
    for one in sorted(hypervisors.lists, key=lambda one: one.name):
        sharing[one.storage or one.name].append(one)
    borrowed = {
        part
        for uuid, seen in hypervisors.guests.items()
        for one in seen
        for disk in one.guest["disks"]
        if not (part := (disk["source"] or "").rpartition("/")[0].rpartition("/")[2]).startswith(uuid)
    }
    found: dict[tuple[str, str], Folder] = {}
    for hosts in map(tuple, sharing.values()):
        for listed in next((one.folders for one in hosts if one.folders), ()):
            # A host that was asked a moment later may report another id for the same storage.
            key = (listed["name"], listed["id"])
            if listed["name"] not in borrowed and key not in found:
                inode, _colon, changed = listed["id"].partition(":")
                found[key] = Folder(listed["name"], listed["instance_uuid"], listed["bytes"], inode, changed, hosts)
    return list(found.values())


def seeing_double(folders: Iterable[Folder]) -> set[str]:
    """Return the hosts that share storage with another, although the two gave different ids for it.

    A folder may have changed between the two answers, and some file systems number their inodes for each client.
    """
    alike = defaultdict(set)
    for folder in folders:
        for sign in (("inode", folder.inode), ("changed", folder.changed)):
            alike[folder.name, sign].add(folder.seen_from[0].name)
    return {host for hosts in alike.values() if len(hosts) > 1 for host in hosts}
