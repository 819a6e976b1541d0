"""Tests what the mapping repair fixes or reports, apart from the instance mappings themselves."""

import re

import pytest

from tests.database.nova import ago, new_uuid, once
from tests.lab.seed import seed

REPAIR = "instance_mapping_repair"


def kinds(result):
    return sorted((finding["kind"], finding["outcome"]) for finding in result["findings"])


def set_mark(nova, uuid, mark):
    nova.sql("UPDATE instance_mappings SET queued_for_delete = %s WHERE instance_uuid = %s", mark, uuid, cell="api")
    return uuid


def mark_of(nova, uuid):
    return nova.server.value("SELECT queued_for_delete FROM nova_api.instance_mappings WHERE instance_uuid = %s", uuid)


@pytest.mark.since(18)
def test_wrong_queued_for_delete_is_mended_and_the_journal_undoes_it(nova, tmp_path):
    restorable = {"vm_state": "soft-delete", "deleted_at": ago(1)}
    expected = {
        set_mark(nova, nova.instance(), None): 0,
        set_mark(nova, nova.instance(), 1): 0,
        set_mark(nova, nova.instance(mapped_to="cell2", host="h"), 1): 0,
        set_mark(nova, nova.instance(2), 0): 1,
        set_mark(nova, nova.instance(2), None): 1,
        set_mark(nova, nova.instance(**restorable), 0): 1,
        set_mark(nova, nova.instance(**restorable), 1): 1,
        set_mark(nova, nova.instance(task_state="deleting", updated_at=ago(0)), 1): 1,
        set_mark(nova, nova.instance(task_state="restoring", updated_at=ago(0), **restorable), 0): 0,
        # This server may be alive in the cell that its mapping names, in a database that we were not given.
        set_mark(nova, nova.instance(2, mapped_to="cell2"), 0): 0,
    }
    before = nova.snapshot()
    assert nova.converge(REPAIR, journal=tmp_path / "journal")["counts"]["done"] == 6
    assert {uuid: mark_of(nova, uuid) for uuid in expected} == expected
    nova.run("journal_restore", journal=tmp_path / "journal")
    assert nova.snapshot() == before


@pytest.mark.since(18)
def test_thousands_of_wrong_marks_pass_the_cap_and_go_in_batches(nova):
    seed(nova.server, "cell1", 2000)
    nova.sql("UPDATE instance_mappings SET queued_for_delete = NULL", cell="api")
    statements = []
    with nova.through_proxy(statements.append, "api") as proxied:
        result = nova.run(REPAIR, **proxied)
    assert result["counts"]["found"] == 2000
    assert result["counts"]["done"] == 2000
    assert result["changes_against_cap"] == 0
    assert nova.count("instance_mappings WHERE queued_for_delete = 1", "api") == 1000
    assert nova.count("instance_mappings WHERE queued_for_delete = 0", "api") == 1000
    assert len(statements) < 160


@pytest.mark.since(18)
@pytest.mark.parametrize(("mark", "moment"), [(0, "FROM instance_mappings"), (None, "^BEGIN")])
def test_mark_of_a_server_that_is_deleted_during_the_run_stays(nova, mark, moment):
    uuid = set_mark(nova, nova.instance(), mark)

    def delete():
        nova.sql("UPDATE instances SET task_state = 'deleting', updated_at = %s", ago(0))
        set_mark(nova, uuid, 1)

    with nova.through_proxy(once(moment, delete), "api") as proxied:
        assert not nova.run(REPAIR, **proxied)["changed"]
    assert mark_of(nova, uuid) == 1


@pytest.mark.since(18)
@pytest.mark.parametrize(
    ("cell", "mapped_to", "vm_state"),
    [("cell1", None, "building"), ("cell1", "same", "building"), ("cell0", None, "error")],
)
def test_server_that_its_owner_deleted_is_not_brought_back(nova, cell, mapped_to, vm_state):
    uuid = set_mark(nova, nova.instance(None, cell, mapped_to, vm_state=vm_state), 1)
    result = nova.converge(REPAIR)
    assert not result["changed"]
    assert kinds(result) == [("unfinished_delete", "skipped")]
    assert f"openstack server delete {uuid}" in result["findings"][0]["reason"]


def test_lost_request_spec_is_reported_beside_the_mended_mapping(nova):
    nova.instance(mapped_to="nothing")
    assert kinds(nova.converge(REPAIR)) == [("broken_mapping", "done"), ("lost_request_spec", "skipped")]
    assert kinds(nova.run(REPAIR)) == [("lost_request_spec", "skipped")]


@pytest.mark.parametrize("mapped_to", ["cell0", "cell1"])
def test_live_twin_in_cell0_is_reported_with_its_cure(nova, mapped_to):
    uuid = nova.instance(None, "cell0", "nothing", nova.instance(mapped_to=mapped_to), vm_state="error")
    result = nova.converge(REPAIR)
    assert kinds(result) == [("duplicate_server", "skipped")]
    nova.sql(re.search("UPDATE .*", result["findings"][0]["reason"])[0], cell="cell0")
    nova.run(REPAIR), nova.run("archive_deleted")
    assert nova.place(uuid, "cell0") == "shadow"
    (instance,) = nova.run("instance_info", instance_uuids=[uuid])["instances"]
    assert instance["cell"] == "cell1"
    assert instance["mapping"] == "ok"
    assert nova.api_count(uuid) == 3


@pytest.mark.since(20)
def test_copy_from_a_resize_between_cells_is_reported_only_once_that_is_over(nova):
    uuid = nova.instance(None, "cell2", "nothing", nova.instance(vm_state="resized"), hidden=True)
    nova.insert("migrations", instance_uuid=uuid, status="finished", created_at=ago(400))
    assert nova.run(REPAIR)["findings"] == []
    nova.sql("UPDATE instances SET vm_state = 'active'")
    assert kinds(nova.run(REPAIR)) == [("duplicate_server", "skipped")]
    nova.sql("DELETE FROM migrations; UPDATE instances SET updated_at = %s", ago(2))
    assert kinds(nova.run(REPAIR)) == [("duplicate_server", "skipped")]


@pytest.mark.parametrize("edit", ["vm_state = 'deleted'", "deleted = NULL", "task_state = 'deleting'"])
def test_half_deleted_server_is_reported_and_keeps_its_rows(nova, edit):
    uuid = nova.instance()
    nova.sql(f"UPDATE instances SET {edit}")
    assert kinds(nova.converge(REPAIR)) == [("half_deleted_server", "skipped")]
    nova.run("archive_deleted", older_than="0"), nova.run("instance_mapping_purge", older_than="0")
    assert nova.place(uuid) == "main"
    assert nova.api_count(uuid) == 3


def test_healthy_cloud_gives_no_findings(nova):
    seed(nova.server, "cell1", 200)
    nova.api_rows(new_uuid(), "cell1", queued=True)
    assert nova.run(REPAIR, older_than="0")["findings"] == []
