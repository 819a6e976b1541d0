"""The stages that move a port's active binding, and remove the other bindings and the key migrating_to."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Final

from ..._base.host_names import is_host
from ..._base.reasons import Code
from ..._cloud.ports import ACTIVE, hosts_with, migrating_to, server_of
from ..._cloud.service import CloudError
from ..._cloud.shapes import Port
from ..._engine.fix import ForbiddenError, OvertakenError, Stage
from ..live.neighbours import Neighbours
from ..live.rules import OVERTAKEN
from ..live.server_rows import mark_now, require_unchanged
from .leftovers import BoundPort

_VIF_TYPE: Final = "binding:vif_type"


class AgentDownError(ForbiddenError):
    code = Code.AGENT_DOWN


def read_port(near: Neighbours, port: Port) -> BoundPort:
    cached = next((entry for entry in near.cache if entry["id"] == port["id"]), None)
    return BoundPort(port, near.cloud.neutron.bindings(port), cached)


def stages(near: Neighbours, leftovers: Sequence[BoundPort]) -> list[Stage]:
    neutron = near.cloud.neutron
    marked = [left.port for left in leftovers if migrating_to(left.port)]

    def forbidden() -> ForbiddenError:
        fresh = (read_port(near, port) for left in leftovers if (port := neutron.port(left.port["id"])))
        commands = [
            command
            for one in fresh
            for command in (
                migrating_to(one.port) and neutron.curl.clear_migrating_to(one.port),
                neutron.curl.delete_bindings(one.port, one.spare),
            )
        ]
        return ForbiddenError(
            "Neutron lets only the service role change a port's bindings. This login does not have that role, so the "
            "repair cannot finish. Run again with a login that has the role. Or change the bindings by hand, and the "
            "next run will do the rest. To do so, make sure that the server is not being migrated, put a token with "
            f"the service role into TOKEN, and run: {'; '.join(filter(None, commands))}"
        )

    def delete(port: Port, host: str) -> None:
        # Check again first: Neutron would also delete an active binding, and the request cannot carry a condition.
        if host not in neutron.inactive_bindings(port):
            raise OvertakenError(OVERTAKEN)
        require_unchanged(near.server)
        if not neutron.delete_binding(port, host, once=True):
            raise forbidden()

    def check(port: Port, host: str) -> None:
        left = read_port(near, port)
        if left.bindings and not hosts_with(left.bindings, ACTIVE) and mark_now(near.server).state.host == host:
            command = neutron.curl.bind_again(port, left.bindings, [], host, left.cached)
            raise CloudError(
                "A migration made that binding active just before it was deleted, so the port now has no active "
                f"binding. To bind the port again, run: {command}"
            )

    def clear(port_id: str) -> None:
        if not _clear_profile(near, port_id):
            raise forbidden()

    # The profiles come first, because only its inactive binding makes the next run find a port again.
    found = []
    for port in marked:
        found.append(Stage(partial(clear, port["id"]), f"Port {port['id']} has migrating_to in its binding profile."))
        found.append(Stage(partial(_check_bound, near, port), f"migrating_to was removed from port {port['id']}."))
    for port, host in ((left.port, host) for left in leftovers for host in left.spare):
        found.append(Stage(partial(delete, port, host), f"Port {port['id']} still has a binding on {host}."))
        found.append(Stage(partial(check, port, host), f"The binding of port {port['id']} on {host} is deleted."))
    return found


def rebinding(near: Neighbours, left: BoundPort) -> Stage:
    """Return the stage that gives the port its active binding on the host that the server has by then."""

    def write() -> None:
        neutron, host = near.cloud.neutron, str(near.server.host)
        if not ((port := neutron.port(left.port["id"])) and server_of(port) == near.server.uuid):
            raise OvertakenError(OVERTAKEN)
        _require_agents(near, "moving the port there could leave it unbound. Its binding is not changed")
        require_unchanged(near.server)
        if not (spare := next((one for one in neutron.inactive_bindings(port) if is_host(one, host)), None)):
            neutron.bind(port, host)
        elif not neutron.activate_binding(port, spare):
            raise ForbiddenError(
                "Neutron lets only the service role activate a binding, and this login does not have that role. Run "
                "again with a login that has it. Or put a token with that role into TOKEN, and run this first: "
                f"{neutron.curl.activate(port, spare)}"
            )
        _check_bound(near, port)

    return Stage(write, f"Port {left.port['id']} is not on the guest's host yet, so the guest may have no network.")


def _require_agents(near: Neighbours, danger: str) -> None:
    if (host := near.server.host) and near.cloud.neutron.has_dead_agent(host):
        raise AgentDownError(
            f"One of Neutron's agents on {host} is down, so {danger}. Start that agent, or delete it if the host no "
            "longer uses it. Then run again."
        )


def _clear_profile(near: Neighbours, port_id: str) -> bool:
    """Remove migrating_to from the port's binding profile, and return False if this login may not do so.

    Neutron binds a port again whenever its profile changes.
    """
    neutron = near.cloud.neutron
    if not ((port := neutron.port(port_id)) and migrating_to(port)):
        return True
    _require_agents(near, "removing migrating_to could unbind the port. The profile is not changed")
    require_unchanged(near.server)
    return neutron.clear_migrating_to(port)


def _check_bound(near: Neighbours, port: Port) -> None:
    """`port` is the port as it was before its profile was changed."""
    after, host = near.cloud.neutron.port(port["id"]) or port, near.server.host
    if after.get(_VIF_TYPE) == "binding_failed" != port.get(_VIF_TYPE):
        raise CloudError(
            f"Neutron could not bind the port again, so the port may not work. Fix the network agent on {host}. Then "
            f"run: openstack port set --host {host} {port['id']}"
        )
