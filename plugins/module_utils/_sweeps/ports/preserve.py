"""Protects ports that users created and that Nova would delete with their server.

It also restores ports that are missing from a server's network info cache.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..._base.naming import named
from ..._base.options import Option, union
from ..._base.reasons import Code, Reason, needs_person
from ..._base.result import shortened
from ..._base.times import now, parse_age
from ..._base.values import chunks, parse_uuids
from ..._cloud.neutron import server_of
from ..._cloud.shapes import Port
from ..._db import rows
from ..._db.deployment import Cell
from ..._db.session import Record
from ..._engine.fix import Fix, row_fix
from ..._engine.nova_sweep import Context, ServerSweep
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import ANY_AGE, Action, Facts, Repair, Verdict, no_other_source, report, with_names
from ..._nova import network_cache
from ..._nova.census import LIVE, Instance
from ..._nova.history import busy_with, rows_of
from ..._nova.network_cache import FLAG, CacheEntry
from . import cache_entry, ledger, uncached
from .origin import CLOCK_SKEW, Origin, PortHistory, is_marked, port_date

PRESERVE = Action("preserve_port", destroys=False, undo_note=None)
RESTORE = Action("restore_port", destroys=False, undo_note=None)

_PORTS = Option(
    "ports",
    "list",
    elements="str",
    role="IDs of ports that you know were created by users, and not by Nova.",
    renamed="preserve_ports",
    check=parse_uuids,
    safer=union,
)
_UNDECIDED = Option(
    "undecided",
    "str",
    "report",
    role="What to do with a live server's port if it is not clear whether a user or Nova created the port.",
    choices=("report", "preserve"),
    safer=lambda one, other: "preserve" if "preserve" in (one, other) else one,
)
_IN_DOUBT = Reason(
    Code.UNDECIDED,
    "It is not clear whether a user or Nova created this port, so nothing is changed. Nova will delete the port "
    f"together with its server. If a user created the port, add it to {named('ports', _PORTS.key)}, or set "
    f"{named('undecided')} to preserve.",
)
_CACHES = "instance_info_caches"
_DAMAGED = report(
    "damaged_cache",
    "The server's network info cache is damaged: it is not a list of ports.",
    needs_person(
        "The server's ports cannot be checked or repaired while its network info cache is damaged. In the server's "
        "instance_info_caches row, set network_info to [] and deleted to 0. Then run again."
    ),
    ANY_AGE,
)
_MARKED = report(
    "damaged_cache",
    "The server's network info cache is marked as deleted, so Nova cannot update the cache.",
    needs_person(
        "The server's ports cannot be checked or repaired while its network info cache is marked as deleted. In the "
        "server's instance_info_caches row, set deleted to 0 and deleted_at to NULL. Then run again."
    ),
    ANY_AGE,
)


class _Evidence(NamedTuple):
    """The reason to believe that a user, and not Nova, created a port."""

    source: str
    why: str

    def __str__(self) -> str:
        return f"{self.source}: {self.why}."


class PortPreserve(ServerSweep):
    step = Step(
        "port_preserve",
        module="nova_port_preserve",
        title="Preserve the ports that users created",
        actions=(PRESERVE, RESTORE),
        kinds=("lost_preserve_flag", "lost_cache_entry", "damaged_cache", "unplugged_port"),
        cloud=True,
        lists=("ports",),
        options=(_PORTS, _UNDECIDED, ledger.LEDGER, CLOCK_SKEW),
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
        option = named("ports", _PORTS.key)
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

    def _evidence(self, instance: Instance, port: Port, history: PortHistory) -> _Evidence | None:
        """Return the strongest evidence that a user created the port, or None if there is no such evidence."""
        if port["id"] in self._named:
            return _Evidence("ports", "you listed this port as one that a user created")
        if port["id"] in self._recorded.get(instance.uuid, ()):
            return _Evidence("ledger", "an earlier run recorded that this port is to be preserved for this server")
        origin = history.origin(instance, port)
        if origin is Origin.DOUBT and is_marked(port):
            return _Evidence("marks", "the port has a name, a description or a tag, and Nova sets none of these")
        source = {Origin.USER: "time", Origin.DOUBT: "undecided"}.get(origin)
        return _Evidence(source, f"the port was {origin.value}") if source else None

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        port = self.cloud.neutron.port(candidate.resource)
        return with_names(self._verdict(instance, port), port=port["name"]) if port else None

    def _verdict(self, instance: Instance, port: Port) -> Verdict | None:
        if instance.state != LIVE or not instance.row or server_of(port) != instance.uuid:
            return None
        cell = instance.row.cell
        cache = next(iter(rows.read(cell.db, _CACHES, [instance.uuid])), None)
        entries = network_cache.parse(cache["network_info"] if cache else None)
        if entries is None or (cache and cache["deleted"]):
            return _DAMAGED._replace(facts=_DAMAGED.facts._replace(urgent=True)) if entries is None else _MARKED
        history = PortHistory.read([instance], self._skew)
        evidence = self._evidence(instance, port, history)
        cached = [entry for entry in entries if entry["id"] == port["id"]]
        busy = busy_with(instance, ("attach_interface", "detach_interface"))
        obstacle = (
            Reason(
                Code.BUSY,
                f"The server is busy ({busy}), so its network info cache is not repaired yet. Run again when the "
                "server has finished.",
            )
            if busy
            else None
        )
        if cached:
            if not evidence or cached[0].get(FLAG):
                return None
            if evidence.source == "undecided" and self.options["undecided"] != "preserve":
                obstacle = _IN_DOUBT
            fix = self._write(cell, instance, cache, [{**e, FLAG: True} if e in cached else e for e in entries])
            facts = Facts("lost_preserve_flag", str(evidence), ANY_AGE)
            return Repair(facts, PRESERVE, fix, no_other_source, obstacle, counted=True)
        # Nova itself caches a port only when the port is complete and the server's build has ended.
        if busy == "building" or not port["device_owner"]:
            return None
        if unplugged := uncached.unplugged(self.cloud.neutron, instance.row, instance.uuid, port):
            return None if busy else unplugged
        neighbours, version = uncached.neighbours(instance.row), uncached.service_version(instance.row)
        settings = cache_entry.host_settings(self.deployment.config, neighbours, version)
        entry = cache_entry.build_entry(self.cloud.neutron, port, settings, preserve=bool(evidence))
        why = evidence or _Evidence(
            "time",
            "the port was created during an action of its server, so Nova will still delete the port with the server",
        )
        urgent = not busy and instance.row.vm_state != "shelved_offloaded"  # an unshelve builds a new cache
        text = f"{why} A hard reboot or a move would start the guest without this network card." if urgent else str(why)
        facts = Facts(
            "lost_cache_entry", text, port_date(port, "updated_at"), None, {FLAG: bool(evidence)}, urgent=urgent
        )
        fix = self._write(cell, instance, cache, cache_entry.with_entry(entries, entry, history.plug_order(instance)))
        return Repair(facts, RESTORE, fix, no_other_source, obstacle, counted=True)

    def _write(self, cell: Cell, instance: Instance, cache: Record | None, entries: list[CacheEntry]) -> Fix:
        blank = {"created_at": str(now().replace(microsecond=0)), "instance_uuid": instance.uuid, "deleted": 0}
        return row_fix(self.deployment, cell, _CACHES, cache, {**(cache or blank), "network_info": json.dumps(entries)})
