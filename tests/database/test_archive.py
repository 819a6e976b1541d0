import random
from datetime import timedelta

import pymysql
import pytest

from tests.database.nova import BY_HOST, LOCALLY, TREE_ROWS, ago, deletes_from, once
from tests.lab.nova_databases import CELL_UUIDS, CELLS
from tests.lab.processes import free_port
from tests.lab.seed import seed

ARCHIVE = "archive_deleted"


@pytest.mark.slow
@pytest.mark.since(27)
@pytest.mark.parametrize(
    ("flags", "options"),
    [
        pytest.param([], {"older_than": "0", "task_log": False}, marks=pytest.mark.extra),
        (["--task-log", "--before", "2025-03-01"], {"before": "2025-03-01"}),
    ],
)
def test_result_equals_nova_manage_row_for_row(nova, flags, options):
    def fill():
        nova.databases.empty()
        for cell in CELLS:
            nova.sql(
                "SET foreign_key_checks = 0;" + "".join(f"TRUNCATE {t};" for t in api_tables if cell == "cell0"),
                cell="api",
            )
            seed(nova.server, cell, 40)
            nova.sql("DELETE FROM task_log WHERE id > 20", cell=cell)

    api_tables = ("instance_mappings", "request_specs", "instance_group_member")
    fill()
    start = nova.snapshot()
    nova.databases.run_manage("db", "archive_deleted_rows", "--until-complete", "--all-cells", *flags, codes=(1,))
    theirs = nova.snapshot()
    fill()
    assert nova.snapshot() == start
    result = nova.converge(ARCHIVE, **options)
    assert nova.snapshot() == theirs
    assert result["counts"]["instances"] == 60
    assert result["counts"]["rows"] == sum(len(rows) for table, rows in theirs.items() if ".shadow_" in table)


def test_default_run_does_every_cell_and_spares_the_live_and_the_young(nova):
    """The interfaces, actions and events are not marked deleted."""
    nova.set_cell("cell2", name=None)
    old, young, live = ({cell: nova.instance(age, cell) for cell in CELLS} for age in (63, 61, None))
    result = nova.converge(ARCHIVE)
    for cell in CELLS:
        assert nova.place(old[cell], cell) == "shadow"
        assert nova.api_count(old[cell]) == 0
        for kept in (young[cell], live[cell]):
            assert nova.place(kept, cell) == "main"
            assert nova.api_count(kept) == 3
    assert [cell["name"] for cell in result["cells"]] == ["cell0", "cell1", CELL_UUIDS["cell2"]]
    assert result["counts"]["rows"] == 3 * TREE_ROWS
    assert result["counts"]["api_rows"] == 9
    assert result["complete"] is True


@pytest.mark.since(17)
def test_disabled_cell_is_archived(nova):
    nova.set_cell("cell2", disabled=True)
    old = nova.instance(70, "cell2")
    nova.run(ARCHIVE)
    assert nova.place(old, "cell2") == "shadow"


def test_cells_limits_what_is_changed(nova):
    one, two = nova.instance(70), nova.instance(70, "cell2")
    result = nova.run(ARCHIVE, cells=[CELL_UUIDS["cell1"].upper()], diff=True)
    assert nova.place(one) == "shadow"
    assert nova.place(two, "cell2") == "main"
    assert "cell1: instances: 1 rows" in result["diff"]["prepared"]


def test_deleted_row_of_a_live_instance_moves_alone(nova):
    live = nova.instance()
    nova.insert("instance_metadata", instance_uuid=live, deleted=1, deleted_at=ago(70))
    nova.insert("instance_metadata", instance_uuid=live, deleted=1, deleted_at=ago(2))
    nova.insert("instance_metadata", instance_uuid=live, deleted_at=ago(70))
    assert nova.converge(ARCHIVE)["cells"][1]["tables"] == {"instance_metadata": 1}
    assert nova.place(live) == "main"


def test_old_row_of_an_instance_that_stays_does_not_go_ahead(nova):
    young, excluded = nova.instance(2), nova.instance(70)
    nova.insert("instance_metadata", instance_uuid=young, deleted=1, deleted_at=ago(70))
    result = nova.converge(ARCHIVE, exclude_instances=[excluded.upper()], discard_older_than="35d")
    assert not result["changed"]
    (held,) = result["cells"][1]["held"]
    assert held["instance_uuid"] == excluded
    assert held["reason_code"] == "excluded"


