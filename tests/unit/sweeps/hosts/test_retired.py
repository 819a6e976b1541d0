from collections import Counter

from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.times import Cutoff
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.hosts.advice import Waiting
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.hosts.provider_trees import ProviderTree
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.hosts.records import Aggregate, OpenMove
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.hosts.retired import (
    LeftOverHost,
    decide,
    of_service,
    own_nodes,
)

from tests.unit.facts import (
    OTHER_CELL,
    UUID,
    ago,
    guest,
    host_list,
    host_records,
    hypervisors,
    member,
    node,
    outcome,
    service,
    table,
)

REPORTED = "report removed_host"
MONTH = Cutoff.from_age("30d", "down_for")


def left(*lists, own=None, is_named=True, consumers=(), **more):
    host = host_records(
        node(), a={"has_mapping": True, "aggregates": [Aggregate("z", "az", None)], **(own or {})}
    ).host("a")
    return LeftOverHost(host, ProviderTree([member()], consumers), hypervisors(*lists), is_named, **more)


@table(
    ("facts", "expected"),
    {
        "retired": (left(), "remove_host"),
        "not named": (left(is_named=False), f"{REPORTED}: not_retired"),
        "has a service": (left(own={"service": service(up=False)}), None),
        "has servers": (left(own={"servers": Counter(a=1)}), f"{REPORTED}: has_servers"),
        "has a move": (left(own={"moves": [OpenMove(UUID, "a", True)]}), f"{REPORTED}: has_moves"),
        "its Ironic nodes may move": (left(ironic_heir="b"), f"{REPORTED}: ironic_moving"),
        "has guests": (left(host_list("a", guest())), f"{REPORTED}: guest_exists"),
        "has only guests that are not Nova's": (left(host_list("a", guest(made_by_nova=False))), "remove_host"),
        "has allocations": (left(consumers=[UUID]), "remove_host: allocations"),
    },
)
def test_host_with_no_service(facts, expected):
    assert outcome(decide(facts)) == expected


def test_provider_that_the_machine_took_to_another_cell_is_not_the_hosts_own():
    records = host_records(node(), node(uuid="A2"), node("renamed", cell=OTHER_CELL))
    assert own_nodes(records, records.host("a")) == ["A2"]


@table(
    ("own", "is_named", "expected"),
    {
        "up": ({"service": service()}, False, None),
        "long down": ({"service": service(up=False)}, False, "report unused_service"),
        "just down": ({"service": service(up=False)._replace(last_seen=ago(1))}, False, None),
        "long down, with servers": ({"service": service(up=False), "servers": Counter(a=1)}, False, None),
        "named, but up": ({"service": service()}, True, "report retired_host_in_use"),
        "named, with servers": (
            {"service": service(up=False), "servers": Counter(a=1)},
            True,
            "report retired_host_in_use",
        ),
        "no service": ({}, True, None),
    },
)
def test_service_is_only_ever_reported(own, is_named, expected):
    assert outcome(of_service(host_records(a=own).host("a"), MONTH, Waiting(), is_named=is_named)) == expected
