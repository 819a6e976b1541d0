import itertools
from dataclasses import replace

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.gate import Gate
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.group import (
    Group,
    folder_name,
    groups_of,
    label_of,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._steps.table import STEPS

from tests.unit.role.plays import host


def grouped(*members):
    return {group.name: [one.name for one in group.hosts] for group in groups_of(members)}


def test_hosts_are_grouped_by_their_cells_in_any_order():
    members = [host("a1", identity=["a"], label="A"), host("a2", identity=["a", "new"], label="A")]
    members += [host("b1", identity=["b"], label="B"), host("b2", identity=None, failure="Down.", label="B")]
    for order in itertools.permutations(members):
        groups = {group.name: group for group in groups_of(order)}
        assert {name: {one.name for one in group.hosts} for name, group in groups.items()} == {
            "A": {"a1", "a2"},
            "B": {"b1", "b2"},
        }
        assert groups["B"].leader.name == "b1"


def test_deployments_never_share_a_name_or_a_folder():
    assert grouped(host("x")) == {None: ["x"]}
    assert grouped(host("x"), host("y", identity=["b"])) == {"x": ["x"], "y": ["y"]}
    assert grouped(host("x", label="a/b"), host("y", identity=["b"], label="A b")) == {"a/b-x": ["x"], "A b-y": ["y"]}
    assert [folder_name(name) for name in ("..", "../x", "Region One")] == ["_.", "_._x", "Region_One"]


def test_copy_of_a_cloud_is_told_apart_by_its_name():
    copies = (replace(host(name, label=name), settings={"name": name}) for name in ("live", "staging"))
    assert grouped(*copies) == {"live": ["live"], "staging": ["staging"]}


def test_host_that_cannot_read_its_database_is_placed_by_its_variables():
    down = {"identity": None, "failure": "Down."}
    (group,) = groups_of([host("x", **down), host("y", **down)])
    assert group.stoppers == ["Down."]
    assert list(grouped(host("x"), host("y", identity=["b"]), host("z", **down))) == ["x", "y", "z"]
    assert list(grouped(host("x"), host("y", config=["elsewhere"], **down))) == ["x", "y"]
    assert list(grouped(host("x", address="a"), host("y", address="b", **down))) == ["x", "y"]
    assert grouped(host("x", address="a"), host("y", address="a", config=["other"], **down)) == {None: ["x", "y"]}


@pytest.mark.parametrize(
    ("first", "second", "stops"),
    [
        ({"cells": ["a"]}, {"cells": ["b"]}, False),
        ({"plan": "plan.json"}, {}, True),
        ({"steps": ["archive"]}, {}, True),
        ({"delete_ports": True}, {"delete_ports": True}, True),
    ],
)
def test_second_host_stands_in_for_the_first_only_if_it_would_do_the_same(first, second, stops):
    assert bool(Group([host(failure="Down.", **first), host("two", **second)]).stoppers) == stops


def test_absent_host_is_this_deployments_only_if_it_looks_like_it():
    def alone(theirs, dropped=("away",)):
        (group,) = groups_of([host(label="A", looks=["A", ["a"]], absent={"away": theirs}, dropped=list(dropped))])
        return group.name, group.one_of_several, group.dropped

    assert alone(["A", ["a"]]) == ("A", False, ["away"])
    assert alone(["A", ["a"]], dropped=()) == ("A", False, [])
    assert alone(["B", ["a"]]) == ("A", True, [])
    assert alone(["A", ["b"]]) == ("A-one", True, [])
    assert not Gate([], True, {}, ["away"]).allows(STEPS["shadow_purge"])


def test_mistake_or_audit_on_any_host_holds_for_its_deployment():
    assert Group([host(), host("two", problems=["A typo."])]).stoppers == ["A typo."]
    assert Group([host(), host("two", audit=True)]).check_mode


def test_each_list_of_cells_has_one_taker():
    def takers(*lists):
        members = [host(str(n), **({"cells": cells} if cells else {})) for n, cells in enumerate(lists)]
        return [one.name for one in Group(members).takers]

    assert takers(["a", "b"], ["c"], ["b", "a"]) == ["0", "1"]
    assert takers(["a"], None, None) == ["1"]


def test_no_password_is_in_a_label():
    assert label_of({"cloud": ' {"auth": {"password": "secret"}}'}) is None
    assert label_of({"cloud": "admin", "region_name": "North"}) == "North"