def test_device_that_names_a_deleted_instance_stays(nova):
    old = nova.instance(70)
    nova.insert("pci_devices", compute_node_id=nova.insert("compute_nodes"), instance_uuid=old)
    nova.converge(ARCHIVE)
    assert nova.place(old) == "shadow"
    assert nova.count("pci_devices") == 1


def test_devices_and_nodes_that_a_live_instance_uses_stay(nova):
    gone = {"deleted": 1, "deleted_at": ago(70)}
    named, holding, free = (nova.insert("compute_nodes", host=h, hypervisor_hostname=h, **gone) for h in "abc")
    live = nova.instance(compute_id=named, host="a", node="a")
    nova.insert("pci_devices", compute_node_id=holding, instance_uuid=live)
    nova.insert("pci_devices", compute_node_id=nova.insert("compute_nodes"), instance_uuid=live, **gone)
    nova.insert("pci_devices", compute_node_id=free, **gone)
    assert nova.converge(ARCHIVE)["cells"][1]["tables"] == {"compute_nodes": 1, "pci_devices": 1}
    assert [row["id"] for row in nova.sql("SELECT id FROM shadow_compute_nodes")] == [free]


@pytest.mark.parametrize("check_mode", [False, True])
def test_clash_in_a_shadow_table_is_named_and_loses_nothing(nova, check_mode):
    """The rows differ only in upper and lower case, which the collation ignores."""
    first, clashing, last = (nova.instance(70) for _ in range(3))
    (row,) = nova.sql("SELECT * FROM instance_system_metadata WHERE instance_uuid = %s", clashing)
    nova.sql("UPDATE instance_system_metadata SET value = 'a' WHERE id = %s", row["id"])
    nova.insert("shadow_instance_system_metadata", **{**row, "value": "A"})
    result = nova.fail(ARCHIVE, check_mode=check_mode)
    assert f"instance {clashing} stays" in result["msg"]
    assert f"shadow_instance_system_metadata already holds a different row with id {row['id']}" in result["msg"]
    assert result["changed"] is True
    assert result["complete"] is False
    assert result["counts"]["instances"] == 2
    assert nova.rows_of(clashing) == (TREE_ROWS, 1)
    assert nova.api_count(clashing) == 3
    assert {nova.place(first), nova.place(last)} == {"main" if check_mode else "shadow"}


def test_very_same_row_in_both_tables_is_recognised(nova):
    old, other = nova.instance(70), nova.instance(70)
    nova.insert("shadow_instances", **nova.sql("SELECT * FROM instances WHERE uuid = %s", old)[0])
    nova.converge(ARCHIVE)
    assert nova.place(old) == "shadow"
    assert nova.place(other) == "shadow"


def test_row_deleted_between_copy_and_delete_is_not_lost(nova):
    live = nova.instance()
    nova.insert("instance_metadata", instance_uuid=live, deleted=1, deleted_at=ago(70))
    late = nova.insert("instance_metadata", instance_uuid=live)
    mark = "UPDATE instance_metadata SET deleted = id, deleted_at = '2020-01-01' WHERE id = %s"
    with nova.through_proxy(
        hook := once("INSERT INTO `shadow_instance_metadata`", lambda: nova.sql(mark, late))
    ) as proxied:
        nova.run(ARCHIVE, **proxied)
    assert hook.fired
    assert [row["id"] for row in nova.sql("SELECT id FROM instance_metadata")] == [late]
    assert nova.count("shadow_instance_metadata") == 1


def test_child_that_a_host_adds_during_the_move_goes_too(nova):
    old = nova.instance(70)
    add = "INSERT INTO instance_metadata (instance_uuid, deleted) VALUES (%s, 0)"
    with nova.through_proxy(once("^INSERT INTO", lambda: nova.sql(add, old))) as proxied:
        assert nova.run(ARCHIVE, **proxied)["counts"]["rows"] == TREE_ROWS + 1
    assert nova.place(old) == "shadow"
    assert nova.count("shadow_instance_metadata") == 1


def test_instance_undeleted_just_before_its_batch_stays(nova):
    old = nova.instance(70)
    with nova.through_proxy(once("^BEGIN", lambda: nova.sql("UPDATE instances SET deleted = 0"))) as proxied:
        assert nova.run(ARCHIVE, **proxied)["counts"]["instances"] == 0
    assert nova.count("instances") == 1
    assert nova.api_count(old) == 3


