from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.times import iso
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.servers.snapshot_rules import (
    LEAKED,
    LOST,
    Snapshot,
    decide,
)

from tests.unit.facts import UUID, ago, deleted, live, table, unknown

OFFLOADED = live(vm_state="shelved_offloaded", host=None)


def image(**changes):
    known = {"status": "active", "owner": "admin", "protected": False, "size": 3 << 20, "created_at": iso(ago(200))}
    return {**known, **changes}


def snapshot(server, found=None, *, needed=False, launched=None, in_use=False):
    return Snapshot("img", found, server, needed, launched and ago(launched), in_use)


@table(
    ("facts", "kind", "command"),
    {
        "healthy": (snapshot(OFFLOADED, image(), needed=True), None, None),
        "gone": (snapshot(OFFLOADED, needed=True), LOST, None),
        "killed": (snapshot(OFFLOADED, image(status="killed"), needed=True), LOST, None),
        "deactivated": (
            snapshot(OFFLOADED, image(status="deactivated"), needed=True),
            LOST,
            "openstack image set --activate img",
        ),
        "gone, disk still on the host": (
            snapshot(live(vm_state="shelved"), needed=True),
            LOST,
            f"openstack server unshelve {UUID}",
        ),
        "being unshelved": (
            snapshot(live(vm_state="shelved_offloaded", task_state="spawning"), needed=True),
            None,
            None,
        ),
        "reset, and still needed": (snapshot(live(host=None), image(), needed=True, launched=100), None, None),
        "server deleted": (snapshot(deleted(), image()), LEAKED, "openstack image delete img"),
        "protected": (
            snapshot(deleted(), image(protected=True)),
            LEAKED,
            "openstack image set --unprotected img && openstack image delete img",
        ),
        "deleted with its server": (snapshot(deleted()), None, None),
        "another server was booted from it": (snapshot(deleted(), image(), in_use=True), None, None),
        "the server may be alive": (snapshot(deleted()._replace(doubt="Old database."), image()), None, None),
        "server unknown": (snapshot(unknown(), image()), None, None),
        "unshelved": (snapshot(live(), image(), launched=100), LEAKED, "openstack image delete img"),
        "key removed by hand, never unshelved": (snapshot(OFFLOADED, image(), launched=300), None, None),
        "unshelved, then lost its host": (snapshot(live(host=None), image(), launched=100), None, None),
    },
)
def test_decision(facts, kind, command):
    found = decide(facts)
    assert (found and found.facts.kind, found and found.reason.command) == (kind, command)
    assert bool(found and found.facts.urgent) == (kind == LOST)
