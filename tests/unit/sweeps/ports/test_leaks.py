from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.ports.leaks import (
    LeakedPort,
    PortDeleteFacts,
    decide,
    is_leak,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.ports.origin import Origin

from tests.unit.facts import CURL, HELD, OTHER, bindings, deleted, outcome, port, table, unknown

PLAIN = LeakedPort(deleted(), port(), CURL, bindings())
NOVAS = PortDeleteFacts(None, False, Origin.NOVA)


@table(
    ("changes", "expected"),
    {
        "plain": ({}, "unbind_port"),
        "of another Nova": ({"foreign": "Whose is it?", "deleting": NOVAS}, "report leaked_port"),
        "its node has a new server": ({"next_tenant": OTHER, "deleting": NOVAS}, "report leaked_port"),
        "no active binding": (
            {"port": port(vif_type=..., host_id=...), "bindings": bindings("", "b")},
            "report leaked_port",
        ),
        "guest may run": ({"guest": HELD.reason}, "unbind_port: guest_may_run"),
        "spare binding, deleted by SQL": ({"bindings": bindings("a", "b"), "still_plugged": True}, "unbind_port"),
        "Nova made it": ({"deleting": NOVAS}, "delete_port"),
        "Nova made it, and the guest may run": (
            {"deleting": NOVAS, "guest": HELD.reason},
            "delete_port: guest_may_run",
        ),
        "held": ({"deleting": NOVAS._replace(protected="it is held")}, "unbind_port"),
        "once preserved": ({"deleting": NOVAS._replace(preserved=True)}, "unbind_port"),
        "parent of a trunk": ({"deleting": NOVAS, "port": port(trunk_details={"trunk_id": "t"})}, "unbind_port"),
        **{
            one.name: ({"deleting": NOVAS._replace(origin=one)}, "unbind_port")
            for one in Origin
            if one is not Origin.NOVA
        },
    },
)
def test_decision(changes, expected):
    assert outcome(decide(PLAIN._replace(**changes))) == expected


@table(
    ("own", "instance", "expected"),
    {
        "plain": (port(), deleted(), True),
        "now another server's": (port(device_id=OTHER), deleted(), False),
        "a router's": (port(device_owner="network:router_interface"), deleted(), False),
        "a container's": (port(device_owner="compute:zun"), deleted(), False),
        "a load balancer's": (port(name="octavia-lb-vrrp-1"), deleted(), False),
        "half set up": (port(device_owner=""), deleted(), True),
        "a user's own note in device_id": (port(device_owner=""), unknown(), False),
    },
)
def test_whose_port_it_is(own, instance, expected):
    assert is_leak(own, instance) == expected


def test_guest_needs_every_port_that_may_be_bound():
    unbound = PLAIN._replace(port=port(host_id=""), bindings=())
    assert not unbound.needed_by_guest
    assert PLAIN.needed_by_guest
    assert unbound._replace(bindings=bindings("", "b")).needed_by_guest
    assert unbound._replace(port=port(host_id=..., vif_type=...)).needed_by_guest
