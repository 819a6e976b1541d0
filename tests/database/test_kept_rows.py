"""Rows that are marked deleted but must be kept, and rows that have no date but must be removed."""

import pytest

from tests.database.nova import TREE_ROWS, ago, held, new_uuid, once

ARCHIVE, PURGE, REPAIR = "archive_deleted", "shadow_purge", "instance_mapping_repair"
OLD = {"deleted": 1, "deleted_at": ago(100)}


def test_revived_server_keeps_all_its_rows_and_is_reported_until_they_are_mended(nova):
    revived, healthy = nova.revived(), nova.instance()
    for uuid in (revived, healthy):
        nova.insert("instance_metadata", instance_uuid=uuid, **OLD)
    result = nova.converge(ARCHIVE, discard_older_than="90d")
    assert nova.place(revived) == "main"
    assert nova.sql("SELECT instance_uuid FROM instance_metadata") == [{"instance_uuid": revived}]
    assert held(result) == {revived: "revived"}
    (finding,) = (finding for finding in nova.run(REPAIR)["findings"] if finding["action"] == "report")
    assert finding["kind"] == "revived_server"
    assert finding["instance_uuid"] == revived
    assert "set deleted to 0" in finding["reason"]
    for table in finding["evidence"].partition("its rows in ")[2].partition(" are marked")[0].split(", "):
        nova.sql(f"UPDATE {table} SET deleted = 0, deleted_at = NULL")
    assert nova.run(REPAIR)["findings"] == []


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE instance_extra SET deleted = id",
        "DELETE FROM instance_extra",
        "UPDATE instance_info_caches SET deleted = id",
        "UPDATE instance_id_mappings SET deleted = id",
        "UPDATE instance_system_metadata SET deleted = id",
        "UPDATE block_device_mapping SET deleted = id, boot_index = 0",
    ],
)
def test_server_that_was_mended_only_in_part_still_keeps_its_rows(nova, damage):
    uuid = nova.instance()
    nova.insert("virtual_interfaces", instance_uuid=uuid, address=new_uuid(), **OLD)
    nova.sql(damage)
    assert not nova.run(ARCHIVE, older_than="0")["changed"]
    assert [finding["kind"] for finding in nova.run(REPAIR)["findings"]] == ["revived_server"]


def test_server_revived_just_before_the_batch_keeps_its_deleted_rows(nova):
    nova.insert("instance_metadata", instance_uuid=nova.instance(), **OLD)
    with nova.through_proxy(once("^BEGIN", lambda: nova.sql("UPDATE instance_extra SET deleted = id"))) as proxied:
        assert not nova.run(ARCHIVE, **proxied)["changed"]


@pytest.mark.parametrize("table", ["instance_system_metadata", "migrations"])
def test_marked_row_that_nova_still_loads_stays_with_its_live_server(nova, table):
    uuid = nova.instance()
    for name in (table, "instance_metadata"):
        nova.insert(name, instance_uuid=uuid, **OLD)
    assert nova.converge(ARCHIVE)["cells"][1]["tables"] == {"instance_metadata": 1}


def test_purge_keeps_the_shadow_rows_that_could_mend_a_revived_server(nova):
    whole_tree, one_row, healthy = nova.archived(100), nova.instance(), nova.instance()
    nova.insert("instances", uuid=whole_tree)
    nova.sql("DELETE FROM instance_extra WHERE instance_uuid = %s", one_row)
    for uuid in (one_row, healthy):
        nova.insert("shadow_instance_extra", instance_uuid=uuid, **OLD)
    result = nova.converge(PURGE)
    assert result["cells"][1]["tables"] == {"shadow_instance_extra": 1}
    assert set(held(result)) == {whole_tree, one_row}
    assert nova.rows_of(whole_tree) == (1, TREE_ROWS)


def test_exclusion_covers_the_deleted_rows_of_a_live_server(nova):
    uuid = nova.instance()
    for table in ("instance_metadata", "block_device_mapping", "instance_faults"):
        nova.insert(table, instance_uuid=uuid, **OLD)
    nova.sql("UPDATE instance_actions_events SET deleted = id, deleted_at = %s", ago(100))
    result = nova.run(ARCHIVE, exclude_instances=[uuid], discard_older_than="90d")
    assert not result["changed"]
    assert result["counts"]["held"] == 1
    assert nova.run(ARCHIVE)["counts"]["rows"] == 4


def test_each_hosts_newest_task_log_row_stays_at_any_age(nova):
    def audit(host, days, ending=None):
        period = {"period_beginning": ago(days + 30), "period_ending": ago(ending or days)}
        return nova.insert("task_log", task_name="instance_usage_audit", host=host, updated_at=ago(days), **period)

    _old, newest, only = audit("a", 100), audit("a", 70), audit("b", 400)
    # This host changed from daily to monthly audits, so its newest row is not the row of its latest period.
    _daily, latest_period, last_written = audit("c", 72), audit("c", 71), audit("c", 70, ending=90)
    nova.converge(ARCHIVE, older_than="0")
    assert [row["id"] for row in nova.sql("SELECT id FROM task_log ORDER BY id")] == [
        newest,
        only,
        latest_period,
        last_written,
    ]


def test_undated_delete_goes_by_its_last_update(nova):
    old, young, never_updated = (nova.instance(updated_at=updated) for updated in (ago(70), ago(2), None))
    nova.sql("UPDATE instances SET deleted = 1")
    assert list(nova.run("cell_info")["cells"][1]["backlog"]["deleted"].values()) == [1, 0, 1, 0, 1]
    nova.converge(ARCHIVE, discard_older_than="90d")
    assert [nova.place(uuid) for uuid in (old, young, never_updated)] == ["shadow", "main", "gone"]


def test_undated_row_of_a_live_server_goes_by_its_last_update(nova):
    uuid = nova.instance()
    for days in (70, 2):
        nova.insert("instance_metadata", instance_uuid=uuid, deleted=1, updated_at=ago(days))
    assert nova.converge(ARCHIVE)["cells"][1]["tables"] == {"instance_metadata": 1}


def test_sweeps_count_an_undated_deletes_age_from_its_last_update(nova):
    old, young = (nova.archived(updated_at=ago(days)) for days in (2, 0))
    nova.sql("UPDATE shadow_instances SET deleted_at = NULL")
    nova.run("instance_mapping_purge")
    assert nova.api_count(old) == 0
    assert nova.api_count(young) == 3


def test_delete_with_no_date_at_all_is_named(nova):
    uuid = nova.instance(70, created_at=None, deleted_at=None)
    assert held(nova.converge(ARCHIVE))[uuid] == "no_age"
    nova.run(ARCHIVE, older_than="0")
    assert nova.place(uuid) == "shadow"


def test_excluded_compute_nodes_stay_in_both_tables(nova):
    kept = [new_uuid(), new_uuid()]
    for table, uuid in zip(("compute_nodes", "shadow_compute_nodes"), kept, strict=True):
        for one in (uuid, new_uuid()):
            nova.insert(table, uuid=one, host=one, **OLD)
    nova.converge(ARCHIVE, discard_older_than="90d", exclude_compute_nodes=kept)
    nova.converge(PURGE, exclude_compute_nodes=kept)
    left = nova.sql("SELECT uuid FROM compute_nodes; SELECT uuid FROM shadow_compute_nodes")
    assert [row["uuid"] for row in left] == kept
