"""Tests which servers are moved back from the shadow tables, and which are refused."""

import pytest

from tests.database.nova import ago, new_uuid, once
from tests.lab.nova_databases import CELLS
from tests.lab.seed import seed


def cell_rows(nova):
    tables = [next(iter(row.values())) for row in nova.sql("SHOW TABLES")]
    kept = (table for table in tables if table not in ("tags", "console_auth_tokens"))  # no shadow tables
    return {table: sorted(map(str, nova.sql(f"SELECT * FROM {table}"))) for table in kept}


def mapping(nova, uuid):
    (row,) = nova.sql("SELECT * FROM instance_mappings WHERE instance_uuid = %s", uuid, cell="api")
    return row["cell_id"], row["project_id"], row.get("queued_for_delete", 1)


def test_archived_trees_come_back_row_for_row_and_no_other(nova):
    seed(nova.server, "cell1", 12)
    nova.sql("UPDATE instances SET power_state = 0, cleaned = 1 WHERE deleted <> 0")
    nova.sql("UPDATE migrations SET status = 'completed'")
    uuids = [row["uuid"] for row in nova.sql("SELECT uuid FROM instances WHERE deleted <> 0")]
    nova.run("archive_deleted", older_than="0", exclude_instances=uuids)
    before = cell_rows(nova)
    nova.run("archive_deleted", older_than="0")
    stays = nova.archived(cell="cell2", mapped_to="nothing")
    result = nova.converge("instance_unarchive", instance_uuids=[uuid.upper() for uuid in uuids])
    assert result["counts"]["done"] == len(uuids)
    assert cell_rows(nova) == before
    assert mapping(nova, uuids[0])[::2] == (CELLS["cell1"], 1)
    assert nova.place(stays, "cell2") == "shadow"
    assert f"nova_cleanup_exclude_instances: [{', '.join(uuids)}]" in result["advice"]
    assert not nova.run("archive_deleted", older_than="0", exclude_instances=uuids)["changed"]


@pytest.mark.parametrize(
    "columns",
    [
        {"host": "h", "power_state": 0, "cleaned": 1},
        {"host": None, "power_state": 0, "cleaned": 0},
        {"host": None, "power_state": 4, "cleaned": 0, "launched_at": ago(400), "shelved": True},
    ],
    ids=["cleaned", "never ran", "offloaded"],
)
def test_server_with_no_guest_comes_back_with_a_mapping_that_is_right(nova, columns):
    uuid = nova.archived(mapped_to=None, **columns)
    if "shelved" in columns:
        nova.sql("UPDATE shadow_instance_system_metadata SET `key` = 'shelved_at'")
    nova.converge("instance_unarchive", instance_uuids=[uuid])
    assert nova.place(uuid) == "main"
    assert mapping(nova, uuid) == (CELLS["cell1"], "project", 1)


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        ("UPDATE shadow_instances SET power_state = 1 WHERE uuid = '{}'", "not known to be destroyed"),
        (
            "DELETE FROM shadow_instance_actions_events ORDER BY id DESC LIMIT 1;"
            "UPDATE shadow_instances SET launched_at = NULL WHERE uuid = '{}'",
            "not known to be destroyed",
        ),
        ("UPDATE shadow_instances SET host = NULL, power_state = 1 WHERE uuid = '{}'", "not known to be destroyed"),
        (
            "INSERT INTO shadow_migrations SET id = 7, instance_uuid = '{}', status = 'done', source_compute = 'old'",
            "virsh list --all on old",
        ),
        ("UPDATE shadow_instances SET power_state = 1, host = 'serviceless' WHERE uuid = '{}'", "on serviceless"),
        ("UPDATE shadow_instances SET deleted = 0 WHERE uuid = '{}'", "not marked deleted"),
        ("DELETE FROM shadow_instance_extra WHERE instance_uuid = '{}'", "no row in instance_extra"),
        ("UPDATE shadow_instance_extra SET flavor = NULL WHERE instance_uuid = '{}'", "no row in instance_extra"),
        (
            "UPDATE shadow_instance_extra SET id = (SELECT MAX(id) FROM instance_extra) WHERE instance_uuid = '{}'",
            "is taken",
        ),
        ("INSERT INTO nova_cell2.shadow_instances SET id = 1, uuid = '{}'", "more than one row"),
        ("INSERT INTO nova_cell2.instances SET deleted = 0, uuid = '{}'", "It is alive"),
        ("DELETE FROM shadow_instances WHERE uuid = '{}'", "No cell has it"),
    ],
)
def test_refusal_changes_nothing_and_its_advice_works(nova, edit, why):
    nova.service("h", up=True), nova.service("old", up=True)
    sound, uuid = (nova.archived(host="h", power_state=0, launched_at=ago(400), mapped_to="nothing") for _ in range(2))
    nova.instance()
    nova.sql(edit.format(uuid))
    before = nova.snapshot()
    result = nova.fail("instance_unarchive", instance_uuids=[sound, uuid])
    assert why in result["msg"]
    assert result["changed"] is False
    assert nova.snapshot() == before
    if cure := result["msg"].partition("run in cell cell1: ")[2]:
        nova.sql(cure)
    if cure or "hold_down_hosts=false" in result["msg"]:
        options = {"instance_uuids": [sound, uuid], "hold_down_hosts": bool(cure)}
        assert nova.run("instance_unarchive", **options)["counts"]["done"] == 2


def test_next_call_finishes_one_that_lost_the_api_database_halfway(nova):
    uuid = nova.archived(mapped_to="nothing")
    nova.sql(
        "CREATE TRIGGER outage BEFORE INSERT ON instance_mappings FOR EACH ROW SIGNAL SQLSTATE '45000'", cell="api"
    )
    result = nova.fail("instance_unarchive", instance_uuids=[uuid])
    assert result["changed"] is True
    assert "but not its mapping" in result["msg"]
    nova.sql("DROP TRIGGER outage", cell="api")
    nova.converge("instance_unarchive", instance_uuids=[uuid])
    assert mapping(nova, uuid)[0] == CELLS["cell1"]


def test_tree_that_is_purged_in_part_meanwhile_does_not_come_back_in_part(nova):
    uuid = nova.archived(mapped_to="nothing")
    with nova.through_proxy(once("^BEGIN", lambda: nova.sql("DELETE FROM shadow_instance_extra"))) as proxied:
        assert "purged meanwhile" in nova.fail("instance_unarchive", instance_uuids=[uuid], **proxied)["msg"]
    assert nova.count("instances") == 0
    assert nova.api_count(uuid) == 0


def test_cells_and_the_limit_are_kept_to(nova):
    uuid = nova.archived()
    assert "not among the cells" in nova.fail("instance_unarchive", instance_uuids=[uuid], cells=["cell2"])["msg"]
    assert "limit is 1000" in nova.fail("instance_unarchive", instance_uuids=[new_uuid() for _ in range(1001)])["msg"]
