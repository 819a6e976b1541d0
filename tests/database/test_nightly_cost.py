"""What a night reads of a large archive and of many cells, and the room that its journal needs."""

from contextlib import closing
from datetime import date

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._db.deployment import DatabaseOptions, Deployment

from tests.database.nova import ago, new_uuid
from tests.lab.commands import passed, report, succeeded
from tests.lab.forked import run_module
from tests.lab.seed import seed

PURGE, NIGHTS, BLOCK = "shadow_purge", 13, 50_000
FAULTS = "shadow_instance_faults"
SIXTY = "WITH RECURSIVE n (seq) AS (SELECT 1 UNION ALL SELECT seq + 1 FROM n WHERE seq < 60) SELECT {}, 500 FROM n"


def sent(nova):
    return int(nova.sql("SHOW GLOBAL STATUS LIKE 'Rows_sent'")[0]["Value"])


def by_date(nova, day, **options):
    given = {"nova_config": [nova.databases.config], "before": f"{day:%Y-%m-%d}", **options}
    return succeeded(run_module(f"nova_{PURGE}", given))["counts"]


def test_each_orphan_of_a_large_table_goes_within_13_nights_and_no_archived_servers_row(nova):
    young, old = nova.archived(10), {"created_at": ago(900)}
    for block in range(1, 2 * NIGHTS + 1):
        nova.insert(FAULTS, id=block * BLOCK, instance_uuid=new_uuid(), **old)
        nova.insert(FAULTS, id=block * BLOCK + BLOCK - 1, instance_uuid=young.upper(), **old)
    filler = "WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 249) "
    filler += f"SELECT {99 * BLOCK} + 250 * a.i + b.i, 500, UTC_TIMESTAMP() FROM n a, n b"
    nova.sql(f"INSERT INTO {FAULTS} (id, code, created_at) {filler}")
    before = nova.count(FAULTS)
    assert by_date(nova, ago(100), check_mode=True)["rows"] == 2 * NIGHTS
    nights = [nova.run(PURGE, older_than=f"{100 + night}d")["counts"]["rows"] for night in range(NIGHTS)]
    assert nights == [2] * NIGHTS
    assert nova.count(FAULTS) == before - 2 * NIGHTS


def test_table_with_text_ids_is_left_alone_and_does_not_stop_the_purge(nova):
    nova.archived(100)
    nova.insert("shadow_snapshots", id=new_uuid(), volume_id=new_uuid(), created_at=ago(900), deleted_at=ago(900))
    assert nova.run(PURGE, older_than="90d")["counts"]["instances"] == 1
    assert nova.count("shadow_snapshots") == 1


@pytest.mark.own_server  # MySQL does not count the rows that it sends
def test_few_due_servers_go_whole_and_the_others_rows_are_not_fetched(nova):
    seed(nova.server, "cell2", 1500, 1.0)
    nova.run("archive_deleted")
    nova.sql("UPDATE shadow_instances SET deleted_at = '2020-01-01' WHERE id IN (1, 1500)", cell="cell2")
    first = sent(nova)
    nova.run("cell_info")
    schema, first = sent(nova) - first, sent(nova)
    counts = by_date(nova, date(2021, 1, 1))
    assert sent(nova) - first < schema + 1500
    assert counts["instances"] == 2
    assert nova.server.value("SELECT COUNT(*) FROM nova_cell2.shadow_instance_actions_events") == 1498 * 4


@pytest.mark.parametrize(
    ("ids", "size", "count"), [("seq * 1000000", 100, 1), ("IF(seq = 60, 5000, seq)", 10, 7), ("seq", 10, 6)]
)
def test_windows_cover_each_row_once_and_few_rows_among_many_ids_need_few(nova, ids, size, count):
    nova.sql(f"INSERT INTO {FAULTS} (id, code) {SIXTY.format(ids)}")
    with closing(Deployment(DatabaseOptions([nova.databases.config], None, None, {}, {}, None, 60))) as deployment:
        (db,) = (cell.db for cell in deployment.cells if cell.name == "cell1")
        rows = [db.rows(f"SELECT COUNT(*) FROM {FAULTS} WHERE id {one}")[0][0] for one in db.windows(FAULTS, size)]
    assert (sum(rows), len(rows)) == (60, count)
    assert max(rows) <= size + 1


@pytest.mark.slow
@pytest.mark.own_server
def test_many_cells_are_asked_once_and_a_server_that_is_alive_in_one_keeps_its_api_rows(nova):
    names = [f"cell{number}" for number in range(3, 6)]
    for name in names:
        nova.databases.add_cell(name)
    try:
        plain, twins = [nova.instance(70, cell) for cell in ("cell0", "cell1", "cell2")], [nova.instance(70)]
        nova.instance(None, "cell2", "nothing", twins[0])
        statements = []
        with nova.through_proxy(statements.append, "cell0") as proxied:
            assert nova.run("archive_deleted", **proxied)["counts"]["instances"] == 4
        assert sum(one.startswith("SELECT uuid, deleted FROM instances") for one in statements) == 1
        assert [nova.api_count(uuid) for uuid in (*plain, *twins)] == [0, 0, 0, 3]
    finally:
        nova.server.query("".join(f"DROP DATABASE nova_{name};" for name in names))


@pytest.mark.slow
@pytest.mark.own_server
def test_audit_tells_the_journals_size_and_a_step_without_room_does_not_start(nova, tmp_path):
    servers, full = [nova.archived(10) for _ in range(3)], "/proc/journal.jsonl"  # it has no free space
    assert "A run would refuse a step. The journal needs" in passed(nova.playbook("audit", tmp_path, journal=full))
    passed(nova.playbook("audit", tmp_path / "other", journal=f"/{'x' * 300}/journal.jsonl"))  # it cannot look there
    plan = {"plan": tmp_path / "reports/audit-latest.json"}
    assert "The journal needs" in nova.playbook("run", tmp_path, journal=full, **plan).stdout
    assert "The journal needs" in nova.fail("instance_mapping_purge", journal=full)["msg"]
    assert sum(map(nova.api_count, servers)) == 9
    passed(nova.playbook("run", tmp_path, **plan))
    size = next(tmp_path.glob("journals/*")).stat().st_size
    assert report(tmp_path, "audit")["journal_bytes"] == pytest.approx(size, rel=0.05)


def test_module_fixes_nothing_if_the_file_with_the_plans_ids_is_lost(nova, tmp_path):
    server = nova.archived(10)
    assert "Cannot read the survey" in nova.fail("instance_mapping_purge", only=[], survey=tmp_path / "lost")["msg"]
    assert nova.api_count(server) == 3
