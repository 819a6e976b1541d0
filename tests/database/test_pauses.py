"""Pausing for a real replica, and for a busy server."""

import threading
from contextlib import closing

import pytest

from tests.database.nova import Nova, ago
from tests.lab import releases
from tests.lab.commands import finish_module, passed, report, succeeded
from tests.lab.nova_databases import NovaDatabases
from tests.lab.processes import HOST, free_port, wait_for
from tests.lab.sql_server import NO_SYNC, PASSWORD, USER, scratch_server

pytestmark = pytest.mark.slow

ARCHIVE = "archive_deleted"


class Replica:
    def __init__(self, server, source, mysql):
        self.server = server
        self._source = source
        self._words = {"SLAVE": "REPLICA", "MASTER TO": "REPLICATION SOURCE TO", "MASTER": "SOURCE"} if mysql else {}
        self.url = server.url("")
        self.name = f"Replica {HOST}:{server.port}"
        (status,) = source.query("SHOW BINARY LOG STATUS" if mysql else "SHOW MASTER STATUS")
        self.sql(
            f"CHANGE MASTER TO MASTER_HOST = '{HOST}', MASTER_PORT = {source.port}, MASTER_USER = '{USER}', "
            f"MASTER_PASSWORD = '{PASSWORD}', MASTER_LOG_FILE = '{status['File']}', MASTER_SSL = {int(mysql)}, "
            f"MASTER_LOG_POS = {status['Position']}; START SLAVE"
        )

    def sql(self, statement):
        for ours, theirs in self._words.items():
            statement = statement.replace(ours, theirs)
        return self.server.query(statement)

    def catch_up(self):
        self.sql("STOP SLAVE; CHANGE MASTER TO MASTER_DELAY = 0; START SLAVE")
        marker = f"caught_up_{free_port()}"
        self._source.query(f"CREATE DATABASE {marker}; DROP DATABASE {marker}; CREATE DATABASE {marker}")
        wait_for(lambda: self.server.query(f"SHOW DATABASES LIKE '{marker}'"), "the replica")


@pytest.fixture(scope="module")
def pair(pytestconfig):
    mysqld = releases.mysqld() if pytestconfig.getoption("--mysql") else None
    with (
        scratch_server([*NO_SYNC, "--log-bin", "--server-id=1", "--sync-binlog=0"], mysqld) as source,
        scratch_server([*NO_SYNC, "--server-id=2", "--sync-binlog=0"], mysqld) as copy,
    ):
        replica, databases = Replica(copy, source, bool(mysqld)), NovaDatabases(source)
        databases.create()
        yield databases, replica


@pytest.fixture
def nova(pair):
    nova = Nova(pair[0])
    yield nova
    nova.reset()


@pytest.fixture
def replica(pair):
    pair[1].catch_up()
    return pair[1]


def paused(progress, words):
    wait_for(lambda: progress.exists() and words in progress.read_text(), "the pause to be shown")


@pytest.mark.parametrize("module", [ARCHIVE, "shadow_purge", "instance_mapping_purge", "history_trim"])
def test_stopped_replica_is_named_and_nothing_is_written_until_it_runs(nova, replica, module):
    nova.instance(70), nova.archived(100)
    for _ in range(2):
        nova.insert("instance_faults", instance_uuid=(live := nova.instance()), created_at=ago(400))
        nova.insert("instance_faults", instance_uuid=live, created_at=ago(399))
    replica.sql("STOP SLAVE IO_THREAD")
    before, watched = nova.snapshot(), {"replica_urls": [replica.url]}
    assert f"A run would pause now: {replica.name} is stopped." in nova.run(module, check_mode=True, **watched)["notes"]
    result = nova.run(module, max_runtime="2s", **watched)
    assert f"It was paused: {replica.name} is stopped." in result["stopped"]
    assert not result["complete"]
    assert result["left"]
    assert nova.snapshot() == before
    replica.catch_up()
    assert nova.run(module, **watched)["changed"]


