"""Users' ports that Nova would delete with their server, and ports that its network cache has lost."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import timedelta
from pathlib import Path

from .._base.result import shortened
from .._base.times import now
from .._base.values import chunks
from .._census import LIVE, Instance
from .._cloud.service import Json
from .._db import rows
from .._db.deployment import Cell
from . import ledger, network_cache, uncached_ports
from .history import busy_with, rows_of
from .network_cache import FLAG
from .port_origin import LISTED_FIELDS, Origin, PortHistory, port_date, server_of
from .sweep import ANY_AGE, Candidate, Context, Fix, Sweep, Verdict, report

_CACHES = "instance_info_caches"
_DAMAGED = report(
    "damaged_cache",
    "The server's network cache is not a list of ports.",
    "Set network_info to [] and deleted to 0 in its instance_info_caches row, then run again.",
    ANY_AGE,
)
_MARKED = report(
    "damaged_cache",
    "The server's network cache is marked deleted, so Nova cannot update it.",
    "Set deleted to 0 and deleted_at to NULL in its instance_info_caches row, then run again.",
    ANY_AGE,
)


class PortPreserve(Sweep):
    kind = "lost_preserve_flag"
    actions = ("preserve_port", "restore_port")
    settle_seconds = 3  # a refresh that read the cache before our write puts the old flags back

    def __init__(
        self, context: Context, ledger_path: Path | None, ports: Collection[str], undecided: str, skew: timedelta
    ) -> None:
        super().__init__(context)
        self._ledger_path = ledger_path
        self._recorded = ledger.read(ledger_path, self.deployment)
        self._named = ports
        self._preserve_undecided = undecided == "preserve"
        self._skew = skew

    def find(self) -> Iterator[Candidate]:
        # Starting from Neutron means that a cached port which another server now has is never flagged.
        ports_of = defaultdict(list)
        for port in self.cloud.neutron.ports(LISTED_FIELDS):
            if uuid := server_of(port):
                ports_of[uuid].append(port)
        seen: ledger.Preserved = {}
        unseen = set(self._named)
        for uuids in chunks(ports_of, 1000):
            instances = list(self.census.live(uuids).values())
            caches = rows_of(instances, _CACHES, "network_info, deleted")
            history = PortHistory.read(instances, self._skew)
            for instance in instances:
                cache, marked = next(iter(caches[instance.uuid]), (None, False))
                flags = {entry["id"]: entry.get(FLAG) for entry in network_cache.parse(cache) or ()}
                for port in ports_of[instance.uuid]:
                    unseen.discard(port["id"])
                    if flags.get(port["id"]) or port["id"] in self._named:
                        seen.setdefault(instance.uuid, set()).add(port["id"])
                    lost_flag = not flags.get(port["id"]) and self._evidence(instance, port, history)
                    if marked or port["id"] not in flags or lost_flag:
                        yield Candidate(instance.uuid, port["id"])
        self.warnings += shortened([f"ports: {port} does not belong to a live server." for port in sorted(unseen)], 10)
        if self._ledger_path and not self.context.check_mode:
            # A dead server stays while it has a port, so that the port cleanup knows not to delete that port.
            ledger.update(
                self._ledger_path,
                self.deployment,
                seen,
                lambda uuids: uuids - ports_of.keys() - self.census.alive(uuids),
            )

    def _evidence(self, instance: Instance, port: Json, history: PortHistory) -> str | None:
        """Why the port may be the user's, strongest first."""
        if port["id"] in self._named:
            return "ports: the operator named it."
        if port["id"] in self._recorded.get(instance.uuid, ()):
            return "ledger: it was seen preserved for this server."
        origin = history.origin(instance, port)
        source = {Origin.USER: "time", Origin.DOUBT: "undecided"}.get(origin)
        return f"{source}: it was {origin.value}." if source else None

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        port = self.cloud.neutron.port(candidate.resource)
        if instance.state != LIVE or not instance.row or not port or server_of(port) != instance.uuid:
            return None
        cell = instance.row.cell
        cache = next(iter(rows.read(cell.db, _CACHES, [instance.uuid])), None)
        entries = network_cache.parse(cache["network_info"] if cache else None)
        if entries is None or (cache and cache["deleted"]):
            return _DAMAGED if entries is None else _MARKED
        history = PortHistory.read([instance], self._skew)
        evidence = self._evidence(instance, port, history)
        cached = [entry for entry in entries if entry["id"] == port["id"]]
        busy = busy_with(instance, ("attach_interface", "detach_interface"))
        obstacle = f"The server is busy ({busy}). Run again when it has finished." if busy else None
        if cached:
            if not evidence or cached[0].get(FLAG):
                return None
            if evidence.startswith("undecided") and not self._preserve_undecided:
                obstacle = "If it is the user's, name it in ports, or set undecided to preserve."
            fix = self._write(cell, instance, cache, [{**e, FLAG: True} if e in cached else e for e in entries])
            return Verdict(self.kind, "preserve_port", evidence, fix, ANY_AGE, obstacle=obstacle, about_live=True)
        # Nova itself caches only finished ports, and not before the build ends.
        if busy == "building" or not port["device_owner"]:
            return None
        if unplugged := uncached_ports.unplugged(instance.row, instance.uuid, port):
            return None if busy else unplugged
        settings = network_cache.host_settings(self.deployment.config, uncached_ports.neighbours(instance.row))
        entry = network_cache.build_entry(self.cloud.neutron, port, settings, preserve=bool(evidence))
        return Verdict(
            "lost_cache_entry",
            "restore_port",
            evidence or "time: it was made during an action of its server, so it stays Nova's to delete.",
            self._write(cell, instance, cache, network_cache.with_entry(entries, entry, history.plug_order(instance))),
            since=port_date(port, "updated_at"),
            obstacle=obstacle,
            about_live=True,
            details={FLAG: bool(evidence)},
        )

    def _write(self, cell: Cell, instance: Instance, cache: rows.Record | None, entries: list[Json]) -> Fix:
        blank = {"created_at": str(now().replace(microsecond=0)), "instance_uuid": instance.uuid, "deleted": 0}
        return self.rows_fix(cell, _CACHES, cache, {**(cache or blank), "network_info": json.dumps(entries)})
