import itertools
import random
import threading

import pytest

from tests.database.invariants import Backlog
from tests.database.nova import at_statement, once
from tests.lab.commands import finish_module, succeeded
from tests.lab.processes import wait_for
from tests.lab.sql_proxy import Fault

ARCHIVE = "archive_deleted"


def killed(nova, module, statement):
    def kill():
        process.kill()

    with nova.through_proxy(at_statement(statement, kill)) as proxied:
        process = nova.start(module, batch_size=10, **proxied)
        process.communicate()
    assert process.returncode == -9
    wait_for(lambda: not nova.sql("SELECT 1 FROM information_schema.innodb_trx"), "the rollback")


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.extra)])
def test_sigkill_at_random_moments(nova, seed):
    rng, backlog = random.Random(seed), Backlog(nova, 400)
    for _ in range(5):
        killed(nova, ARCHIVE, rng.randrange(30))
        backlog.assert_intact()
    backlog.assert_rerun_finishes()
    for _ in range(3):
        killed(nova, "shadow_purge", rng.randrange(20))
        backlog.assert_trees_whole()
    assert nova.run("shadow_purge")["complete"]
    assert not [table for table in nova.snapshot() if ".shadow_" in table]


@pytest.mark.parametrize("database", ["api", "cell1"])
@pytest.mark.parametrize("fault", [Fault.CUT_BEFORE, Fault.CUT_AFTER])
def test_connection_lost_at_a_commit_is_retried_and_counted_once(nova, database, fault):
    backlog = Backlog(nova, 60)
    expected = nova.run(ARCHIVE, check_mode=True, task_log=False)["counts"]
    commits = itertools.count()
    with nova.through_proxy(
        lambda sql: fault if sql == "COMMIT" and next(commits) % 2 == 0 else None, database
    ) as proxied:
        assert nova.run(ARCHIVE, batch_size=10, workers=1, task_log=False, **proxied)["counts"] == expected
    backlog.assert_rerun_finishes()


@pytest.mark.parametrize("fault", [pytest.param(Fault.CUT_BEFORE, marks=pytest.mark.extra), Fault.CUT_AFTER])
def test_purge_that_loses_its_connection_at_a_commit_counts_each_row_once(nova, fault):
    backlog, commits = Backlog(nova, 60), itertools.count()
    nova.run(ARCHIVE)
    expected = nova.run("shadow_purge", check_mode=True)["counts"]
    with nova.through_proxy(lambda sql: fault if sql == "COMMIT" and next(commits) % 2 == 0 else None) as proxied:
        assert nova.run("shadow_purge", batch_size=10, workers=1, **proxied)["counts"] == expected
    backlog.assert_trees_whole()
    assert expected["instances"] == 30
    assert nova.count("shadow_instances") == 0


@pytest.mark.parametrize("database", ["api", "cell1"])
@pytest.mark.parametrize("fault", [Fault.CUT_BEFORE, Fault.CUT_AFTER])
def test_database_that_fails_for_good_at_a_commit_orphans_nothing(nova, database, fault):
    """Either the API database fails, or the cell fails after the API's commit. nova-manage orphans API rows then."""
    backlog, commits, broken = Backlog(nova, 60), itertools.count(), threading.Event()

    def hook(statement):
        if broken.is_set():
            return Fault.CUT_BEFORE
        if statement == "COMMIT" and next(commits) == 1:
            broken.set()
            return fault
        return None

    with nova.through_proxy(hook, database) as proxied:
        result = nova.fail(ARCHIVE, batch_size=10, workers=1, database_timeout=1, **proxied)
    assert result["msg"].startswith("API database: " if database == "api" else "Cell cell1: ")
    assert result["changed"] is True
    assert result["complete"] is False
    assert result["counts"]["instances"] == 10
    backlog.assert_rerun_finishes()


def across_a_crash(nova, module):
    reached, crashed = threading.Event(), threading.Event()

    def wait_for_the_crash():
        reached.set()
        crashed.wait()

    with nova.through_proxy(at_statement(40, wait_for_the_crash)) as proxied:
        process = nova.start(module, batch_size=10, **proxied)
        assert reached.wait(60)
        nova.server.stop(grace=0)
        crashed.set()
        nova.server.start()
        return succeeded(finish_module(process))


@pytest.mark.slow
def test_database_killed_and_restarted_mid_run(nova):
    backlog = Backlog(nova, 200)
    assert across_a_crash(nova, ARCHIVE)["counts"]["instances"] == 100
    backlog.assert_rerun_finishes()
    assert across_a_crash(nova, "shadow_purge")["counts"]["instances"] == 100
    assert not [table for table in nova.snapshot() if ".shadow_" in table]


def test_read_only_database_is_named_and_loses_nothing(nova):
    backlog = Backlog(nova, 20)
    nova.sql(
        "CREATE USER IF NOT EXISTS writer IDENTIFIED BY 'w'; GRANT SELECT, INSERT, UPDATE, DELETE ON *.* TO writer"
    )
    for module in (ARCHIVE, "shadow_purge"):
        with nova.global_setting("read_only", 1):
            result = nova.fail(module, database_parameters={"user": "writer", "password": "w"})
        assert result["msg"].startswith("Cell cell1: it is read-only")
        assert result["changed"] is False
        backlog.assert_rerun_finishes()


def test_two_runs_at_once(nova):
    backlog = Backlog(nova, 600)
    runs = [nova.start(ARCHIVE, batch_size=size) for size in (7, 10)]
    assert sum(succeeded(finish_module(run))["counts"]["instances"] for run in runs) == 300
    backlog.assert_rerun_finishes()
    runs = [nova.start("shadow_purge", batch_size=size) for size in (7, 10)]
    assert sum(succeeded(finish_module(run))["counts"]["instances"] for run in runs) == 300


