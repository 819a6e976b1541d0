"""Reports guests and instance folders that do not match Nova's records. This step never changes them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from datetime import datetime

from ..._base.reasons import needs_person
from ..._base.result import Values
from ..._base.times import now
from ..._engine.nova_sweep import ServerSweep
from ..._engine.subject import HOST, SERVER
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import ANY_AGE, REPORT, Facts, Report
from ..._hypervisors.witness import WITHOUT_LIBVIRT, Sighting
from ..._nova.census import LIVE, UNKNOWN, CellRow, Instance
from ..._nova.history import ABANDONED_AFTER, ENDED_MIGRATIONS, STUCK_AFTER, mid_resize, rows_of
from . import advice as guest_advice
from . import folders as instance_folders
from .folders import Folder


class Guests(ServerSweep):
    """A candidate's resource is `HOST` for a guest, or `HOST/FOLDER` for an instance folder."""

    step = Step(
        "guests",
        module=None,
        title="Compare the guests and instance folders on O(nova_cleanup_hypervisors) with Nova's servers",
        actions=(REPORT,),
        kinds=(
            "forgotten_guest",
            "duplicate_guest",
            "forgotten_folder",
            "misplaced_guest",
            "missing_guest",
            "stale_folder",
        ),
        cloud=False,
    )

    def find(self) -> Iterator[Candidate]:
        if self.reach and self.reach.subject.type not in (SERVER, HOST):
            return
        if notes := self.census.hypervisors.not_checked():
            self.results["not_checked"] = notes[0]
        live = self._live_servers()
        candidates = (*self._odd_guests(live), *self._odd_folders(live))
        yield from (candidate for candidate in candidates if self.services.covers((), candidate))

    def _live_servers(self) -> dict[str, tuple[str, bool]]:
        """Return each live server's host, and whether that host must have a guest for the server."""
        live, columns = {}, "LOWER(uuid), LOWER(COALESCE(host, '')), vm_state"
        for cell in self.deployment.cells:
            no_guests = {row[0] for row in cell.db.rows(WITHOUT_LIBVIRT)}
            rows = (row[1:] for page in cell.db.sift(columns, "instances", "NOT COALESCE(deleted, 0)") for row in page)
            if self.reach and self.reach.subject.type == SERVER:
                one = f"SELECT {columns} FROM instances WHERE NOT COALESCE(deleted, 0) AND uuid = %s"
                rows = (row for row in cell.db.rows(one, [self.reach.subject.id]))
            live.update({uuid: (host, state == "active" and host not in no_guests) for uuid, host, state in rows})
        return live

    def _odd_guests(self, live: dict[str, tuple[str, bool]]) -> Iterator[Candidate]:
        hypervisors = self.census.hypervisors
        for uuid, seen in hypervisors.guests.items():
            odd = hypervisors.elsewhere(uuid, live[uuid][0]) if uuid in live else seen
            yield from (Candidate(uuid, one.where) for one in odd)
        for uuid, (host, needs_guest) in live.items():
            if needs_guest and host in hypervisors.checked and not self._may_serve(uuid, host):
                yield Candidate(uuid, host)

    def _may_serve(self, uuid: str, host: str) -> bool:
        """Return whether the server has a guest on its own host, or a running guest on another host.

        A guest that runs on another host is reported in a separate finding.
        """
        return any(one.host == host or one.guest["active"] for one in self.census.hypervisors.guests.get(uuid, ()))

    def _odd_folders(self, live: dict[str, tuple[str, bool]]) -> Iterator[Candidate]:
        folders = instance_folders.each_once(self.census.hypervisors)
        self._own_folders = {(one.server, one.seen_from[0].name) for one in folders if one.name == one.server}
        self._folders: dict[Candidate, Folder] = {}
        self._at_home = {one.server for one in folders if one.name in live and live[one.name][0] in self._hosts(one)}
        self._sharing = instance_folders.seeing_double(folders)
        for folder in folders:
            if (
                folder.server not in live
                or folder.name.endswith("_del")
                or self._left_behind(folder, live[folder.server][0])
            ):
                self._folders[Candidate(folder.server, f"{self._host_of(folder)}/{folder.name}")] = folder
        return iter(self._folders)

    def _left_behind(self, folder: Folder, host: str) -> bool:
        """Return whether this is a live server's folder on a host that the server has left.

        The hosts may share their storage. So the server's own host must have shown another folder for it.
        """
        hypervisors, there = self.census.hypervisors, self._hosts(folder)
        in_use = any(one.host in there for one in hypervisors.guests.get(folder.server, ()))
        if folder.name != folder.server or in_use or not there <= hypervisors.checked.keys():
            return False
        apart = host not in there and folder.seen_from[0].name not in self._sharing
        return not host or (apart and folder.server in self._at_home)

    def _hosts(self, folder: Folder) -> set[str | None]:
        return {self.census.hypervisors.matches[one.name].host for one in folder.seen_from}

    def _host_of(self, folder: Folder) -> str:
        return self.census.hypervisors.matches[folder.seen_from[0].name].host or folder.seen_from[0].name

    def study(self, suspects: Collection[tuple[Candidate, Instance]]) -> None:
        columns = "status, migration_type, LOWER(source_compute), COALESCE(updated_at, created_at)"
        self._moves = rows_of((one for _candidate, one in suspects if one.state == LIVE), "migrations", columns)

    def judge(self, candidate: Candidate, instance: Instance) -> Report | None:
        changed = self._last_change(instance)
        # The guest lists were read before the database rows. If the server has changed since then, or is changing now,
        # a difference between the two proves nothing.
        if (changed and changed >= self.census.hypervisors.taken) or (instance.alive and self._at_work(instance)):
            return None
        if folder := self._folders.get(candidate):
            return self._of_folder(instance, folder, changed)
        everywhere = self.census.hypervisors.guests.get(instance.uuid, [])
        seen = next((one for one in everywhere if one.where == candidate.resource), None)
        if instance.alive and instance.row:
            return self._misplaced(instance.row, seen, changed) if seen else self._missing(instance, changed)
        return self._forgotten(instance, seen) if seen else None

    def _last_change(self, instance: Instance) -> datetime | None:
        if not (instance.alive and instance.row):
            return instance.dead_since
        dates = (instance.row.updated_at, *(move[-1] for move in self._moves[instance.uuid]))
        return max(filter(None, dates), default=None)

    def _at_work(self, instance: Instance) -> bool:
        row = instance.row
        if instance.state != LIVE or not row or mid_resize(instance):
            return True
        if (row.task_state or row.vm_state == "building") and not (
            row.updated_at and now() - row.updated_at > STUCK_AFTER
        ):
            return True
        dates = (changed for status, *_rest, changed in self._moves[instance.uuid] if status not in ENDED_MIGRATIONS)
        return any(changed and now() - changed < ABANDONED_AFTER for changed in dates)

    def _forgotten(self, instance: Instance, seen: Sighting) -> Report | None:
        # If the host is not known to belong to this Nova, the server may belong to another Nova.
        if instance.state == UNKNOWN and not (instance.mapping or (seen.guest["made_by_nova"] and seen.host)):
            return None
        evidence = f"{_fate(instance)}, but its guest is {seen}."
        facts = Facts("forgotten_guest", evidence, ANY_AGE, details=_details(seen), hosts=[seen.where])
        return Report(facts, needs_person(guest_advice.forgotten(instance, seen)), about_live=False)

    def _misplaced(self, row: CellRow, seen: Sighting, changed: datetime | None) -> Report | None:
        hypervisors, uuid = self.census.hypervisors, seen.guest["uuid"]
        if seen not in hypervisors.elsewhere(uuid, row.host):
            return None
        running = [one for one in hypervisors.guests[uuid] if one.guest["active"]]
        evidence = (
            f"Nova says that the server is on {row.host or 'no host'}. But the server has a guest that is {seen}."
        )
        facts = Facts("misplaced_guest", evidence, ANY_AGE, None, _details(seen), hosts=[seen.where], urgent=True)
        if not seen.guest["active"]:
            if any(move[:3] == ("done", "evacuation", seen.host) for move in self._moves[uuid]):
                return None  # that host removes the old guest when its nova-compute next starts
            return Report(
                facts._replace(since=changed, urgent=False),
                needs_person(guest_advice.spare_copy(seen)),
                about_live=True,
            )
        if len(running) == 1:
            advice = guest_advice.running_elsewhere(
                row.host, seen, home_checked=(row.host or "").lower() in hypervisors.checked
            )
            return Report(facts, needs_person(advice), about_live=True)
        evidence = (
            f"The server has {len(running)} guests at once: {', '.join(map(str, running))}. Nova says that the server "
            "is on "
        )
        facts = facts._replace(kind="duplicate_guest", evidence=f"{evidence}{row.host or 'no host'}.")
        return Report(facts, needs_person(guest_advice.running_twice(seen)), about_live=True)

    def _missing(self, instance: Instance, changed: datetime | None) -> Report | None:
        host = (instance.row and instance.row.vm_state == "active" and instance.row.host) or ""
        if host.lower() not in self.census.hypervisors.checked or self._may_serve(instance.uuid, host.lower()):
            return None
        facts = Facts("missing_guest", f"Nova says that the server is active, but {host} has no guest for it.", changed)
        return Report(facts, needs_person(guest_advice.missing(instance.uuid)), about_live=True)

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
        advice = guest_advice.folder(instance, first.name, folder.path, has_own_folder=own)
        return Report(
            Facts(kind, evidence, since, None, details, hosts=[self._host_of(folder)]),
            needs_person(advice),
            instance.alive,
        )

    def _is_on_our_hosts(self, folder: Folder) -> bool:
        """Return whether the folder is on one of this Nova's hosts, and no foreign guest has its UUID.

        A guest is foreign if Nova did not create it, or if it is on a host that is not this Nova's.
        """
        hypervisors = self.census.hypervisors
        foreign = any(not (one.guest["made_by_nova"] and one.host) for one in hypervisors.guests.get(folder.server, ()))
        return not foreign and any(hypervisors.matches[one.name].host for one in folder.seen_from)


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
