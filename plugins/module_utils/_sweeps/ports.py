"""Ports that Neutron still holds for a dead server."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

from .._census import UNKNOWN, Instance
from .._cloud.service import CloudError, Json
from . import ledger, network_cache
from .history import rows_of
from .named_hosts import down_host, foreign_host
from .port_origin import LISTED_FIELDS, Origin, PortHistory, port_date, server_of
from .sweep import REPORT, Candidate, Context, ForbiddenError, PartlyFixedError, Sweep, Verdict, remote_fix

_WITH_TOKEN = "As a user with the service role, set TOKEN=$(openstack token issue -f value -c id) and run"


class PortCleanup(Sweep):
    kind = "leaked_port"
    actions = ("unbind_port", "delete_port")
    needs_history = True

    def __init__(self, context: Context, delete_ports: bool, ledger_path: Path | None, skew: timedelta) -> None:
        super().__init__(context)
        self._delete = delete_ports
        self._preserved = ledger.read(ledger_path if delete_ports else None, self.deployment)
        self._history = PortHistory({}, {}, {}, skew)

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
        spare = neutron.inactive_bindings(port)
        hosts = [host for host in (port.get("binding:host_id"), *spare) if host]
        verdict = Verdict(
            self.kind,
            REPORT,
            f"The port belongs to a server whose state is {instance.state}.",
            since=port_date(port, "updated_at"),
            project_id=port["project_id"],
            needed_by_guest=bool(hosts) or "binding:vif_type" not in port,
            details={"port_name": port["name"], "addresses": [ip["ip_address"] for ip in port["fixed_ips"]]},
        )
        if foreign := foreign_host(self.context, instance, hosts):
            command = f"openstack port unset --device --device-owner --host {port['id']}"
            return verdict._replace(obstacle=f"{foreign} If you know that it is gone, run: {command}")
        kept = self._why_kept(instance, port) if self._delete else None
        verdict = verdict._replace(obstacle=down_host(self.context, instance, hosts))
        if self._delete and not kept:  # its bindings go with it
            fix = remote_fix({"port": port}, partial(neutron.delete_port, port))
            evidence = f"{verdict.evidence} It was {Origin.NOVA.value}."
            return verdict._replace(action="delete_port", evidence=evidence, fix=fix)
        if "binding:vif_type" not in port:
            return verdict._replace(obstacle=self._rebind_advice(instance, port, spare))
        evidence = verdict.evidence + (f" It is not deleted: {kept}." if kept else "")
        if spare:
            evidence += f" Its inactive binding on {', '.join(spare)} must go first, which may need the service role."
        before = {"port": port, **({"inactive_bindings": spare} if spare else {})}
        return verdict._replace(
            action="unbind_port", evidence=evidence, fix=remote_fix(before, partial(self._unbind, port, spare))
        )

    def _rebind_advice(self, instance: Instance, port: Json, spare: list[str]) -> str:
        commands = self.cloud.neutron.binding_commands(port, spare, (instance.row and instance.row.host) or "ANY_HOST")
        return (
            "It has no active binding, so Neutron answers 404 to every update of it. "
            f"The next run frees it once it has a binding again. {_WITH_TOKEN}: {commands}"
        )

    def _unbind(self, port: Json, spare: list[str]) -> None:
        """An inactive binding fails every later boot on its host, and cannot be deleted once the port has no owner."""
        neutron = self.cloud.neutron
        if not spare:
            neutron.unbind(port)
            return
        if not neutron.delete_binding(port, spare[0]):
            raise ForbiddenError(
                "Neutron does not let this login delete the port's inactive binding, so the port is left as it is. "
                f"The next run frees it once that is gone. {_WITH_TOKEN}: {neutron.binding_commands(port, spare)}"
            )
        try:
            for host in spare[1:]:
                neutron.delete_binding(port, host)
            fresh = neutron.port(port["id"])  # each delete gave it a new revision
            if not fresh or fresh["device_id"] != port["device_id"] or neutron.inactive_bindings(fresh):
                raise CloudError("It has changed meanwhile, or still has such a binding.")
            neutron.unbind(fresh)
        except CloudError as error:
            raise PartlyFixedError(f"An inactive binding was deleted, but the port is not yet free. {error}") from None

    def _why_kept(self, instance: Instance, port: Json) -> str | None:
        """A false flag is no evidence, since it may have been lost. A true one is."""
        if port.get("trunk_details"):
            return "it is a trunk's parent"
        if port["id"] in self._preserved.get(instance.uuid, ()):
            return "it was marked to be preserved"
        if self._history.origin(instance, port) is not Origin.NOVA:
            return "there is no proof, beyond clock_skew, that Nova made it"
        return None
