"""A module keeps to max_runtime, and the next run continues the work.

These tests check how much work was done. Only the benchmark measures times.
"""

import itertools
import json
import threading
import time
from contextlib import contextmanager

import pytest

from tests.database.invariants import Backlog
from tests.database.nova import API_TABLES, LOCALLY, deletes_from, once
from tests.lab.commands import finish_module, passed, report, succeeded
from tests.lab.distance import at_a_distance
from tests.lab.processes import wait_for
from tests.lab.seed import seed

ARCHIVE, PURGE, MAPPINGS = "archive_deleted", "shadow_purge", "instance_mapping_purge"
DUMP = "LOCK TABLES " + ", ".join(f"nova_api.{table} READ LOCAL" for table in API_TABLES)


@contextmanager
def locked(nova, statement):
    with nova.server.connect("nova_cell1") as connection, connection.cursor() as cursor:
        cursor.execute(statement)
        while cursor.nextset():
            pass
        yield


def orphans(nova, count):
    seed(nova.server, "cell1", count, 1.0)
    nova.sql("UPDATE instance_mappings SET cell_id = NULL", cell="api")
    nova.run(ARCHIVE)


@pytest.mark.slow
def test_batches_stay_large_when_the_round_trips_alone_pass_the_pacers_target(nova):
    seed(nova.server, "cell1", 800)
    nova.sql("DELETE FROM task_log")
    statements = []
    with at_a_distance(nova.server.port, 0.07) as port:
        far = {"api_database_url": nova.server.url("nova_api", port)}
        with nova.through_proxy(lambda sql: statements.append(sql) or time.sleep(0.07)) as proxied:
            result = nova.run(ARCHIVE, workers=1, **far, **proxied)
    assert result["counts"]["instances"] == 400
    assert len(deletes_from("instances", statements)) <= 6
    assert "notes" not in result


def test_batch_takes_few_round_trips(nova):
    trips = []
    for batches in (2, 6):
        for _ in range(batches):
            nova.instance(70)
        statements = []
        with nova.through_proxy(statements.append) as cell, nova.through_proxy(statements.append, "api") as api:
            nova.run(ARCHIVE, batch_size=1, workers=1, **cell, **api)
        trips.append(len(statements))
    assert (trips[1] - trips[0]) / 4 <= 11


@pytest.mark.parametrize(
    ("module", "lock", "named"),
    [
        (ARCHIVE, DUMP, "API database"),
        (MAPPINGS, DUMP, "API database"),
        (PURGE, "FLUSH TABLES WITH READ LOCK", "Cell cell1"),
        ("instance_mapping_repair", "LOCK TABLES nova_api.instance_mappings WRITE", "API database"),
        (ARCHIVE, "LOCK TABLES nova_api.cell_mappings WRITE", "API database"),
    ],
)
@pytest.mark.slow
def test_locked_table_is_waited_for_within_the_budget_and_is_named(nova, tmp_path, module, lock, named):
    for _ in range(4):
        nova.instance(70), nova.archived(100)
    before, journal = nova.snapshot(), {"journal": tmp_path / "journal"} if module == MAPPINGS else {}
    with locked(nova, lock):
        result = nova.run(module, max_runtime="3s", **journal)
    assert not result["complete"]
    assert not result["changed"]
    assert f"max_runtime was reached. It was paused: {named} has a table that is locked" in result["stopped"]
    assert nova.snapshot() == before
    assert not (tmp_path / "journal").exists()
    assert nova.run(module)["complete"]


@pytest.mark.slow
def test_work_goes_on_when_the_table_is_free_and_fails_if_it_never_is(nova, tmp_path):
    backlog, progress = Backlog(nova, 20), tmp_path / "progress"
    with locked(nova, DUMP):
        assert (
            "locked (for example by a backup or a schema change). The lock lasted longer than database_timeout"
            in (nova.fail(ARCHIVE, database_timeout=2)["msg"])
        )
        process = nova.start(ARCHIVE, progress_file=progress)
        wait_for(lambda: progress.exists() and "Paused for" in progress.read_text(), "the pause to be shown")
        assert not nova.sql("SELECT 1 FROM information_schema.innodb_trx WHERE trx_rows_locked")
    result = succeeded(finish_module(process))
    assert result["counts"]["instances"] == 10
    assert result["pauses"][0]["reason"].startswith("API database has a table that is locked")
    backlog.assert_rerun_finishes()


def test_sweep_gives_up_on_many_locked_rows_and_journals_each_once(nova, tmp_path):
    for _ in range(6):
        nova.archived()
    with locked(nova, "BEGIN; SELECT * FROM nova_api.request_specs FOR UPDATE"):
        result = nova.fail(MAPPINGS, journal=tmp_path / "journal")
    assert "keeps many rows locked" in result["msg"]
    assert result["counts"]["failed"] == 3
    assert result["counts"]["skipped"] == 3
    assert len((tmp_path / "journal").read_text().splitlines()) == 6


@pytest.mark.slow
def test_trees_that_cannot_move_neither_overrun_the_budget_nor_starve_the_others(nova):
    seed(nova.server, "cell1", 700, 1.0)
    nova.sql(
        "INSERT INTO shadow_instance_extra (id, instance_uuid) SELECT id, 'other' FROM instance_extra WHERE id <= 600"
    )
    with nova.through_proxy(lambda sql: time.sleep(0.1) if sql == "ROLLBACK" else None) as proxied:
        result = nova.attempt(ARCHIVE, max_runtime="5s", batch_size=100, **proxied)
    assert result["counts"]["instances"] == 100
    assert result["counts"]["failed"] < 600
    assert result["left"] == 600 - result["counts"]["failed"]
    assert f"Left: {result['left']} instances" in result["stopped"]


