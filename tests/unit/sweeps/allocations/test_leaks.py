from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.allocations.leaks import (
    LeakedAllocation,
    MoveAllocation,
    left_behind,
    of_dead_server,
    of_migration,
)

from tests.unit.facts import (
    BANDWIDTH,
    HELD,
    PROVIDERS,
    SMALL,
    UUID,
    ago,
    consumer,
    deleted,
    guest,
    host_list,
    lost_evacuation,
    move,
    outcome,
    server,
    shape,
    silent,
    table,
    unknown,
    where,
)

FREED, OWN = "remove_allocation", consumer(A=SMALL)
LARGE = {**SMALL, "MEMORY_MB": 256}
HEAL = f"nova-manage placement heal_allocations --force --instance {UUID}"


@table(
    ("instance", "held", "more", "expected"),
    {
        "deleted": (deleted(), OWN, {}, FREED),
        "guest may run": (deleted(), OWN, {"guest": HELD.reason}, f"{FREED}: guest_may_run"),
        "its migration's": (deleted(), consumer("m0", B=SMALL), {}, FREED),
        "unknown": (unknown(), OWN, {}, FREED),
        "of another Nova": (unknown(), OWN, {"foreign": "Whose is it?"}, "report leaked_allocation"),
        "another service's type": (unknown(), consumer(kind="RESERVATION", A=SMALL), {}, None),
        "only on a child provider": (unknown(), consumer(card={BANDWIDTH: 1}), {}, None),
        "perhaps a container's": (unknown(), OWN, {"has_zun": True}, None),
        "surely not a container's": (unknown(), consumer(kind="INSTANCE", A=SMALL), {"has_zun": True}, FREED),
    },
)
def test_dead_servers_allocation(instance, held, more, expected):
    assert outcome(of_dead_server(LeakedAllocation(instance, held, PROVIDERS, **more))) == expected


def moved(status, own, held, *lists, source="b", destination="a", **more):
    known = where(server(move(status, source, destination)), *lists)
    own, held = own and consumer(**own), consumer("m0", **held)
    return MoveAllocation(known, held, PROVIDERS, status, source, ago(50), own, shape(), **more)


ON_A, ON_B = {"A": SMALL}, {"B": SMALL}


@table(
    ("facts", "expected"),
    {
        "ended": (moved("completed", ON_A, ON_B), FREED),
        "not ended": (moved("preparing", ON_A, ON_B), "report migration_allocation"),
        "source is down": (moved("completed", ON_A, ON_B, source_is_down=True), f"{FREED}: guest_may_run"),
        "source is silent": (moved("completed", ON_A, ON_B, silent("b")), f"{FREED}: guest_may_run"),
        "source runs a copy": (moved("completed", ON_A, ON_B, host_list("b", guest())), f"{FREED}: guest_exists"),
        "covers the server alone": (moved("error", None, ON_A, source="a", destination="b"), f"{FREED}: needs_person"),
        "guest may have left": (moved("error", ON_B, ON_B, source="a", destination="b"), f"{FREED}: needs_lists"),
        "same as the server's": (moved("reverted", ON_A, ON_A, source="a"), FREED),
        "has the size that was not kept": (moved("reverted", ON_A, {"A": LARGE}, source="a"), FREED),
        "has the right size": (moved("reverted", {"A": LARGE}, ON_A, source="a"), f"{FREED}: needs_person"),
        "both suit the flavor": (
            moved("reverted", ON_A, {"A": SMALL, "gpu": {"CUSTOM_X": 1}}, source="a"),
            f"{FREED}: needs_person",
        ),
        "both suit, after a confirm": (
            moved("confirmed", ON_A, {"A": SMALL, "gpu": {"CUSTOM_X": 1}}, source="a"),
            FREED,
        ),
    },
)
def test_migrations_allocation(facts, expected):
    assert outcome(of_migration(facts, hold_down_hosts=True)) == expected


def test_operator_can_waive_a_source_that_is_away_but_not_a_guest_that_runs():
    assert outcome(of_migration(moved("completed", ON_A, ON_B, source_is_down=True), hold_down_hosts=False)) == FREED
    assert of_migration(moved("completed", ON_A, ON_B, host_list("b", guest())), hold_down_hosts=False).obstacle


@table(
    ("own", "has", "source", "command"),
    {
        "on both nodes": (
            server(),
            {**ON_A, **ON_B},
            None,
            f"openstack resource provider allocation unset --provider B {UUID}",
        ),
        "evacuated": (server(move("done", "b", "a", "evacuation")), {**ON_A, **ON_B}, "b", None),
        "renamed": (server(), ON_B, None, HEAL),
        "abandoned migration": (server(move("preparing")), ON_B, None, None),
        "lost evacuation": (server(lost_evacuations=[lost_evacuation()]), {**ON_A, **ON_B}, None, None),
    },
)
def test_live_servers_allocation_on_another_node_is_only_reported(own, has, source, command):
    found = left_behind(where(own), consumer(**has), PROVIDERS, source)
    assert (outcome(found), found.reason.command) == ("report misplaced_allocation", command)


def test_allocation_on_its_own_node_is_no_finding():
    assert left_behind(where(server()), consumer(**ON_A, card={BANDWIDTH: 1}), PROVIDERS, None) is None