def test_instance_cannot_be_undeleted_between_its_last_check_and_its_move(nova):
    old, refusals = nova.instance(70), []

    def undelete():
        try:
            nova.sql("SET innodb_lock_wait_timeout = 1; UPDATE instances SET deleted = 0")
        except pymysql.OperationalError as error:
            refusals.append(error.args[1])

    with nova.through_proxy(once("GROUP_CONCAT.`id`", undelete)) as proxied:
        nova.run(ARCHIVE, **proxied)
    assert [refusal.startswith("Lock wait timeout") for refusal in refusals] == [True]
    assert nova.place(old) == "shadow"


def test_large_backlog_goes_in_small_transactions_and_few_statements(nova):
    """Scaled down. The benchmark measures the times."""
    seed(nova.server, "cell1", 3000, 0.8)
    statements = []
    with nova.through_proxy(statements.append) as proxied:
        assert nova.run(ARCHIVE, batch_size=200, **proxied)["counts"]["instances"] == 2400
    batches = deletes_from("instances", statements)
    assert sum(batches) == 2400
    assert max(batches) <= 200
    assert len(statements) < 10 * len(batches) + 150


def test_only_old_task_log_rows_move(nova):
    old, _young = (
        nova.insert("task_log", task_name="audit", host="h", period_ending=ago(days), updated_at=ago(days))
        for days in (70, 2)
    )
    assert not nova.run(ARCHIVE, task_log=False)["changed"]
    nova.converge(ARCHIVE)
    assert [row["id"] for row in nova.sql("SELECT id FROM shadow_task_log")] == [old]
    assert nova.count("task_log") == 1


def test_old_trees_are_discarded_and_middling_ones_copied(nova):
    ancient, old, young = nova.instance(100), nova.instance(70), nova.instance(2)
    result = nova.converge(ARCHIVE, discard_older_than="90d")
    assert [nova.place(uuid) for uuid in (ancient, old, young)] == ["gone", "shadow", "main"]
    assert nova.api_count(ancient) == 0
    assert result["counts"]["discarded_rows"] == TREE_ROWS
    assert "notes" not in result


def test_discard_age_below_archive_age_warns_and_spares_the_young(nova):
    old, young = nova.instance(70), nova.instance(20)
    assert "nothing will be kept" in nova.converge(ARCHIVE, discard_older_than="10d")["notes"][0]
    assert nova.place(old) == "gone"
    assert nova.place(young) == "main"


def test_retired_and_unknown_tables_do_not_stop_the_archive_and_backups_are_untouched(nova):
    old = nova.instance(70)
    nova.insert("fixed_ips", instance_uuid=old)
    nova.insert("key_pairs", deleted=1, deleted_at=ago(400), type="ssh")
    nova.sql(
        "CREATE TABLE `my% backup` AS SELECT * FROM instances;"
        "CREATE TABLE `shadow_my% backup` AS SELECT * FROM instances"
    )
    nova.converge(ARCHIVE)
    assert nova.place(old) == "shadow"
    assert nova.count("shadow_fixed_ips") == 1
    assert nova.count("key_pairs") == 1
    nova.run("shadow_purge", older_than="0")
    assert nova.count("`my% backup`") == 1
    assert nova.count("`shadow_my% backup`") == 1


def test_operators_table_that_refers_to_an_instance_holds_only_that_one(nova):
    noted, other = nova.instance(70), nova.instance(70)
    nova.sql("CREATE TABLE notes (u VARCHAR(36), FOREIGN KEY (u) REFERENCES instances (uuid) ON DELETE CASCADE)")
    nova.sql("INSERT INTO notes VALUES (%s)", noted)
    assert f"instance {noted} stays where it is. A row in notes" in nova.fail(ARCHIVE)["msg"]
    assert nova.place(noted) == "main"
    assert nova.place(other) == "shadow"
    assert nova.count("notes") == 1


def test_dates_mean_what_they_say(nova):
    """nova-manage reads '30 days ago' as a future date, and ignores an offset."""
    uuid = nova.instance(10)
    deleted_at = nova.sql("SELECT deleted_at FROM instances")[0]["deleted_at"]
    an_hour_later = (deleted_at + timedelta(hours=1)).isoformat()
    assert not nova.run(ARCHIVE, older_than="30 days ago")["changed"]
    assert not nova.run(ARCHIVE, before=f"{an_hour_later}+02:00")["changed"]
    assert not nova.run(ARCHIVE, before=f"{deleted_at}")["changed"]
    nova.run(ARCHIVE, before=an_hour_later)
    assert nova.place(uuid) == "shadow"


