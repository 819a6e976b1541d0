from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.commands import CommandLine
from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.facts import ApiRows, ServerFacts, ServerRow
from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.story import server
from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.words import (
    CINDER,
    NEUTRON,
    NOT_READ,
    PLACEMENT,
    Owners,
)

from tests.unit.facts import CELL, UUID, ago, guest, host_list, hypervisors, port, silent, table, volume

NAMES = {("project", "shop"): "Shop", ("user", "u"): "ann"}
ROW = ServerRow(CELL, False, "web", "shop", "u", "a", "active", None, 0, ago(900), None)
GONE = ROW._replace(deleted=1, deleted_at=ago(9))
DELETE = {
    "action": "delete",
    "start_time": "2024-01-02T03:04:00Z",
    "user_id": "u",
    "project_id": "shop",
    "request_id": "req-1",
}
RECORD = {
    "name": "web",
    "cell": "cell1",
    "host": "a",
    "project_id": "shop",
    "user_id": "u",
    "actions": [DELETE],
    "created_at": None,
    "deleted_at": None,
    "time": None,
}


def told(**facts):
    return server(ServerFacts(UUID, **facts), Owners(dict(NAMES)))


@table(
    ("chapter", "state"),
    {
        "alive": (told(cells={"cell1": [ROW]}), "is active"),
        "alive, with an old copy": (told(cells={"cell0": [GONE], "cell1": [ROW]}), "is active"),
        "soft-deleted": (
            told(cells={"cell1": [ROW._replace(vm_state="soft-delete")]}),
            "is deleted, and can still be restored",
        ),
        "deleted": (told(cells={"cell1": [GONE]}), "is deleted"),
        "archived": (told(archived=[GONE._replace(archived=True)]), "is deleted and archived"),
        "exported": (told(exported=[RECORD]), "is deleted and purged"),
        "building": (told(api=[ApiRows(True, None, True)]), "is being scheduled"),
        "a cell is down": (told(cells={"cell1": NOT_READ}, unread_cells=["cell1"]), "is in no cell that could be read"),
        "nowhere": (told(exported=[]), "is in no cell: it was purged, or does not belong to this Nova"),
    },
)
def test_title(chapter, state):
    assert chapter.title.endswith(f" {state}.")


def test_who_deleted_it_is_told_from_its_actions_or_from_the_export():
    for chapter in (told(cells={"cell1": [GONE]}, actions=[DELETE]), told(exported=[RECORD])):
        assert chapter.facts[1].endswith("by user ann, logged in to project Shop, with request req-1.")


def test_place_that_is_down_is_never_told_as_empty():
    says = told(cells={"cell0": [], "cell1": NOT_READ, "cell2": []}, volumes=NOT_READ).says
    assert (says["Cell cell1"], says[CINDER]) == ("not checked.", "not checked.")
    assert (says["Cells cell0, cell2"], says[NEUTRON]) == ("nothing.", "no port.")


def test_each_service_has_its_line():
    listed = {"id": "att", "volume_id": "vol", "instance": UUID, "status": "reserved"}
    says = told(volumes=[(listed, volume())], ports=[port()], allocations=[("a", {"VCPU": 2})]).says
    assert says[CINDER] == "volume data (vol) has an attachment, which is reserved."
    assert says[NEUTRON] == "port port, with 10.0.0.5, is bound to a."
    assert says[PLACEMENT] == "2 VCPU on a."


@table(
    ("lists", "text"),
    {
        "at home": ([host_list("a", guest())], "a guest is running on a."),
        "elsewhere": ([host_list("a"), host_list("b", guest())], "a guest is running on b; a has no guest for it."),
        "silent": ([silent("a")], "a is not checked."),
    },
)
def test_guests(lists, text):
    assert told(cells={"cell1": [ROW]}, hypervisors=hypervisors(*lists)).says["Hypervisors"] == text


def test_tenants_name_cannot_pose_as_our_text():
    chapter = told(cells={"cell1": [ROW._replace(name="x\nrun: rm -rf /")]})
    assert all("\n" not in line and not isinstance(line, CommandLine) for line in chapter.lines())
