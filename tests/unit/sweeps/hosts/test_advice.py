from collections import Counter

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.hosts.advice import (
    Waiting,
    new_names,
    renamed,
    renamed_node,
    stranded_resize,
    unmapped,
    unused_service,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.hosts.records import ComputeHost, OpenMove

from tests.unit.facts import CELL, OTHER, OTHER_CELL, UUID, host_records, node, outcome, service, table

OLD, UP = {"service": service("old", up=False), "servers": Counter(old=1)}, {"service": service("new", hours=9)}


@table(
    ("records", "names"),
    {
        "same node": (host_records(node("old"), node("new", "N", name="old"), old=OLD, new=UP), {"old": "new"}),
        "same address": (
            host_records(node("old", address="1"), node("new", "N", address="1"), old=OLD, new=UP),
            {"old": "new"},
        ),
        "a replacement with the same address": (
            host_records(node("old", address="1"), node("new", "N", address="1"), new=UP),
            {},
        ),
        "got a domain": (host_records(node("old"), old=OLD, **{"old.org": UP}), {"old": "old.org"}),
        "a namesake in another domain": (host_records(node("n.east"), **{"n.east": OLD, "n.west": UP}), {}),
        "unrelated": (host_records(node("old"), node("new", "N"), old=OLD, new=UP), {}),
        "Ironic": (host_records(node("old", ironic=True), node("new", "N", name="old"), old=OLD, new=UP), {}),
    },
)
def test_signs_of_a_rename(records, names):
    assert {old: new.name for old, new in new_names(records).items()} == names


@pytest.mark.parametrize(
    ("old", "to_delete"), [(OLD, "service-new"), ({"service": OLD["service"]}, "service-old"), ({}, None)]
)
def test_name_that_has_the_servers_stays(old, to_delete):
    records = host_records(node("old"), old=old, new=UP)
    found = renamed(records.host("old"), records.host("new"), Waiting())
    assert (found and found.reason.command.split()[-1]) == to_delete


def test_servers_that_wait_for_a_service_are_named_before_its_delete():
    found = unused_service(host_records().host("a"), service(up=False), Waiting([UUID], [OTHER]))
    assert UUID in found.reason.text
    assert OTHER in found.reason.text


@table(
    ("own", "command"),
    {
        "mapped": ({"mapped_to": CELL}, None),
        "not mapped": ({}, "discover_hosts"),
        "mapped to another cell": ({"mapped_to": OTHER_CELL}, "delete_host"),
        "down": ({"service": service(up=False)}, None),
    },
)
def test_unmapped_host(own, command):
    found = unmapped(host_records(a={"service": service(), **own}).host("a"))
    assert (found and found.reason.command.split()[2]) == command


def test_resize_is_stranded_only_without_its_sources_service():
    moves = [OpenMove(UUID, "a", True)]
    assert outcome(stranded_resize(ComputeHost("a", moves=moves), UUID)) == "report stranded_resize"
    assert stranded_resize(ComputeHost("a", service(up=False), moves=moves), UUID) is None


@pytest.mark.parametrize(("nodes", "expected"), [("a", None), ("z", "report renamed_host")])
def test_node_that_was_renamed_under_its_servers(nodes, expected):
    assert outcome(renamed_node(ComputeHost("a", service(), [node()], servers=Counter(nodes)))) == expected
