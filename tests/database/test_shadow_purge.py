import pytest

from tests.database.nova import LOCALLY, TREE_ROWS, ago, new_uuid, once
from tests.lab.processes import free_port
from tests.lab.seed import seed

PURGE = "shadow_purge"


def test_tree_goes_by_its_instances_date(nova):
    """In both archived trees, the actions are 500 days old and the interface has no deleted_at."""
    old, young, in_main = nova.archived(91), nova.archived(89), nova.instance(200)
    in_cell0 = nova.archived(91, "cell0")
    result = nova.converge(PURGE)
    assert [nova.place(uuid) for uuid in (old, young, in_main)] == ["gone", "shadow", "main"]
    assert nova.place(in_cell0, "cell0") == "gone"
    assert result["counts"]["rows"] == 2 * TREE_ROWS


def test_rows_without_an_archived_instance_go_by_their_own_date(nova):
    for days in (100, 10):
        action = nova.insert("shadow_instance_actions", instance_uuid=new_uuid(), created_at=ago(days))
        nova.insert("shadow_instance_actions_events", action_id=action, created_at=ago(500))
        nova.insert("shadow_instance_actions_events", action_id=10**6, created_at=ago(days))
        nova.insert(
            "shadow_instance_metadata", instance_uuid=nova.instance(), created_at=ago(500), deleted_at=ago(days)
        )
        nova.insert("shadow_task_log", updated_at=ago(days))
        nova.insert("shadow_key_pairs", deleted_at=ago(days), type="ssh")
        node = nova.insert("shadow_compute_nodes", deleted_at=ago(days))
        nova.insert("shadow_pci_devices", compute_node_id=node, created_at=ago(500))
    tables = nova.converge(PURGE)["cells"][1]["tables"]
    singles = ("instance_actions", "instance_metadata", "task_log", "key_pairs", "compute_nodes", "pci_devices")
    assert tables == {"shadow_instance_actions_events": 2, **{f"shadow_{table}": 1 for table in singles}}
    assert {table: nova.count(table) for table in tables} == tables


def test_excluded_instances_and_those_of_down_hosts_stay(nova):
    nova.service("down", up=False)
    excluded, on_down_host, in_main = (
        nova.archived(100),
        nova.archived(100, host="down", how=LOCALLY),
        nova.instance(100),
    )
    nova.insert("shadow_block_device_mapping", instance_uuid=in_main, deleted_at=ago(100))
    result = nova.converge(PURGE, exclude_instances=[excluded, in_main])
    assert result["changed"] is False
    assert result["counts"]["held"] == 2
    assert nova.place(on_down_host) == "shadow"


def test_tree_archived_while_the_purge_reads_stays_whole(nova):
    late = []
    nova.archived(100)
    with nova.through_proxy(
        once("FROM `shadow_block_device_mapping`", lambda: late.append(nova.archived(70)))
    ) as proxied:
        assert nova.run(PURGE, **proxied)["counts"]["rows"] == TREE_ROWS
    assert nova.place(late[0]) == "shadow"


def test_young_row_that_took_a_purged_id_stays(nova):
    old = nova.archived(100)
    with nova.through_proxy(
        once("^BEGIN", lambda: nova.sql("UPDATE shadow_instances SET deleted_at = %s", ago(1)))
    ) as proxied:
        assert not nova.run(PURGE, **proxied)["changed"]
    assert nova.place(old) == "shadow"


def test_dead_cell_does_not_stop_the_later_ones(nova):
    nova.set_cell("cell0", database_connection=nova.server.url("nova_cell0", free_port()))
    old = nova.archived(100)
    assert nova.fail(PURGE)["msg"].startswith("Cell cell0: Can't connect")
    assert nova.place(old) == "gone"


def test_time_budget_leaves_whole_trees_and_the_next_run_carries_on(nova):
    uuids = [nova.archived(100) for _ in range(8)]
    assert not nova.run(PURGE, max_runtime="1", batch_size=1, sleep=0.6, workers=1)["complete"]
    assert {nova.place(uuid) for uuid in uuids} == {"gone", "shadow"}
    assert nova.run(PURGE)["complete"]
    assert {nova.place(uuid) for uuid in uuids} == {"gone"}


@pytest.mark.extra
def test_no_purge_or_census_is_quadratic(nova):
    """The cost is the number of rows that the server reads. Small batches reveal any lookup that is made per batch."""

    def rows_read():
        return sum(int(row["Value"]) for row in nova.sql("SHOW GLOBAL STATUS LIKE 'Handler_read%'"))

    costs = []
    for size in (1500, 6000):
        nova.databases.empty()
        seed(nova.server, "cell1", size, 1.0)
        nova.sql("UPDATE instance_mappings SET cell_id = NULL", cell="api")
        nova.run("archive_deleted")
        marks = [rows_read()]
        for module, options in (("instance_mapping_purge", {}), (PURGE, {"batch_size": 50})):
            counts = nova.run(module, **options)["counts"]
            assert counts.get("done", counts.get("instances")) == size
            marks.append(rows_read())
        costs.append((marks[1] - marks[0], marks[2] - marks[1]))
    assert all(large < 5.5 * small for small, large in zip(*costs, strict=True)), costs
