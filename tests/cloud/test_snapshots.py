"""Shelve snapshots that Nova itself has made, beside a user's own that look the same."""

import time

import pytest

from tests.cloud.lab import by_resource
from tests.cloud.stalled import ask
from tests.cloud.tickets import explain
from tests.lab.config import SQL
from tests.lab.http_faults import failing, sdk_requests
from tests.lab.processes import wait_for


@pytest.fixture(autouse=True)
def no_snapshots_afterwards(lab):
    yield
    for image in lab.admin.image.images():
        if image.name.endswith("-shelved"):
            lab.admin.image.delete_image(image)


def shelved(lab):
    """An admin shelves, so the snapshot is the admin's, and the server's owner cannot delete it."""
    lab.shelve(server := lab.boot())
    select = (
        "SELECT value FROM nova_cell1.instance_system_metadata WHERE instance_uuid = %s AND `key` = 'shelved_image_id'"
    )
    return server, SQL.value(select, server)


def test_lost_and_leaked_snapshots_are_reported_and_no_other_image(lab):
    (_healthy, _needed), (unlucky, lost), (dead, leaked), (back, outlived) = (shelved(lab) for _ in range(4))
    lab.admin.image.delete_image(lost)
    time.sleep(2)  # Nova and Glance keep whole seconds
    lab.call("nova", "POST", f"/servers/{back}/action", {"unshelve": None}, as_user=True)
    lab.reach(back, "ACTIVE")
    lab.wait_for_actions(back)
    own = lab.call("nova", "POST", f"/servers/{back}/action", {"createImage": {"name": "server-shelved"}}, as_user=True)
    wait_for(lambda: lab.admin.image.get_image(own["image_id"]).status == "active", "the user's snapshot")
    lab.delete(dead)
    lab.run("archive_deleted")
    with sdk_requests("glance") as requests:
        result = lab.converge("shelve_snapshot_info")
    assert by_resource(result, "kind") == {
        lost: "lost_snapshot",
        leaked: "leaked_snapshot",
        outlived: "leaked_snapshot",
    }
    assert {one["request"].split()[0] for one in requests} == {"GET"}
    assert by_resource(result, "urgent")[lost]
    assert by_resource(result, "command")[leaked] == f"openstack image delete {leaked}"
    assert by_resource(result, "details")[leaked]["image_bytes"] == lab.admin.image.get_image(leaked).size
    for subject, image in ((unlucky, lost), (lost, lost), (leaked, leaked), (dead, leaked), (back, outlived)):
        assert list(by_resource(explain(lab, subject))) == [image]
    assert "is no shelve snapshot" in explain(lab, own["image_id"])["text"]

    ask(lab, unlucky, "unshelve")
    wait_for(lambda: SQL.value("SELECT 1 FROM nova_cell1.instance_faults"), "the unshelve to fail")
    told = explain(lab, unlucky)["text"]
    assert f"{unlucky}) is in ERROR" in told
    assert lost in told.partition("Nova's last fault")[2].partition("UTC")[0]
    assert "nothing wrong" not in told


@pytest.mark.parametrize("refused", ["images", "tasks"])
def test_glance_that_may_hide_images_is_not_checked(lab, refused):
    with failing("glance", f"^GET /v2/{refused}", 403):
        result = lab.run("shelve_snapshot_info")
    assert "Glance" in result["not_checked"]
    assert result["complete"] is False
