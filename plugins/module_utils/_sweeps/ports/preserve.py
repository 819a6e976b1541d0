"""Protects ports that users created and that Nova would delete with their server.

It also restores ports that are missing from a server's network info cache.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator

from ..._base.naming import named
from ..._base.options import Option
from ..._base.result import shortened
from ..._base.times import now, parse_age
from ..._base.values import chunks
from ..._cloud.ports import server_of
from ..._cloud.shapes import Port
from ..._db import rows
from ..._db.deployment import Cell
from ..._db.rows import RowChange
from ..._db.session import Record
from ..._engine.fix import Fix, row_fix
from ..._engine.nova_sweep import Context, ServerSweep
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import Decision, Repair, Verdict, no_other_source, with_names
from ..._nova import network_cache
from ..._nova.history import activity_of, rows_of
from ..._nova.instance import LIVE, Instance
from ..._nova.network_cache import FLAG, CacheEntry
from . import cache_entry, flags, ledger, reading
from .flags import PORTS, PRESERVE, RESTORE, Evidence, LivePort
from .origin import CLOCK_SKEW, PortHistory
from .reading import CACHES

_UNDECIDED = Option(
    "undecided",
    "str",
    "report",
    role="What to do with a live server's port if it is not clear whether a user or Nova created the port.",
    choices=("report", "preserve"),
    safer=lambda one, other: "preserve" if "preserve" in (one, other) else one,
)


class PortPreserve(ServerSweep):
    step = Step(
        "port_preserve",
        module="nova_port_preserve",
        title="Preserve the ports that users created",
        actions=(PRESERVE, RESTORE),
        kinds=("lost_preserve_flag", "lost_cache_entry", "damaged_cache", "unplugged_port"),
        cloud=True,
        lists=("ports",),
        options=(PORTS, _UNDECIDED, ledger.LEDGER, CLOCK_SKEW),
    )
    settle_seconds = 3  # if Nova read the cache before our write, its refresh writes the old flags back

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._ledger_path = self.options.path("ledger")
        self._recorded = ledger.read(self._ledger_path, self.deployment)
        self._named = self.options.uuids("ports") or frozenset()
        self._skew = parse_age(self.options["clock_skew"], "clock_skew")

    def find(self) -> Iterator[Candidate]:
        # Start from Neutron's list, so that the flag is never set on a cached port that now belongs to another server.
        ports_of = defaultdict(list)
        for port in self.services.ports():
            if uuid := server_of(port):
                ports_of[uuid].append(port)
        seen: ledger.Preserved = {}
        unseen = set(() if self.reach else self._named)
        for uuids in chunks(ports_of, 1000):
            instances = list(self.census.live(uuids).values())
            caches = rows_of(instances, CACHES, "network_info, deleted")
            history = reading.port_history(instances, self._skew)
            for instance in instances:
                cache, marked = next(iter(caches[instance.uuid]), (None, False))
                cached = {entry["id"]: entry.get(FLAG) for entry in network_cache.parse(cache) or ()}
                for port in ports_of[instance.uuid]:
                    unseen.discard(port["id"])
                    if cached.get(port["id"]) or port["id"] in self._named:
                        seen.setdefault(instance.uuid, set()).add(port["id"])
                    lost_flag = not cached.get(port["id"]) and self._evidence(instance, port, history)
                    if marked or port["id"] not in cached or lost_flag:
                        yield Candidate(instance.uuid, port["id"])
        option = named("ports", PORTS.key)
        self.warnings += shortened(
            [
                f"{option}: {one} does not belong to a live server, so it is ignored. Check the port's ID."
                for one in sorted(unseen)
            ],
            10,
        )
        if self._ledger_path and not self.options.check_mode:
            # Keep a deleted server in the ledger while it has a port, so that the port cleanup does not delete that
            # port.
            ledger.update(
                self._ledger_path,
                self.deployment,
                seen,
                lambda uuids: set() if self.reach else uuids - ports_of.keys() - self.census.alive(uuids),
            )

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        port = self.cloud.neutron.port(candidate.resource)
        return with_names(self._verdict(instance, port), port=port["name"]) if port else None

    def _evidence(self, instance: Instance, port: Port, history: PortHistory) -> Evidence | None:
        in_ledger = port["id"] in self._recorded.get(instance.uuid, ())
        return flags.evidence(
            port, history.origin(instance, port), listed=port["id"] in self._named, in_ledger=in_ledger
        )

    def _verdict(self, instance: Instance, port: Port) -> Verdict | None:
        if instance.state != LIVE or not (row := instance.row) or server_of(port) != instance.uuid:
            return None
        cache = next(iter(rows.read(row.cell.db, CACHES, [instance.uuid])), None)
        history = reading.port_history([instance], self._skew)
        plugged = "SELECT 1 FROM virtual_interfaces WHERE instance_uuid = %s AND uuid = %s AND deleted = 0"
        live = LivePort(
            row,
            instance.uuid,
            port,
            self.cloud.neutron.curl,
            network_cache.parse(cache["network_info"] if cache else None),
            bool(cache and cache["deleted"]),
            self._evidence(instance, port, history),
            activity_of(instance, ("attach_interface", "detach_interface")).busy_with,
            bool(row.cell.db.rows(plugged, [instance.uuid, port["id"]])),
        )
        found = flags.decide(live, preserve_undecided=self.options["undecided"] == "preserve")
        if not isinstance(found, Decision):
            return found
        if found.action is PRESERVE:
            entries = [{**one, FLAG: True} if one["id"] == port["id"] else one for one in live.entries or ()]
        else:
            settings = cache_entry.host_settings(
                self.deployment.config, reading.neighbours(row), reading.service_version(row)
            )
            entry = cache_entry.build_entry(
                port, reading.port_network(self.cloud.neutron, port), settings, preserve=bool(live.evidence)
            )
            entries = cache_entry.with_entry(live.entries or [], entry, history.plug_order(instance))
        fix = self._write(row.cell, instance, cache, entries)
        return Repair(found.facts, found.action, fix, no_other_source, found.obstacle, counted=True)

    def _write(self, cell: Cell, instance: Instance, cache: Record | None, entries: list[CacheEntry]) -> Fix:
        blank = {"created_at": str(now().replace(microsecond=0)), "instance_uuid": instance.uuid, "deleted": 0}
        change = RowChange(cell.uuid, CACHES, cache, {**(cache or blank), "network_info": json.dumps(entries)})
        return row_fix(self.deployment, instance.uuid, change)
