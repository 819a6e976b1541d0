"""Ports that Neutron still holds for a dead server."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

from .._census import UNKNOWN, Instance
from .._cloud.service import Json
from . import ledger, network_cache
from .history import rows_of
from .port_origin import LISTED_FIELDS, Origin, PortHistory, port_date, server_of
from .sweep import Candidate, Context, Sweep, Verdict, remote_fix


class PortCleanup(Sweep):
    kind = "leaked_port"
    actions = ("unbind_port", "delete_port")
    needs_history = True

    def __init__(self, context: Context, delete_ports: bool, ledger_path: Path | None, skew: timedelta) -> None:
        super().__init__(context)
        self._delete = delete_ports
        self._preserved = ledger.read(ledger_path if delete_ports else None, self.deployment)
        self._history = PortHistory({}, {}, skew)

    def find(self) -> Iterator[Candidate]:
        ports = self.cloud.neutron.ports(LISTED_FIELDS)
        return self.not_alive(Candidate(uuid, port["id"]) for port in ports if (uuid := server_of(port)))

    def study(self, suspects: Collection[tuple[Candidate, Instance]]) -> None:
        instances = [instance for _candidate, instance in suspects if self._delete]
        self._history = PortHistory.read(instances, self._history.skew)
        for uuid, caches in rows_of(instances, "instance_info_caches", "network_info").items():
            entries = (entry for (cache,) in caches for entry in network_cache.parse(cache) or ())
            self._preserved.setdefault(uuid, set()).update(e["id"] for e in entries if e.get(network_cache.FLAG))

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        neutron = self.cloud.neutron
        port = neutron.port(candidate.resource)
        if not port or server_of(port) != instance.uuid or (instance.state == UNKNOWN and not port["device_owner"]):
            return None  # anyone may put a UUID into a port with no owner
        evidence = f"The port belongs to a server whose state is {instance.state}."
        kept = self._why_kept(instance, port) if self._delete else None
        delete = self._delete and not kept
        if self._delete:
            evidence += f" It is not deleted: {kept}." if kept else f" It was {Origin.NOVA.value}."
        return Verdict(
            self.kind,
            "delete_port" if delete else "unbind_port",
            evidence,
            remote_fix({"port": port}, partial(neutron.delete_port if delete else neutron.unbind, port)),
            since=port_date(port, "updated_at"),
            project_id=port["project_id"],
            needed_by_guest=bool(port.get("binding:host_id")),
            details={"port_name": port["name"], "addresses": [ip["ip_address"] for ip in port["fixed_ips"]]},
        )

    def _why_kept(self, instance: Instance, port: Json) -> str | None:
        """A false flag is no evidence, since it may have been lost. A true one is."""
        if port.get("trunk_details"):
            return "it is a trunk's parent"
        if port["id"] in self._preserved.get(instance.uuid, ()):
            return "it was marked to be preserved"
        if self._history.origin(instance, port) is not Origin.NOVA:
            return "there is no proof, beyond clock_skew, that Nova made it"
        return None