def test_stale_tags_and_unmarked_id_mappings_go(nova):
    old, archived, live, elsewhere = nova.instance(70), nova.archived(), nova.instance(), nova.instance(cell="cell2")
    for uuid in (old, archived, live):
        for tag in "ab":
            nova.insert("tags", resource_id=uuid, tag=tag)
    for uuid in (old, archived, elsewhere):
        nova.insert("instance_id_mappings", uuid=uuid, created_at=ago(500))
    nova.converge(ARCHIVE)
    assert {row["resource_id"] for row in nova.sql("SELECT * FROM tags")} == {live}
    assert {row["uuid"] for row in nova.sql("SELECT * FROM instance_id_mappings")} == {live, elsewhere}


def test_columns_that_the_models_dropped_are_copied(nova):
    nova.instance(70, internal_id=7)
    nova.run(ARCHIVE)
    assert nova.sql("SELECT internal_id FROM shadow_instances") == [{"internal_id": 7}]


def test_dead_cell_does_not_stop_the_later_ones(nova):
    nova.set_cell("cell1", database_connection=nova.server.url("nova_cell1", free_port()))
    old = nova.instance(70, "cell2")
    result = nova.fail(ARCHIVE)
    assert result["msg"].startswith("Cell cell1: Can't connect")
    assert nova.place(old, "cell2") == "shadow"
    assert result["changed"] is True
    assert result["complete"] is False


def test_api_rows_stay_unless_they_are_this_copys(nova):
    moved = nova.instance(70, mapped_to="cell1")
    nova.instance(None, "cell2", mapped_to="nothing", uuid=moved)
    elsewhere, no_cell, rebuilding = (
        nova.instance(70, mapped_to="cell2"),
        nova.instance(70, mapped_to=None),
        nova.instance(70),
    )
    nova.insert("build_requests", "api", instance_uuid=rebuilding)
    nova.converge(ARCHIVE, cells=["cell1"])
    for uuid in (moved, elsewhere, no_cell, rebuilding):
        assert nova.place(uuid) == "shadow"
        assert nova.api_count(uuid) == 3
    assert nova.place(moved, "cell2") == "main"


def test_tree_whose_mapping_stays_is_not_discarded_since_it_proves_the_mapping_an_orphan(nova):
    ordinary, unmapped = nova.instance(100), nova.instance(100, mapped_to=None)
    assert nova.converge(ARCHIVE, discard_older_than="90d")["counts"]["discarded_instances"] == 1
    nova.run("instance_mapping_purge")
    assert nova.place(ordinary) == "gone"
    assert nova.place(unmapped) == "shadow"
    assert nova.api_count(unmapped) == 0


def test_giant_tree_goes_alone_and_is_named(nova):
    small = [nova.instance(70) for _ in range(6)]
    giant = small.pop(3)
    digits = "(" + " UNION ALL ".join(f"SELECT {n}" for n in range(10)) + ")"
    nova.sql(
        "INSERT INTO instance_actions_events (action_id) SELECT id FROM instance_actions, "
        + ", ".join(f"{digits} {name}" for name in "abcde")
        + " WHERE instance_uuid = %s",
        giant,
    )
    result = nova.run(ARCHIVE)
    assert f"instance {giant} has {100_000 + TREE_ROWS} rows" in result["notes"][0]
    assert result["counts"]["instances"] == 6
    assert nova.rows_of(giant) == (0, 100_000 + TREE_ROWS)


def test_wide_rows_make_smaller_batches(nova):
    for _ in range(12):
        nova.instance(70)
    nova.sql("UPDATE instances SET user_data = REPEAT('x', 4 << 20)")
    for module, table in ((ARCHIVE, "instances"), ("shadow_purge", "shadow_instances")):
        statements = []
        with nova.through_proxy(statements.append) as proxied:
            assert nova.run(module, older_than="30d", **proxied)["counts"]["instances"] == 12
        assert max(deletes_from(table, statements)) <= 7


