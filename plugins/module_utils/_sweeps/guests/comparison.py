"""Compares the hypervisors' guests and instance folders with Nova's servers. It does no I/O."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from ..._base.result import Values
from ..._engine.target import Candidate
from ..._engine.verdict import ANY_AGE, Facts, Report
from ..._hypervisors.witness import Hypervisors, Sighting
from ..._nova.activity import Activity, mid_resize
from ..._nova.instance import LIVE, UNKNOWN, CellRow, Instance
from ..._nova.migrations import ENDED_MIGRATIONS
from . import advice, folders
from .folders import Folder


class LiveHost(NamedTuple):
    """Where Nova says that a live server is."""

    host: str
    needs_guest: bool


class GuestMove(NamedTuple):
    status: str | None
    type: str | None
    source: str | None
    changed: datetime | None


class Comparison:
    """A candidate's resource is `HOST` for a guest, or `HOST/FOLDER` for an instance folder."""

    def __init__(self, hypervisors: Hypervisors, live: Mapping[str, LiveHost]) -> None:
        self._hypervisors = hypervisors
        self._all_folders = found = folders.each_once(hypervisors)
        self._own_folders = {(one.server, one.seen_from[0].name) for one in found if one.name == one.server}
        self._at_home = {one.server for one in found if one.name in live and live[one.name].host in self._hosts(one)}
        self._sharing = folders.seeing_double(found)
        self._folders = dict(self._odd_folders(live))
        self.candidates = [*self._odd_guests(live), *self._folders]

    def _odd_guests(self, live: Mapping[str, LiveHost]) -> Iterator[Candidate]:
        hypervisors = self._hypervisors
        for uuid, seen in hypervisors.guests.items():
            odd = hypervisors.elsewhere(uuid, live[uuid].host) if uuid in live else seen
            yield from (Candidate(uuid, one.where) for one in odd)
        for uuid, (host, needs_guest) in live.items():
            if needs_guest and host in hypervisors.checked and not self._may_serve(uuid, host):
                yield Candidate(uuid, host)

    def _may_serve(self, uuid: str, host: str) -> bool:
        """Return whether the server has a guest on its own host, or a running guest on another host.

        A guest that runs on another host is reported in a separate finding.
        """
        return any(one.host == host or one.guest["active"] for one in self._hypervisors.guests.get(uuid, ()))

    def _odd_folders(self, live: Mapping[str, LiveHost]) -> Iterator[tuple[Candidate, Folder]]:
        for folder in self._all_folders:
            if (
                folder.server not in live
                or folder.name.endswith("_del")
                or self._left_behind(folder, live[folder.server].host)
            ):
                yield Candidate(folder.server, f"{self._host_of(folder)}/{folder.name}"), folder

    def _left_behind(self, folder: Folder, host: str) -> bool:
        """Return whether this is a live server's folder on a host that the server has left.

        The hosts may share their storage. So the server's own host must have shown another folder for it.
        """
        hypervisors, there = self._hypervisors, self._hosts(folder)
        in_use = any(one.host in there for one in hypervisors.guests.get(folder.server, ()))
        if folder.name != folder.server or in_use or not there <= hypervisors.checked.keys():
            return False
        apart = host not in there and folder.seen_from[0].name not in self._sharing
        return not host or (apart and folder.server in self._at_home)

    def _hosts(self, folder: Folder) -> set[str | None]:
        return {self._hypervisors.matches[one.name].host for one in folder.seen_from}

    def _host_of(self, folder: Folder) -> str:
        return self._hypervisors.matches[folder.seen_from[0].name].host or folder.seen_from[0].name

    def judge(self, candidate: Candidate, instance: Instance, moves: Sequence[GuestMove] = ()) -> Report | None:
        changed = _last_change(instance, moves)
        # The guest lists were read before the database rows. If the server has changed since then, or is changing now,
        # a difference between the two proves nothing.
        if (changed and changed >= self._hypervisors.taken) or (instance.alive and _at_work(instance, moves)):
            return None
        if folder := self._folders.get(candidate):
            return self._of_folder(instance, folder, changed)
        everywhere = self._hypervisors.guests.get(instance.uuid, [])
        seen = next((one for one in everywhere if one.where == candidate.resource), None)
        if instance.alive and instance.row:
            return self._misplaced(instance.row, seen, changed, moves) if seen else self._missing(instance, changed)
        return self._forgotten(instance, seen) if seen else None

    def _forgotten(self, instance: Instance, seen: Sighting) -> Report | None:
        # If the host is not known to belong to this Nova, the server may belong to another Nova.
        if instance.state == UNKNOWN and not (instance.mapping or (seen.guest["made_by_nova"] and seen.host)):
            return None
        evidence = f"{_fate(instance)}, but its guest is {seen}."
        facts = Facts("forgotten_guest", evidence, ANY_AGE, details=_details(seen), hosts=[seen.where])
        return Report(facts, advice.forgotten(instance, seen), about_live=False)

    def _misplaced(
        self, row: CellRow, seen: Sighting, changed: datetime | None, moves: Sequence[GuestMove]
    ) -> Report | None:
        hypervisors, uuid = self._hypervisors, seen.guest["uuid"]
        if seen not in hypervisors.elsewhere(uuid, row.host):
            return None
        running = [one for one in hypervisors.guests[uuid] if one.guest["active"]]
        evidence = (
            f"Nova says that the server is on {row.host or 'no host'}. But the server has a guest that is {seen}."
        )
        facts = Facts("misplaced_guest", evidence, ANY_AGE, None, _details(seen), hosts=[seen.where], urgent=True)
        if not seen.guest["active"]:
            if any((move.status, move.type, move.source) == ("done", "evacuation", seen.host) for move in moves):
                return None  # that host removes the old guest when its nova-compute next starts
            return Report(
                facts._replace(since=changed, urgent=False),
                advice.spare_copy(seen),
                about_live=True,
            )
        if len(running) == 1:
            reason = advice.running_elsewhere(
                row.host, seen, home_checked=(row.host or "").lower() in hypervisors.checked
            )
            return Report(facts, reason, about_live=True)
        evidence = (
            f"The server has {len(running)} guests at once: {', '.join(map(str, running))}. Nova says that the server "
            "is on "
        )
        facts = facts._replace(kind="duplicate_guest", evidence=f"{evidence}{row.host or 'no host'}.")
        return Report(facts, advice.running_twice(seen), about_live=True)

    def _missing(self, instance: Instance, changed: datetime | None) -> Report | None:
        host = (instance.row and instance.row.vm_state == "active" and instance.row.host) or ""
        if host.lower() not in self._hypervisors.checked or self._may_serve(instance.uuid, host.lower()):
            return None
        facts = Facts("missing_guest", f"Nova says that the server is active, but {host} has no guest for it.", changed)
        return Report(facts, advice.missing(instance.uuid), about_live=True)

    def _of_folder(self, instance: Instance, folder: Folder, changed: datetime | None) -> Report | None:
        first = folder.seen_from[0]
        row = instance.row
        if instance.alive and not folder.name.endswith("_del"):
            hostless = row and not row.host and row.vm_state != "shelved_offloaded"
            if not row or hostless or not self._left_behind(folder, (row.host or "").lower()):
                return None
        if instance.state == UNKNOWN and not (instance.mapping or self._is_on_our_hosts(folder)):
            return None
        shared = f", which {len(folder.seen_from):,} hosts share," if folder.seen_from[1:] else ""
        evidence = (
            f"{'The server is alive' if instance.alive else _fate(instance)}, but the folder {folder.path} on "
            f"{self._host_of(folder)}{shared} still exists. The folder uses {folder.bytes / 2**20:,.1f} MiB."
        )
        details = {"path": folder.path, "bytes": folder.bytes, "shared_by": len(folder.seen_from)}
        kind, since = ("stale_folder", changed) if instance.alive else ("forgotten_folder", ANY_AGE)
        own = (instance.uuid, first.name) in self._own_folders
        reason = advice.folder(instance, first.name, folder.path, has_own_folder=own)
        return Report(
            Facts(kind, evidence, since, None, details, hosts=[self._host_of(folder)]),
            reason,
            instance.alive,
        )

    def _is_on_our_hosts(self, folder: Folder) -> bool:
        """Return whether the folder is on one of this Nova's hosts, and no foreign guest has its UUID.

        A guest is foreign if Nova did not create it, or if it is on a host that is not this Nova's.
        """
        hypervisors = self._hypervisors
        foreign = any(not (one.guest["made_by_nova"] and one.host) for one in hypervisors.guests.get(folder.server, ()))
        return not foreign and any(hypervisors.matches[one.name].host for one in folder.seen_from)


def _last_change(instance: Instance, moves: Sequence[GuestMove]) -> datetime | None:
    if not (instance.alive and instance.row):
        return instance.dead_since
    return max(filter(None, (instance.row.updated_at, *(move.changed for move in moves))), default=None)


def _at_work(instance: Instance, moves: Sequence[GuestMove]) -> bool:
    activity = Activity.of(instance, [move.changed for move in moves if move.status not in ENDED_MIGRATIONS])
    return instance.state != LIVE or mid_resize(instance) or bool(activity.busy_with)


def _fate(instance: Instance) -> str:
    return "Nova has no record of the server" if instance.state == UNKNOWN else f"The server is {instance.state}"


def _details(seen: Sighting) -> Values:
    guest = seen.guest
    return {
        "hypervisor": seen.on.name,
        "guest_name": guest["name"],
        "state": guest["state"],
        "memory_mb": guest["memory_mb"],
        "disks": guest["disks"],
    }
