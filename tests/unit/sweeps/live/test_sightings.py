import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._hypervisors.matching import NovaHost
from ansible_collections.stacktidy.cleanup.plugins.module_utils._hypervisors.witness import Hypervisors
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.sightings import (
    locate,
    second_look_objects,
)

from tests.unit.facts import (
    OTHER,
    UUID,
    ago,
    guest,
    located,
    on,
    server,
    silent,
    table,
)


@table(
    ("own", "lists", "expected"),
    {
        "one guest": (server(), on(b=guest()), ("b", None)),
        "two": (server(), on(a=guest(active=False), b=guest()), (None, None)),
        "it is paused": (server(), on(b=guest(state="paused")), (None, None)),
        "not asked": (server(), (), (None, "needs_lists")),
        "a host was left out": (server(), on(b=guest())[:2], (None, "needs_lists")),
        "a host did not answer": (server(), [*on(b=guest())[:2], silent("c")], (None, "needs_lists")),
        "a stranger did not answer": (server(), [*on(b=guest()), silent("z")], (None, "needs_lists")),
        "the server changed after the look": (server(updated=ago(0)), on(b=guest()), (None, "busy")),
    },
)
def test_guest_is_located_only_by_a_fresh_list_from_every_host(own, lists, expected):
    found = located(own, lists)
    assert (found.running_on, found.gap and found.gap.code.key) == expected


@pytest.mark.parametrize(("expected_on_a", "proven"), [({UUID}, True), ({UUID, OTHER}, False)])
def test_empty_list_is_believed_only_if_this_server_is_all_that_it_lacks(expected_on_a, proven):
    known = [NovaHost(name, True, name, libvirt=True) for name in "abc"]
    lists = Hypervisors(ago(1), on(b=guest()), known, {"a": expected_on_a})
    assert bool(locate(server(), lists, set("abc")).only) == proven


@table(
    ("first", "second", "is_second", "agrees"),
    {
        "the same": ("running on b", guest(), True, True),
        "one look": ("running on b", guest(), False, False),
        "not seen in the first": (None, guest(), True, False),
        "it has moved": ("running on a", guest(), True, False),
        "it is migrating": ("running on b", guest(job="unbounded"), True, False),
        "its job is not known": ("running on b", guest(job=None), True, False),
    },
)
def test_second_look(first, second, is_second, agrees):
    assert (second_look_objects(first, located(server(), on(b=second)), is_second=is_second) is None) == agrees