def test_time_budget_is_shared_and_the_next_run_carries_on(nova):
    for cell in CELLS:
        for _ in range(8):
            nova.instance(70, cell)
    result = nova.run(ARCHIVE, max_runtime="4s", batch_size=1, sleep=0.5, workers=1)
    done = [cell["counts"]["instances"] for cell in result["cells"]]
    assert result["complete"] is False
    assert min(done) >= 1
    assert max(done) <= 3
    result = nova.run(ARCHIVE)
    assert result["complete"] is True
    assert result["counts"]["instances"] == 24 - sum(done)


def test_sparse_ids_are_all_found(nova):
    uuids = [nova.instance(70, id=id_) for id_ in (1, 200_001, 200_002, 900_000, 2_000_000_000)]
    nova.converge(ARCHIVE)
    assert {nova.place(uuid) for uuid in uuids} == {"shadow"}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("ALTER TABLE shadow_instance_extra DROP COLUMN flavor", "shadow_instance_extra lacks the column flavor"),
        ("ALTER TABLE shadow_instance_faults ENGINE = MyISAM", "shadow_instance_faults is a MyISAM table"),
        ("DROP TABLE shadow_migrations", "migrations has no shadow table"),
        (
            "CREATE TABLE f LIKE instance_faults; DROP TABLE instance_faults; RENAME TABLE f TO instance_faults",
            "no foreign key",
        ),
    ],
)
def test_schema_that_is_not_understood_is_refused(nova, damage, cause):
    old = nova.instance(70)
    nova.sql(damage)
    message = nova.fail(ARCHIVE)["msg"]
    assert message.startswith("Cell cell1: schema not understood")
    assert cause in message
    assert nova.place(old) == "main"
    assert nova.api_count(old) == 3


def test_copy_that_would_truncate_fails_that_tree_only(nova):
    long, short = nova.instance(70, hostname="x" * 50), nova.instance(70)
    nova.sql("ALTER TABLE shadow_instances MODIFY hostname VARCHAR(10)")
    assert "Data too long" in nova.fail(ARCHIVE)["msg"]
    assert nova.place(long) == "main"
    assert nova.place(short) == "shadow"


@pytest.mark.parametrize("seed_value", range(4))
def test_random_trees_end_where_a_simple_model_puts_them(nova, seed_value):
    rng = random.Random(seed_value)
    archive_age, discard_age, purge_age = (rng.choice([10, 30, 50, 70]) for _ in range(3))
    nova.service("down", up=False)
    model, excluded = {}, []
    for _ in range(30):
        age, cell = rng.choice([None, 5, 20, 40, 60, 80]), rng.choice(["cell1", "cell2"])
        host, cleaned = rng.choice(["down", "other"]), rng.random() < 0.7
        mapped_to = rng.choice(["same", "same", "cell0", None])
        uuid = nova.instance(age, cell, mapped_to, host=host, how=BY_HOST if cleaned else LOCALLY)
        extras = [rng.choice([None, 5, 40, 80]) for _ in range(rng.randrange(4))]
        for days in extras:
            mark = {} if days is None else {"deleted": 1, "deleted_at": ago(days)}
            nova.insert("instance_faults", cell, instance_uuid=uuid, created_at=ago(500), **mark)
        excluded += [uuid] * (age is not None and rng.random() < 0.15)
        held = uuid in excluded or (age is not None and host == "down" and not cleaned)

        def fate(days, may_discard=True):
            if days is None or days < archive_age:
                return "main"
            return "gone" if days > purge_age or (may_discard and days > discard_age) else "shadow"

        place = "main" if held else fate(age, mapped_to == "same")
        faults = [fate(days) if age is None else place for days in extras]
        model[uuid, cell] = (
            place,
            0 if place != "main" and mapped_to == "same" else 3,
            faults.count("main"),
            faults.count("shadow"),
        )
    sizes = {"batch_size": rng.choice([1, 3, 1000]), "workers": rng.choice([1, 4]), "exclude_instances": excluded}
    nova.converge(ARCHIVE, older_than=f"{archive_age}d", discard_older_than=f"{discard_age}d", **sizes)
    nova.converge("shadow_purge", older_than=f"{purge_age}d", **sizes)
    for (uuid, cell), expected in model.items():
        faults = [
            nova.count(f"{prefix}instance_faults WHERE instance_uuid = '{uuid}'", cell) for prefix in ("", "shadow_")
        ]
        assert (nova.place(uuid, cell), nova.api_count(uuid), *faults) == expected
