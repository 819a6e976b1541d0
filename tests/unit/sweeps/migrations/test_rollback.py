from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.verdict import Facts
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.extra import Extra
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.migrations.leftovers import BoundPort
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.migrations.rollback import (
    Rollback,
    RollbackDisk,
    decide,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.volumes.disk_facts import Release, Relink

from tests.unit.facts import (
    CURL,
    OTHER,
    SMALL,
    UUID,
    attached,
    attachment,
    bindings,
    consumer,
    device,
    move,
    outcome,
    port,
    server,
    table,
)

SOURCES, THEIRS = attachment("source"), attachment("destination", "b")
DEVICE, DONE_BY_US, REFUSED = device("destination"), "roll_back_migration", "report abandoned_migration"
ON_A, ON_B = {"A": SMALL}, {"B": SMALL}


def decided(*disks, status="preparing", **more):
    own = server(move(status))
    facts = Rollback(own, own.moves.all[0], CURL, "http://cinder", [one.device for one in disks], disks, node="A")
    return decide(facts._replace(**more), Facts("abandoned_migration", "", None))


def disk(*own, connections=None, dead_backend=None, **more):
    return RollbackDisk(DEVICE, attached(*own, **more), connections or {}, dead_backend)


@table(
    ("found", "expected"),
    {
        "nothing but its row": (decided(), DONE_BY_US),
        "disk on both hosts": (decided(disk(SOURCES, THEIRS)), DONE_BY_US),
        "only the destination has the disk": (decided(disk(THEIRS)), REFUSED),
        "a third host has the disk": (decided(disk(SOURCES, THEIRS, attachment("third", "c"))), REFUSED),
        "a neighbour shares the disk there": (
            decided(disk(SOURCES, THEIRS, others=[attachment("n", "b", of=OTHER)])),
            REFUSED,
        ),
        "each host has its own target": (
            decided(disk(SOURCES, THEIRS, connections={"source": 1, "destination": 2})),
            REFUSED,
        ),
        "volume is in error": (decided(disk(SOURCES, THEIRS, status="error")), f"{DONE_BY_US}: volume_state"),
        "backend is down": (decided(disk(SOURCES, THEIRS, dead_backend="x")), f"{DONE_BY_US}: backend_down"),
        "port has no active binding here": (decided(ports=[BoundPort(port(), bindings("", "b"))]), REFUSED),
        "its node has no provider": (decided(own=consumer(**ON_B), node=None), REFUSED),
        "may still be in the queue": (decided(status="queued", source_is_migrating=True), f"{DONE_BY_US}: busy"),
        "has left the queue": (decided(source_is_migrating=True), DONE_BY_US),
    },
)
def test_decision(found, expected):
    assert outcome(found) == expected


def test_disk_is_pointed_at_the_source_before_the_destination_lets_go():
    found = decided(disk(SOURCES, THEIRS))
    assert found.writes.disks == [Relink(DEVICE, SOURCES), Release(THEIRS)]
    assert found.facts.urgent


def test_disk_with_no_attachment_is_left_for_the_volume_repair_and_no_reboot_is_allowed():
    found = decided(disk())
    assert found.writes.disks == []
    assert found.facts.urgent
    assert found.writes.about_reboot != decided().writes.about_reboot


@table(
    ("own", "held", "after"),
    {
        "swapped": (ON_B, ON_A, {UUID: ON_A, "m0": {}}),
        "a second attempt took its own": (None, ON_A, {UUID: ON_A, "m0": {}}),
        "healed meanwhile": (ON_A, {"A": {"VCPU": 9}}, {"m0": {}}),
        "on both, with a shared disk": (
            {**ON_A, **ON_B, "pool": {"DISK_GB": 1}},
            None,
            {UUID: {**ON_A, "pool": {"DISK_GB": 1}}},
        ),
    },
)
def test_allocation_goes_back_to_the_source(own, held, after):
    found = decided(own=own and consumer(**own), held=held and consumer("m0", **held), on_other_nodes=["B"])
    assert {claim.uuid: claim.after for claim in found.writes.claims} == after


def test_only_this_migrations_context_is_dropped():
    (edit,) = decided(extra=Extra(3, context='{"migration_id": 0}')).writes.last["instance_extra"]
    assert edit.new == {"migration_context": None}
    assert decided(extra=Extra(3, context='{"migration_id": 10}')).writes.last["instance_extra"] == []