def test_archive_pauses_while_the_replica_is_behind_and_the_replica_ends_the_same(nova, replica, tmp_path):
    replica.sql("STOP SLAVE; CHANGE MASTER TO MASTER_DELAY = 3600; START SLAVE")
    uuids, progress = [nova.instance(70) for _ in range(20)], tmp_path / "progress"
    options = {"replica_urls": [replica.url], "max_replica_lag": 1.5, "progress_file": progress}
    process = nova.start(ARCHIVE, batch_size=1, workers=1, sleep=0.25, **options)
    paused(progress, "behind, and max_replica_lag is 1.5 s")
    assert 0 < nova.count("instances") <= len(uuids)
    replica.catch_up()
    result = succeeded(finish_module(process))
    assert result["counts"]["instances"] == len(uuids)
    assert result["pauses"][0]["reason"].startswith(replica.name)
    replica.catch_up()
    assert NovaDatabases(replica.server).snapshot() == nova.snapshot()


def test_replica_that_cannot_be_read_or_is_none_counts_as_behind(nova):
    nova.instance(70)
    nova.sql("CREATE USER IF NOT EXISTS nosy IDENTIFIED BY 'secret-word'")
    for url, why in (
        (nova.server.url("", free_port()), "cannot be read: Can't connect"),
        (f"mysql://nosy:secret-word@{HOST}:{nova.server.port}/nova", "cannot be read: Access denied"),
        (nova.server.url(""), "replicates from no server"),
    ):
        result = nova.run(ARCHIVE, max_runtime="2s", replica_urls=[url])
        assert why in result["stopped"]
        assert not result["changed"]
        assert "secret-word" not in str(result)
    assert "replica_urls, entry 1: its URL is not of the form" in nova.fail(ARCHIVE, replica_urls=["replica1"])["msg"]


def test_archive_pauses_while_the_server_is_busy(nova, tmp_path):
    uuid, progress = nova.instance(70), tmp_path / "progress"
    with closing(nova.server.connect()) as holder:
        holder.query("DO GET_LOCK('busy', 0)")
        busy = [
            threading.Thread(target=nova.sql, args=["DO GET_LOCK('busy', 120), RELEASE_LOCK('busy')"])
            for _ in range(10)
        ]
        for thread in busy:
            thread.start()
        wait_for(lambda: int(nova.sql("SHOW GLOBAL STATUS LIKE 'Threads_running'")[0]["Value"]) > 10, "the load")
        process = nova.start(ARCHIVE, max_threads_running=9, progress_file=progress)
        paused(progress, "threads running, and max_threads_running is 9")
        assert nova.place(uuid) == "main"
    for thread in busy:
        thread.join()
    assert succeeded(finish_module(process))["counts"]["instances"] == 1


@pytest.mark.own_server
def test_role_passes_the_replicas_on_and_keeps_their_passwords_to_itself(nova, replica, tmp_path):
    uuid = nova.instance(70)
    replica.sql("STOP SLAVE")
    variables = {"replica_urls": [replica.url], "max_runtime": "2s", "shadow_purge": False, "mapping_purge": False}
    output = passed(nova.playbook("run", tmp_path, "-vvv", **variables))
    assert f"{replica.name} is stopped" in report(tmp_path)["notes"][0]
    assert nova.place(uuid) == "main"
    assert PASSWORD not in output + "".join(path.read_text() for path in tmp_path.glob("reports/*"))


@pytest.mark.parametrize("module", [ARCHIVE, "instance_mapping_purge"])
def test_stopped_replica_ends_a_run_that_has_no_time_limit(nova, replica, module):
    nova.instance(70), nova.archived(100)
    replica.sql("STOP SLAVE")
    result = nova.fail(module, replica_urls=[replica.url], database_timeout=2)
    assert f"{replica.name} is stopped. Fix that" in result["msg"]
    assert result["changed"] is False