@pytest.mark.slow
def test_purge_with_a_budget_removes_trees_before_it_reads_every_row(nova):
    seed(nova.server, "cell1", 1100, 1.0)
    nova.run(ARCHIVE)
    young = nova.archived(10, id=10**6)

    def hook(statement):
        """Make any full read of a child table too slow for this budget."""
        if "FROM `shadow_instance_system_metadata` WHERE (TRUE)" in statement:
            time.sleep(6)

    # Limit the packet size, so that the purge cannot read the whole backlog in one part.
    with nova.global_setting("max_allowed_packet", 32768), nova.through_proxy(hook) as proxied:
        result = nova.run(PURGE, max_runtime="6s", **proxied)
    assert result["counts"]["instances"] >= 330
    assert result["left"] == 1100 - result["counts"]["instances"]
    assert nova.run(PURGE, max_runtime="1h")["complete"]
    assert {table: len(rows) for table, rows in nova.snapshot().items() if ".shadow_" in table and len(rows) > 1} == {}
    assert nova.place(young) == "shadow"


@pytest.mark.parametrize("budget", ["0", "1h"])
def test_purge_keeps_the_same_rows_with_and_without_a_budget(nova, budget):
    nova.service("down", up=False)
    gone, young, excluded, double = nova.archived(100), nova.archived(10), nova.archived(100), nova.archived(100)
    on_down_host = nova.archived(100, host="down", how=LOCALLY)
    nova.insert(
        "shadow_instances", id=10**6, uuid=double.upper(), deleted=1, deleted_at=nova.sql("SELECT NOW() t")[0]["t"]
    )
    result = nova.converge(PURGE, exclude_instances=[excluded], max_runtime=budget)
    assert [nova.place(uuid) for uuid in (gone, young, excluded, on_down_host, double)] == ["gone", *["shadow"] * 4]
    assert result["counts"]["held"] == 2
    assert result["stopped"] is None
    assert result["left"] == 0
    assert result["pauses"] == []


@pytest.mark.slow
def test_sweep_and_undo_stop_say_what_is_left_and_go_on(nova, tmp_path):
    orphans(nova, 1500)
    before, journal = nova.snapshot(), tmp_path / "journal"

    def stopped_after_one_batch(module):
        with nova.through_proxy(once("^COMMIT", lambda: time.sleep(4)), "api") as proxied:
            result = nova.run(module, max_runtime="4s", journal=journal, **proxied)
        assert result["changed"]
        assert not result["complete"]
        return result

    result = stopped_after_one_batch(MAPPINGS)
    assert result["counts"]["done"] == 1000
    assert result["left"] == 500
    assert "Left: 500 to fix" in result["stopped"]
    assert len(result["held_instances"]) == 500
    assert nova.run(MAPPINGS, max_runtime="1h", journal=journal)["counts"]["done"] == 500
    assert stopped_after_one_batch("journal_restore")["left"] == 1000
    statements = []
    with nova.through_proxy(statements.append, "api") as proxied:
        assert nova.run("journal_restore", journal=journal, **proxied)["complete"]
    assert nova.snapshot() == before
    assert len(statements) < 100, "for a thousand orphans"


@pytest.mark.slow
@pytest.mark.own_server
def test_sweep_that_runs_out_of_time_holds_the_purges_back(nova, tmp_path):
    old, archived = nova.instance(100), nova.archived(100)
    broken = [nova.instance(mapped_to=None) for _ in range(3)]
    slow = threading.Event()

    def hook(statement):
        if statement.startswith("UPDATE") and not slow.is_set():
            slow.set()
            time.sleep(10)

    with nova.through_proxy(hook, "api") as proxied:
        passed(nova.playbook("run", tmp_path, sweep_max_runtime="10s", **proxied))
    result = report(tmp_path)
    assert result["steps"]["mapping_repair"]["status"] == "incomplete"
    assert result["steps"]["mapping_repair"]["counts"]["done"] == 1
    assert nova.place(old) == "shadow"
    assert nova.place(archived) == "shadow"
    assert "nova_cleanup_sweep_max_runtime was reached. Left: 2 to fix" in json.dumps(result["notes"])
    passed(nova.playbook("run", tmp_path, sweep_max_runtime="1h"))
    assert report(tmp_path)["steps"]["mapping_repair"]["counts"]["done"] == len(broken) - 1
    assert nova.place(old) == "gone"
    assert nova.place(archived) == "gone"


@pytest.mark.slow
def test_bad_tree_in_every_batch_does_not_stop_all_progress_under_a_budget(nova):
    seed(nova.server, "cell1", 1000, 1.0)
    nova.sql(
        "INSERT INTO shadow_instance_extra (id, instance_uuid) SELECT id, 'x' FROM instance_extra WHERE id MOD 10 = 0"
    )
    with nova.through_proxy(lambda sql: time.sleep(0.1) if sql == "ROLLBACK" else None) as proxied:
        result = nova.fail(ARCHIVE, max_runtime="4s", batch_size=10, workers=1, **proxied)
    assert result["counts"]["instances"] > 0
    assert "already holds a different row" in result["msg"]


@pytest.mark.slow
def test_sweep_fixes_what_it_has_found_when_the_search_outlasts_the_budget(nova):
    orphans(nova, 1200)
    looks = itertools.count()

    def hook(statement):
        """Make the search's first query use most of the budget, and the next query use the rest."""
        if statement.startswith("SELECT uuid, deleted FROM instances"):
            time.sleep(4 if next(looks) < 2 else 0)

    with nova.through_proxy(hook, "cell0") as proxied:
        result = nova.run(MAPPINGS, max_runtime="7s", **proxied)
    assert not result["complete"]
    assert result["counts"]["done"] > 0
    assert "Its search was cut short" in result["stopped"]
