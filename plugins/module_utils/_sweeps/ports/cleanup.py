"""Unbinds or deletes the ports that Neutron still assigns to a deleted server."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import partial

from ..._base.naming import named
from ..._base.options import Option
from ..._base.reasons import needs_person
from ..._base.times import parse_age
from ..._base.values import as_uuid
from ..._cloud.neutron import HOST, server_of
from ..._cloud.service import CloudError
from ..._cloud.shapes import Port
from ..._engine.fix import Fix, ForbiddenError, OvertakenError, Stage, remote_fix
from ..._engine.named_hosts import foreign_host, guest_on
from ..._engine.nova_sweep import Context, ServerSweep
from ..._engine.sweep import Step
from ..._engine.target import Candidate
from ..._engine.verdict import Action, Facts, Removal, Report, Verdict
from ..._nova import network_cache
from ..._nova.census import UNKNOWN, Instance
from ..._nova.exclusions import EXCLUSIONS, Protection
from ..._nova.history import rows_of
from . import ledger
from .origin import CLOCK_SKEW, Origin, PortHistory, port_date

_UNBIND = Action(
    "unbind_port", destroys=False, undo_note="The port was unbound from the server. It still has its addresses."
)
_DELETE = Action(
    "delete_port",
    destroys=True,
    undo_note="The port was deleted. The journal has its addresses, so you can create a new port with them.",
)
_DELETE_PORTS = Option(
    "delete_ports",
    "bool",
    False,
    role="Delete leaked ports if there is proof that Nova created them.",
    safer=min,
    milder={_DELETE.name: _UNBIND.name},
)
_WITH_TOKEN = "As a user with the service role, set TOKEN=$(openstack token issue -f value -c id) and run"


def _dead_server_of(port: Port) -> str | None:
    """Octavia gives a load balancer's port to its next server itself, so only a live server's is ours to look at."""
    return None if (port["name"] or "").startswith("octavia-lb-") else server_of(port)


def _still_plugged(instance: Instance, port: Port) -> str:
    """Nova's own delete marks the interface's row as deleted. A delete by SQL leaves it, and its address is unique."""
    where = f"instance_uuid = '{instance.uuid}' AND uuid = '{as_uuid(port['id'])}' AND deleted = 0"
    if not (instance.row and instance.row.cell.db.rows(f"SELECT 1 FROM virtual_interfaces WHERE {where}")):
        return ""
    return (
        " No server in that cell can boot with the port until the old server is archived, or until you run in the "
        f"cell's database: UPDATE virtual_interfaces SET deleted = id WHERE {where};"
    )


class PortCleanup(ServerSweep):
    step = Step(
        "ports",
        module="nova_port_cleanup",
        title="Unbind leaked ports",
        actions=(_UNBIND, _DELETE),
        kinds=("leaked_port",),
        cloud=True,
        lists=("ports",),
        options=(_DELETE_PORTS, ledger.LEDGER, CLOCK_SKEW, *EXCLUSIONS),
    )
    needs_history = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._delete: bool = self.options["delete_ports"]
        self._protection = Protection(self.deployment, self.options, _DELETE_PORTS)
        self._preserved = ledger.read(self.options.path("ledger") if self._delete else None, self.deployment)
        self._history = PortHistory({}, {}, {}, parse_age(self.options["clock_skew"], "clock_skew"))

    def find(self) -> Iterator[Candidate]:
        ports = self.services.ports()
        return self.not_alive(Candidate(uuid, port["id"]) for port in ports if (uuid := _dead_server_of(port)))

    def study(self, suspects: Collection[tuple[Candidate, Instance]]) -> None:
        instances = [instance for _candidate, instance in suspects if self._delete]
        self._history = PortHistory.read(instances, self._history.skew)
        for uuid, caches in rows_of(instances, "instance_info_caches", "network_info").items():
            entries = (entry for (cache,) in caches for entry in network_cache.parse(cache) or ())
            self._preserved.setdefault(uuid, set()).update(e["id"] for e in entries if e.get(network_cache.FLAG))

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        neutron = self.cloud.neutron
        port = neutron.port(candidate.resource)
        if (
            not port
            or _dead_server_of(port) != instance.uuid
            or (instance.state == UNKNOWN and not port["device_owner"])
        ):
            return None  # any user can write any UUID into device_id of a port that has no device_owner
        spare = neutron.inactive_bindings(port)
        hosts = [host for host in (port.get("binding:host_id"), *spare) if host]
        facts = Facts(
            "leaked_port",
            f"The port belongs to a server whose state is {instance.state}, so no other server can use the port.",
            since=port_date(port, "updated_at"),
            project_id=port["project_id"],
            details={"port_name": port["name"], "addresses": [ip["ip_address"] for ip in port["fixed_ips"]]},
            port=port["name"],
            hosts=[port.get("binding:host_id")],
        )
        if foreign := foreign_host(self.context, instance, hosts):
            return Report(
                facts,
                needs_person(f"{foreign} If you know that the server no longer exists, {neutron.how_to_free(port)}"),
                about_live=False,
            )
        if tenant := self._next_tenant(port):
            advice = (
                f"The port is bound to bare-metal node {port[HOST]}, which now has live server {tenant}. Freeing or "
                "deleting the port would reset the node's switch port, and cut that server off. So the port stays "
                "until the node is free. To keep it for good, accept this finding."
            )
            return Report(facts, needs_person(advice), about_live=False)
        kept = self._why_kept(instance, port) if self._delete else None
        if self._delete and not kept:  # deleting the port also deletes its bindings
            action, fix = _DELETE, remote_fix({"port": port}, partial(neutron.delete_port, port))
            more = f" The port was {Origin.NOVA.value}."
        elif "binding:vif_type" not in port:
            return Report(facts, needs_person(self._rebind_advice(instance, port, spare)), about_live=False)
        else:
            action, fix = _UNBIND, self._unbinding(port, spare)
            more = f" The port is not deleted, because {kept}." if kept else ""
            more += _still_plugged(instance, port)
            if spare:
                more += (
                    f" The port's inactive binding on {', '.join(spare)} must be deleted first, which may need the "
                    "service role."
                )
        return Removal(
            facts._replace(evidence=facts.evidence + more),
            action,
            fix,
            self.gone_from_api(instance),
            obstacle=guest_on(self.context, instance, [host for host in hosts if host not in spare], spare),
            counted=True,
            needed_by_guest=bool(hosts) or "binding:vif_type" not in port,
            proven=False,
        )

    def _next_tenant(self, port: Port) -> str | None:
        if port.get("binding:vnic_type") != "baremetal" or not port.get(HOST):
            return None
        select = "SELECT LOWER(uuid) FROM instances WHERE (deleted = 0 OR deleted IS NULL) AND node = %s LIMIT 1"
        return next((row[0] for cell in self.deployment.cells for row in cell.db.rows(select, [port[HOST]])), None)

    def _rebind_advice(self, instance: Instance, port: Port, spare: list[str]) -> str:
        commands = self.cloud.neutron.binding_commands(port, spare, (instance.row and instance.row.host) or "ANY_HOST")
        return (
            "The port has no active binding, so Neutron answers 404 to every update, and the port cannot be freed. "
            f"Give the port a binding again, and the next run will free it. {_WITH_TOKEN}: {commands}"
        )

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
                    f"Delete the binding by hand, and the next run will free the port. {_WITH_TOKEN}: "
                    f"{neutron.binding_commands(port, spare)}"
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

    def _why_kept(self, instance: Instance, port: Port) -> str | None:
        """Return why the port must not be deleted, or None if it may be deleted.

        A true preserve_on_delete flag is evidence. A false flag is not, because Nova may have lost the true value.
        """
        if protected := self._protection.why(instance.uuid, port["project_id"]):
            return protected
        if port.get("trunk_details"):
            return "it is the parent port of a trunk"
        if port["id"] in self._preserved.get(instance.uuid, ()):
            return "it was marked to be preserved"
        if self._history.origin(instance, port) is not Origin.NOVA:
            return f"there is no proof that Nova created it, once {named('clock_skew')} is allowed for"
        return None
