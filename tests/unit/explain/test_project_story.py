from ansible_collections.stacktidy.cleanup.plugins.module_utils._cloud.shapes import Quota
from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.project_story import (
    NOVA,
    GroupFacts,
    ProjectFacts,
    ProjectServer,
    Thing,
    group,
    project,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.words import CINDER, NEUTRON, NOT_READ, Owners

from tests.unit.facts import table

SERVERS = [
    ProjectServer("1", "web", "active", "a", "ann", 2, 512),
    ProjectServer("2", "old", "soft-delete", "b", "ann", 2, 512),
]
STOCK = {CINDER: [{"volumes": [Thing("v", "data", 5)], "snapshots": [], "backups": []}], NEUTRON: NOT_READ}


def story(exists=True, **quotas):
    facts = ProjectFacts("p", [exists], SERVERS, stock=STOCK, quotas={name: [one] for name, one in quotas.items()})
    return project(facts, Owners())


@table(
    ("chapter", "line", "trouble"),
    {
        "agrees": (story(Nova={"cores": Quota(2, 8)}), "cores: 2 used of 8. Really there: 2.", None),
        "full": (story(Nova={"instances": Quota(1, 1)}), "instances: 1 used of 1. Really there: 1.", "used up"),
        "drifted": (
            story(Cinder={"volumes": Quota(3, -1)}),
            "volumes: 3 used of no limit. Really there: 1.",
            "more than",
        ),
        "unread": (story(Neutron={"port": Quota(3, 9)}), "port: 3 used of 9. Really there: not checked.", None),
    },
)
def test_quota_stands_beside_what_is_really_there(chapter, line, trouble):
    assert list(chapter.lists.values()) == [[line]]
    assert [trouble in one.text for one in chapter.troubles] == ([True] if trouble else [])


def test_deleted_project_lists_what_is_left_and_what_could_not_be_read():
    chapter = story(exists=False, Neutron={"security_group": Quota(1, 10)})
    assert list(chapter.lists) == [
        f"Left: servers in {NOVA}",
        "Left: volumes in Cinder",
        "Left: security groups in Neutron",
    ]
    assert chapter.says[NEUTRON] == "not checked."
    assert chapter.hints


def grouped(policy, hosts, limit=10, per_host=1):
    return group(GroupFacts("g", "pair", "p", policy, per_host, SERVERS, 3, [limit], hosts), Owners())


@table(
    ("chapter", "trouble"),
    {
        "a soft-deleted member frees its host": (grouped("anti-affinity", ["a", "b"]), None),
        "every host taken": (grouped("anti-affinity", ["a"]), "no valid host"),
        "two for each host": (grouped("anti-affinity", ["a"], per_host=2), None),
        "soft policy": (grouped("soft-anti-affinity", ["a"]), None),
        "its host is down": (grouped("affinity", ["b"]), "down or disabled"),
        "hosts unread": (grouped("anti-affinity", NOT_READ), None),
        "quota": (grouped("affinity", ["a"], limit=1), "full for user ann"),
    },
)
def test_what_fills_a_group(chapter, trouble):
    assert chapter.lists["Members"] == ["web (1), active, on a"]
    assert [trouble in one.text for one in chapter.troubles] == ([True] if trouble else [])
