import signal
import subprocess
from contextlib import suppress

import pytest

from tests.database.invariants import Backlog
from tests.database.nova import Nova, at_statement, deletes_from, once
from tests.lab.commands import finish_module, succeeded
from tests.lab.nova_databases import NovaDatabases
from tests.lab.processes import wait_for
from tests.lab.sql_proxy import sql_proxy
from tests.lab.sql_server import galera_cluster

pytestmark = [pytest.mark.slow, pytest.mark.own_server]

ARCHIVE = "archive_deleted"


@pytest.fixture(scope="module")
def cluster():
    with galera_cluster() as nodes:
        databases = NovaDatabases(nodes[0])
        databases.create()
        yield databases, nodes


@pytest.fixture
def nodes(cluster):
    return cluster[1]


@pytest.fixture
def nova(cluster):
    nova = Nova(cluster[0])
    yield nova
    nova.reset()


def synced(node, sql, *values):
    return node.query(f"SET wsrep_sync_wait = 7; {sql}", *values, database="nova_cell1")


def test_conflicting_write_on_another_node_is_retried_and_kept(nova, nodes):
    backlog = Backlog(nova, 60)
    statements = []
    conflict = once("^COMMIT", lambda: synced(nodes[1], "UPDATE instances SET progress = 7 WHERE deleted <> 0"))
    with nova.through_proxy(lambda sql: statements.append(sql) or conflict(sql)) as proxied:
        assert nova.run(ARCHIVE, workers=1, **proxied)["counts"]["instances"] == 30
    assert len(deletes_from("instances", statements)) == 2
    assert synced(nodes[2], "SELECT progress, COUNT(*) n FROM shadow_instances GROUP BY 1") == [
        {"progress": 7, "n": 30}
    ]
    nova.sql("UPDATE shadow_instances SET progress = 0")
    backlog.assert_rerun_finishes()


@pytest.mark.parametrize(("setting", "value"), [("wsrep_max_ws_rows", 400), ("wsrep_max_ws_size", 300_000)])
def test_batch_shrinks_to_fit_the_write_set(nova, setting, value):
    backlog = Backlog(nova, 200)
    with nova.global_setting(setting, value):
        assert nova.run(ARCHIVE)["counts"]["instances"] == 100
        backlog.assert_rerun_finishes()
        assert nova.run("shadow_purge")["counts"]["instances"] == 100


@pytest.mark.extra
def test_archive_backs_off_under_flow_control(nova):
    """The nodes allow almost no queue, so four writers are enough to start flow control."""
    backlog = Backlog(nova, 600)
    assert nova.run(ARCHIVE, batch_size=10, workers=4)["cells"][1]["throttled_seconds"] > 0
    backlog.assert_rerun_finishes()


def test_census_on_a_lagging_node_waits_for_the_truth(nova, nodes):
    uuid = nova.archived()
    synced(nodes[1], "SELECT COUNT(*) FROM instances")
    with nodes[1].connect() as connection, connection.cursor() as cursor:
        cursor.execute("FLUSH TABLES WITH READ LOCK")  # the node stops applying replicated writes
        nova.instance(None, "cell2", "nothing", uuid)
        assert nodes[1].value("SELECT COUNT(*) FROM nova_cell2.instances") == 0
        process = nova.start("instance_mapping_purge", cell_database_urls={"cell2": nodes[1].url("nova_cell2")})
        with suppress(subprocess.TimeoutExpired):
            process.wait(3)  # the module can end this early only if it trusts the outdated rows
        cursor.execute("UNLOCK TABLES")
    assert succeeded(finish_module(process))["findings"] == []
    assert nova.api_count(uuid) == 3


def test_node_lost_mid_run_behind_a_balancer(nova, nodes):
    backlog = Backlog(nova, 200)
    synced(nodes[2], "SELECT COUNT(*) FROM instances")
    route = [nodes[2].port]

    def crash():
        route[0] = nodes[0].port
        nodes[2].process.send(signal.SIGKILL)

    with sql_proxy(lambda: route[0], at_statement(40, crash)) as port:
        urls = {"cell1": nodes[0].url("nova_cell1", port)}
        assert nova.run(ARCHIVE, batch_size=10, cell_database_urls=urls)["counts"]["instances"] == 100
    wait_for(
        lambda: nodes[0].query("SHOW STATUS LIKE 'wsrep_cluster_size'")[0]["Value"] == "2", "the node to be evicted"
    )
    backlog.assert_rerun_finishes()
