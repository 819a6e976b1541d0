"""Tests matching the inventory's hosts to Nova's hosts, and what is held if a host cannot be matched or reached."""

from datetime import datetime

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._hypervisors.lists import HostList
from ansible_collections.stacktidy.cleanup.plugins.module_utils._hypervisors.matching import NovaHost, match
from ansible_collections.stacktidy.cleanup.plugins.module_utils._hypervisors.witness import Hypervisors

KNOWN = [
    NovaHost("a", True, "a.east.org", "id-a", "10.0.0.1", libvirt=True),
    NovaHost("b.east.org", True, "b.east.org", "id-b", "10.0.0.2", libvirt=True),
    NovaHost("c.east.org", True),
    NovaHost("c.west.org", True),
    NovaHost("a.old.org", False),
    NovaHost("gone", False),
]
DOWN = {"error": "No route."}


def seen(*lists):
    return Hypervisors(datetime.min, lists, KNOWN)


@pytest.mark.parametrize(
    ("one", "host"),
    [
        (HostList("A", hostname="a.east.org"), "a"),
        (HostList("b", **DOWN), "b.east.org"),
        (HostList("rack1-u4", hostname="B.east.org"), "b.east.org"),
        (HostList("rack1-u4", hostname="renamed", node_id="id-b"), "b.east.org"),
        (HostList("rack1-u4", address="10.0.0.2", **DOWN), "b.east.org"),
        (HostList("10.0.0.1", **DOWN), "a"),
        (HostList("c", hostname="c.west.org"), "c.west.org"),
        (HostList("gone.east.org", hostname="gone.east.org"), "gone"),
        (HostList("b", nova_host=" A ", hostname="renamed"), "a"),
        (HostList("b", nova_host="b.east.org", hostname="a.east.org"), None),
        (HostList("a", hostname="a.east.org", node_id="another region's"), None),
        (HostList("c", **DOWN), None),
        (HostList("10.0.0.3", **DOWN), None),
        (HostList("b.west.org", hostname="b.west.org"), None),
        (HostList("a.west.org", hostname="a.west.org"), None),
        (HostList("b", hostname="b.west.org"), None),
        (HostList("b", hostname="a.east.org"), None),
        (HostList("a", hostname="controller"), None),
        (HostList("a", nova_host="typo", hostname="a.east.org"), None),
    ],
)
def test_host_is_matched_only_when_all_that_we_know_agrees(one, host):
    (found,) = match([one], KNOWN).values()
    assert found.host == host
    assert bool(found.why_not) == (host is None)


@pytest.mark.parametrize(("name", "nova_host"), [("alias", None), ("b", None), ("b", "b.east.org"), ("b", "typo")])
def test_two_names_for_one_machine_are_not_two_guests(name, nova_host):
    machine = {"hostname": "a.east.org", "guests": ({"uuid": "u", "state": "running"},)}
    hypervisors = seen(HostList("a", **machine), HostList(name, nova_host=nova_host, **machine))
    assert "b.east.org" not in hypervisors.checked
    assert not hypervisors.elsewhere("u", "a")
    assert hypervisors.sighting("u")
    assert hypervisors.not_checked()


def test_guest_on_a_machine_that_nova_has_forgotten_is_elsewhere():
    guests = ({"uuid": "u", "state": "running"},)
    hypervisors = seen(HostList("a", hostname="a.east.org"), HostList("purged", hostname="purged", guests=guests))
    assert list(map(str, hypervisors.elsewhere("u", "a"))) == ["running on purged"]


def test_namesake_that_answers_does_not_stand_in_for_a_host_that_does_not():
    hypervisors = seen(HostList("east-a", address="10.0.0.1", **DOWN), HostList("west-a", hostname="a.east.org"))
    assert not hypervisors.checked
    assert "Make east-a, which may be a, answer" in hypervisors.silence("a")


@pytest.mark.parametrize(
    ("other", "held"),
    [
        (HostList("b", **DOWN), {"b.east.org"}),
        (HostList("b", hostname="controller"), {"b.east.org"}),
        (HostList("c", **DOWN), {"c.east.org", "c.west.org"}),
        (HostList("purged", **DOWN), {"b.east.org", "c.east.org", "c.west.org", "purged.east.org"}),
        (HostList("far", hostname="far"), set()),
    ],
)
def test_host_without_a_list_holds_every_host_that_it_may_be(other, held):
    hypervisors = seen(HostList("a", hostname="a.east.org"), other)
    hosts = (*(one.host for one in KNOWN), "purged.east.org", None)
    assert set(filter(hypervisors.silence, hosts)) == held