@pytest.mark.slow
@pytest.mark.since(27)
@pytest.mark.extra
def test_run_beside_the_real_nova_manage(nova):
    backlog = Backlog(nova, 300)
    theirs = nova.databases.manage("db", "archive_deleted_rows", "--until-complete", "--all-cells", "--max_rows", "100")
    wait_for(lambda: nova.count("shadow_instance_extra"), "nova-manage to begin")
    assert nova.run(ARCHIVE, batch_size=5, sleep=0.05)["counts"]["rows"] > 0
    theirs.communicate()
    # nova-manage itself splits trees, and may crash between its two commits. The mapping purge cleans up after that.
    nova.run(ARCHIVE), nova.run("instance_mapping_purge")
    backlog.assert_rerun_finishes()


def test_deadlock_is_retried(nova):
    uuid = nova.instance(70)
    deadlocks = []
    with nova.server.connect("nova_cell1") as rival, rival.cursor() as cursor:
        # In a deadlock, the server rolls back the smaller transaction. So make this transaction large.
        cursor.execute("BEGIN")
        cursor.executemany("INSERT INTO s3_images (uuid) VALUES (%s)", [[n] for n in range(500)])
        cursor.execute("UPDATE instance_extra SET flavor = 'late'")

        def close_the_circle():
            cursor.execute("UPDATE instances SET hostname = 'late'")
            cursor.execute("COMMIT")

        def hook(statement):
            if "INSERT INTO `shadow_instance_extra`" in statement:
                deadlocks.append(threading.Thread(target=close_the_circle))
                if len(deadlocks) == 1:
                    deadlocks[0].start()

        with nova.through_proxy(hook) as proxied:
            nova.run(ARCHIVE, **proxied)
        deadlocks[0].join()
    assert len(deadlocks) == 2
    assert nova.place(uuid) == "shadow"
    assert nova.sql("SELECT flavor FROM shadow_instance_extra") == [{"flavor": "late"}]


@pytest.mark.slow
def test_row_that_stays_locked_fails_alone_and_a_live_writer_holds_nothing_up(nova):
    locked, free, live = nova.instance(70), nova.instance(70), nova.instance()
    with nova.server.connect("nova_cell1") as rival, rival.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN")
        for uuid in (locked, live):
            cursor.execute("UPDATE instances SET hostname = 'busy' WHERE uuid = %s", [uuid])
        cursor.execute("UPDATE instance_system_metadata SET value = 'busy' WHERE instance_uuid = %s", [live])
        assert f"instance {locked} stays where it is. Lock wait timeout" in nova.fail(ARCHIVE)["msg"]
    assert nova.place(locked) == "main"
    assert nova.place(free) == "shadow"


def test_open_batch_blocks_no_write_for_a_live_instance(nova):
    Backlog(nova, 100)
    writes = []

    def write():
        with nova.server.connect("nova_cell1") as connection, connection.cursor() as cursor:
            cursor.execute("SET innodb_lock_wait_timeout = 1")
            for row in nova.sql("SELECT id, uuid FROM instances WHERE deleted = 0"):
                writes.append(cursor.execute("UPDATE instances SET progress = 5 WHERE id = %s", [row["id"]]))
                cursor.execute(
                    "INSERT INTO instance_system_metadata (instance_uuid, `key`) VALUES (%s, 'k')", [row["uuid"]]
                )
        nova.instance()

    with nova.through_proxy(once("^COMMIT", write)) as proxied:
        nova.run(ARCHIVE, workers=1, **proxied)
    assert writes == [1] * 50


def test_cell_that_hangs_times_out_and_the_others_finish(nova):
    stuck, other = nova.instance(70), nova.instance(70, "cell2")
    with nova.through_proxy(lambda sql: Fault.HANG if "DELETE" in sql else None) as proxied:
        message = nova.fail(ARCHIVE, database_timeout=1, **proxied)["msg"]
    assert message.startswith("Cell cell1: no answer within database_timeout")
    assert nova.place(stuck) == "main"
    assert nova.api_count(stuck) == 3
    assert nova.place(other, "cell2") == "shadow"


def test_batch_shrinks_to_fit_a_small_packet(nova):
    backlog = Backlog(nova, 400)
    with nova.global_setting("max_allowed_packet", 32768):
        assert nova.run(ARCHIVE)["counts"]["instances"] == 200
    backlog.assert_rerun_finishes()


def test_list_of_ids_that_the_server_cuts_short_never_names_a_live_row(nova, pytestconfig):
    """2,731 ids of five digits are one digit too long for the packet. The shortened last id is a live row's id."""
    live, old = nova.instance(), nova.instance(70)
    nova.sql("DELETE FROM instance_id_mappings")  # no foreign key protects this table
    rows = ", ".join(f"({id_}, '{old}', 0)" for id_ in range(10_000, 12_731))
    nova.sql(f"INSERT INTO instance_id_mappings (id, uuid, deleted) VALUES (1273, '{live}', 0), {rows}")
    whole, _none = nova.rows_of(old)
    with nova.global_setting("max_allowed_packet", 16384):
        result = nova.attempt(ARCHIVE)
    assert nova.place(live) == "main"
    if pytestconfig.getoption("--mysql"):  # MySQL does not cut the list
        assert not result.get("failed")
        assert nova.rows_of(old) == (0, whole)
    else:
        assert "too many for max_allowed_packet" in result["msg"]
        assert nova.rows_of(old) == (whole, 0)
