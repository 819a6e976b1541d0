"""Decides what to do with a port that Neutron still assigns to a deleted server. It does no I/O."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..._base.losses import Loss
from ..._base.naming import named
from ..._base.reasons import Reason, needs_person
from ..._base.values import as_uuid
from ..._cloud.ports import HOST, INACTIVE, Curl, hosts_with, server_of
from ..._cloud.shapes import Binding, Port
from ..._engine.verdict import Action, Decision, Facts, Report
from ..._nova.instance import UNKNOWN, Instance
from .origin import Origin, port_date

UNBIND = Action(
    "unbind_port",
    destroys=False,
    loses=Loss.BINDINGS,
    undo_note="The port was unbound from the server. It still has its addresses.",
)

DELETE_PORT = Action(
    "delete_port",
    destroys=True,
    loses=Loss.PORTS,
    undo_note="The port was deleted. The journal has its addresses, so you can create a new port with them.",
)

WITH_TOKEN = "As a user with the service role, set TOKEN=$(openstack token issue -f value -c id) and run"


class PortDeleteFacts(NamedTuple):
    """What we must also know if the operator has asked for deletes."""

    protected: str | None
    preserved: bool
    """Whether preserve_on_delete was ever seen to be true. A false flag proves nothing: Nova may have lost it."""
    origin: Origin


class LeakedPort(NamedTuple):
    instance: Instance
    port: Port
    curl: Curl
    bindings: Sequence[Binding] = ()
    foreign: str | None = None
    """Why the server may belong to another Nova."""
    guest: Reason | None = None
    """Why the guest may still be on a host that the port is bound to."""
    next_tenant: str | None = None
    """The live server that now has the port's bare-metal node."""
    still_plugged: bool = False
    """Nova's own delete marks the interface's row as deleted. A delete by SQL leaves it, and its address is unique."""
    deleting: PortDeleteFacts | None = None

    @property
    def spare(self) -> list[str]:
        return hosts_with(self.bindings, INACTIVE)

    @property
    def needed_by_guest(self) -> bool:
        return bool(self.port.get(HOST) or self.spare) or "binding:vif_type" not in self.port


def dead_server_of(port: Port) -> str | None:
    """Octavia gives a load balancer's port to its next server itself, so only a live server's is ours to look at."""
    return None if (port["name"] or "").startswith("octavia-lb-") else server_of(port)


def is_leak(port: Port, instance: Instance) -> bool:
    # Any user can write any UUID into device_id of a port that has no device_owner.
    return dead_server_of(port) == instance.uuid and (instance.state != UNKNOWN or bool(port["device_owner"]))


def plugged_row(instance: Instance, port: Port) -> str:
    return f"instance_uuid = '{instance.uuid}' AND uuid = '{as_uuid(port['id'])}' AND deleted = 0"


def decide(leak: LeakedPort) -> Report | Decision:
    instance, port = leak.instance, leak.port
    facts = Facts(
        "leaked_port",
        f"The port belongs to a server whose state is {instance.state}, so no other server can use the port.",
        since=port_date(port, "updated_at"),
        project_id=port["project_id"],
        details={"port_name": port["name"], "addresses": [ip["ip_address"] for ip in port["fixed_ips"]]},
        port=port["name"],
        hosts=[port.get(HOST)],
    )
    if danger := _danger(leak):
        return Report(facts, danger, about_live=False)
    kept = leak.deleting and _why_kept(port, leak.deleting)
    if leak.deleting and not kept:  # deleting the port also deletes its bindings
        return Decision(facts.adding(f"The port was {Origin.NOVA.value}."), DELETE_PORT, leak.guest)
    if "binding:vif_type" not in port:
        reason = needs_person(
            "The port has no active binding, so Neutron answers 404 to every update, and the port cannot be freed. "
            f"Give the port a binding again, and the next run will free it. {WITH_TOKEN}:",
            leak.curl.bind_again(port, leak.bindings, leak.spare, (instance.row and instance.row.host) or "ANY_HOST"),
        )
        return Report(facts, reason, about_live=False)
    if kept:
        facts = facts.adding(f"The port is not deleted, because {kept}.")
    if leak.still_plugged:
        facts = facts.adding(
            "No server in that cell can boot with the port until the old server is archived, or until you run in the "
            f"cell's database: UPDATE virtual_interfaces SET deleted = id WHERE {plugged_row(instance, port)};"
        )
    if leak.spare:
        facts = facts.adding(
            f"The port's inactive binding on {', '.join(leak.spare)} must be deleted first, which may need the "
            "service role."
        )
    return Decision(facts, UNBIND, leak.guest)


def _danger(leak: LeakedPort) -> Reason | None:
    if leak.foreign:
        return needs_person(
            f"{leak.foreign} If you know that the server no longer exists, put an admin's token into TOKEN, and run:",
            leak.curl.free(leak.port),
        )
    if leak.next_tenant:
        return needs_person(
            f"The port is bound to bare-metal node {leak.port[HOST]}, which now has live server {leak.next_tenant}. "
            "Freeing or deleting the port would reset the node's switch port, and cut that server off. So the port "
            "stays until the node is free. To keep it for good, accept this finding."
        )
    return None


def _why_kept(port: Port, deleting: PortDeleteFacts) -> str | None:
    if deleting.protected:
        return deleting.protected
    if port.get("trunk_details"):
        return "it is the parent port of a trunk"
    if deleting.preserved:
        return "it was marked to be preserved"
    if deleting.origin is not Origin.NOVA:
        return f"there is no proof that Nova created it, once {named('clock_skew')} is allowed for"
    return None
