"""Unbinds or deletes the ports that Neutron still assigns to a deleted server."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial

from ..._base.options import Option
from ..._base.times import parse_age
from ..._cloud.ports import HOST, INACTIVE, hosts_with
from ..._cloud.service import CloudError
from ..._cloud.shapes import Port
from ..._engine.fix import Fix, ForbiddenError, OvertakenError, Stage, remote_fix
from ..._engine.named_hosts import foreign_host, guest_on
from ..._engine.nova_sweep import WORKERS, Context, ServerSweep
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import Report, Verdict
from ..._nova import network_cache
from ..._nova.exclusions import EXCLUSIONS
from ..._nova.history import rows_of
from ..._nova.instance import Instance
from . import leaks, ledger, reading
from .leaks import DELETE_PORT, UNBIND, WITH_TOKEN, LeakedPort, PortDeleteFacts, dead_server_of
from .origin import CLOCK_SKEW, PortHistory

_DELETE_PORTS = Option(
    "delete_ports",
    "bool",
    False,
    role="Delete leaked ports if there is proof that Nova created them.",
    safer=min,
    milder={DELETE_PORT.name: UNBIND.name},
)


class PortCleanup(ServerSweep):
    step = Step(
        "ports",
        module="nova_port_cleanup",
        title="Unbind leaked ports",
        actions=(UNBIND, DELETE_PORT),
        kinds=("leaked_port",),
        cloud=True,
        lists=("ports",),
        options=(_DELETE_PORTS, ledger.LEDGER, CLOCK_SKEW, *EXCLUSIONS, WORKERS),
        destroy_switch=_DELETE_PORTS,
    )
    needs_history = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._delete: bool = self.options["delete_ports"]
        self._preserved = ledger.read(self.options.path("ledger") if self._delete else None, self.deployment)
        self._history = PortHistory({}, {}, {}, parse_age(self.options["clock_skew"], "clock_skew"))
        self._listed_as_plain: set[str] = set()

    def find(self) -> Iterator[Candidate]:
        ports = self.services.ports()
        return self.not_alive(Candidate(uuid, port["id"]) for port in ports if (uuid := dead_server_of(port)))

    def study(self, suspects: Collection[tuple[Candidate, Instance]]) -> None:
        # The survey has this list anyway. It saves a request for each port's first look.
        if suspects and "migrations" in self.services.steps and not self.reach:
            with suppress(CloudError):
                spare = {port["id"] for port in self.services.spare_bindings()}
                self._listed_as_plain = {candidate.resource for candidate, _instance in suspects} - spare
        instances = [instance for _candidate, instance in suspects if self._delete]
        self._history = reading.port_history(instances, self._history.skew)
        for uuid, caches in rows_of(instances, "instance_info_caches", "network_info").items():
            entries = (entry for (cache,) in caches for entry in network_cache.parse(cache) or ())
            self._preserved.setdefault(uuid, set()).update(e["id"] for e in entries if e.get(network_cache.FLAG))

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        neutron = self.cloud.neutron
        if not ((port := neutron.port(candidate.resource)) and leaks.is_leak(port, instance)):
            return None
        leak = self._read(instance, port)
        if isinstance(found := leaks.decide(leak), Report):
            return found
        if found.action is DELETE_PORT:
            fix = remote_fix({"port": port}, partial(neutron.delete_port, port))
        else:
            fix = self._unbinding(port, leak.spare)
        return self.removal(found, instance, fix, [port["id"]], needed_by_guest=leak.needed_by_guest)

    def _read(self, instance: Instance, port: Port) -> LeakedPort:
        plain = port["id"] in self._listed_as_plain and "binding:vif_type" in port  # else it has no active binding
        bindings = [] if plain else self.cloud.neutron.bindings(port)
        self._listed_as_plain.discard(port["id"])
        spare = hosts_with(bindings, INACTIVE)
        active = [host for host in [port.get(HOST)] if host and host not in spare]
        plugged = f"SELECT 1 FROM virtual_interfaces WHERE {leaks.plugged_row(instance, port)}"
        deleting = PortDeleteFacts(
            self.protection.why(instance.uuid, port["project_id"]),
            port["id"] in self._preserved.get(instance.uuid, ()),
            self._history.origin(instance, port),
        )
        return LeakedPort(
            instance,
            port,
            self.cloud.neutron.curl,
            bindings,
            foreign_host(self.context, instance, [*active, *spare]),
            guest_on(self.context, instance, active, spare),
            self._next_tenant(port),
            bool(instance.row and instance.row.cell.db.rows(plugged)),
            deleting if self._delete else None,
        )

    def _next_tenant(self, port: Port) -> str | None:
        if port.get("binding:vnic_type") != "baremetal" or not port.get(HOST):
            return None
        select = "SELECT LOWER(uuid) FROM instances WHERE (deleted = 0 OR deleted IS NULL) AND node = %s LIMIT 1"
        return next((row[0] for cell in self.deployment.cells for row in cell.db.rows(select, [port[HOST]])), None)

    def _unbinding(self, port: Port, spare: list[str]) -> Fix:
        """Return the fix that deletes the port's inactive bindings and then unbinds the port.

        An inactive binding makes every later boot with this port fail on that host. Such a binding cannot be deleted
        once the port has no owner, so it must be deleted first.
        """
        neutron = self.cloud.neutron
        if not spare:
            return remote_fix({"port": port}, partial(neutron.unbind, port))

        def delete_first_binding() -> None:
            if not neutron.delete_binding(port, spare[0]):
                raise ForbiddenError(
                    "Neutron does not let this login delete the port's inactive binding, so the port is not freed. "
                    f"Delete the binding by hand, and the next run will free the port. {WITH_TOKEN}: "
                    f"{neutron.curl.delete_bindings(port, spare)}"
                )

        def free() -> None:
            for host in spare[1:]:
                neutron.delete_binding(port, host)
            fresh = neutron.port(port["id"])  # each deleted binding gave the port a new revision number
            if not fresh or fresh["device_id"] != port["device_id"]:
                raise OvertakenError("Someone else has changed the port in the meantime, so it is left as it is.")
            if neutron.inactive_bindings(fresh):
                raise CloudError("The port still has an inactive binding. Check the port, and run again.")
            neutron.unbind(fresh)

        rest = Stage(free, "An inactive binding was deleted, but the port is not yet free.")
        return remote_fix({"port": port, "inactive_bindings": spare}, delete_first_binding, rest)
