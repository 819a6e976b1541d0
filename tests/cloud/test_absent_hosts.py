"""Leftovers on hosts that are down, have come back, were removed, or belong to another region."""

import json

import pytest

from tests.cloud.lab import TEARDOWN, by_resource
from tests.database.nova import held, new_uuid
from tests.lab import services
from tests.lab.commands import passed, report
from tests.lab.config import NOVA_CONF, SPARE_HOST, SQL
from tests.lab.http_faults import failing
from tests.lab.nova_databases import NovaDatabases
from tests.lab.processes import wait_for

SWEEPS = VOLUMES, PORTS, ALLOCATIONS = ("shelved_volume_cleanup", "port_cleanup", "allocation_cleanup")
EVERYTHING = ["volumes", "ports", "allocations"]
SOME = {"VCPU": 1, "MEMORY_MB": 64}


def unfixed(lab, sweeps=SWEEPS, **options):
    """Runs the sweeps, checks that they change nothing and give one finding each, and returns the reasons."""
    before = lab.state()
    findings = [finding for sweep in sweeps for finding in lab.run(sweep, **options)["findings"]]
    assert len(findings) == len(sweeps)
    assert lab.state() == before
    return findings


def remove_rows(uuid):
    SQL.query("SET foreign_key_checks = 0; DELETE FROM nova_cell1.instances WHERE uuid = %s", uuid)


def wait_until_cleaned(uuid):
    cleaned = "SELECT cleaned FROM nova_cell1.instances WHERE uuid = %s"
    wait_for(lambda: SQL.value(cleaned, uuid), "the host to remove the server's files")


@pytest.fixture
def retired(lab):
    """Creates a host that registered once and no longer runs. Gives its provider and the id of its service."""
    node, service = new_uuid(), new_uuid()
    SQL.query(
        "INSERT INTO nova_cell1.services SET uuid = %s, host = 'retired', `binary` = 'nova-compute', "
        "topic = 'compute', report_count = 1, deleted = 0, disabled = 1, forced_down = 0, "
        "version = (SELECT MAX(version) FROM nova_cell2.services);"
        "INSERT INTO nova_cell1.compute_nodes SET uuid = %s, host = 'retired', hypervisor_hostname = 'retired', "
        "service_id = LAST_INSERT_ID(), vcpus = 1, memory_mb = 1, local_gb = 1, vcpus_used = 0, memory_mb_used = 0, "
        "local_gb_used = 0, hypervisor_type = 'fake', hypervisor_version = 1, cpu_info = '', mapped = 1, deleted = 0",
        *(service, node),
    )
    lab.call("placement", "POST", "/resource_providers", {"name": "retired", "uuid": node})
    inventories = {name: {"total": 1000} for name in SOME}
    body = {"resource_provider_generation": 0, "inventories": inventories}
    lab.call("placement", "PUT", f"/resource_providers/{node}/inventories", body)
    yield node, service
    lab.wipe()
    lab.call("placement", "DELETE", f"/resource_providers/{node}")
    tables = ("compute_nodes", "services", "shadow_services")
    SQL.query("".join(f"DELETE FROM nova_cell1.{table} WHERE host = 'retired';" for table in tables))


def test_leftovers_of_a_server_whose_rows_were_removed_wait_for_the_host_that_they_name(lab):
    uuid = lab.boot(volume := lab.new_volume(), ports=[lab.new_port()])
    SQL.query("UPDATE nova_api.instance_mappings SET queued_for_delete = 1")
    remove_rows(uuid)
    assert [one["reason_code"] for one in unfixed(lab)] == ["guest_may_run"] * 3
    assert [lab.run(sweep, hold_down_hosts=False)["counts"]["done"] for sweep in SWEEPS] == [1] * 3
    assert lab.backend_calls(volume) == TEARDOWN


def test_evacuated_servers_keep_what_their_source_needs_on_its_return(lab):
    dead, live = lab.boot(), lab.boot()
    with services.stopped("compute1"), lab.host_down("compute1"):
        for uuid in (dead, live):
            lab.move(uuid, "evacuate", "SHUTOFF")
        lab.delete(dead)
        wait_until_cleaned(dead)
        SQL.query("UPDATE nova_cell1.instances SET deleted_at = deleted_at - INTERVAL 100 DAY, updated_at = deleted_at")
        assert held(lab.run("archive_deleted")) == {dead: "guest_may_run"}
        (finding,) = unfixed(lab, [ALLOCATIONS])
        assert (finding["instance_uuid"], finding["action"]) == (live, "report")
    assert list(lab.allocations(live)) == [lab.provider(SPARE_HOST)]
    # The source has cleaned up both, but Nova records that only for the server that was still alive.
    lab.delete(live)
    result = lab.run("archive_deleted")
    assert (result["counts"]["instances"], list(held(result))) == (1, [dead])


@pytest.mark.extra
def test_source_that_died_after_the_guest_moved_is_not_told_to_take_its_allocation_back(lab):
    uuid = lab.boot()
    lab.move(uuid, "os-migrateLive", block_migration="auto")
    completed = "SELECT uuid FROM nova_cell1.migrations WHERE status = 'completed'"
    migration = wait_for(lambda: SQL.value(completed), "the move to end")
    wait_for(lambda: not lab.allocations(migration), "the source to free its allocation")
    # The source host leaves this state when it crashes before its last steps and then restarts.
    lab.allocate(migration, {lab.provider("compute1"): SOME})
    SQL.query(
        "UPDATE instances SET host = 'compute1', node = 'compute1'; UPDATE migrations SET status = 'error'",
        database="nova_cell1",
    )
    # Add a second migration attempt, which found no host.
    SQL.query("INSERT INTO nova_cell1.migrations SET instance_uuid = %s, status = 'error', deleted = 0", uuid)
    result = lab.converge(ALLOCATIONS)
    assert sorted(by_resource(result, "kind").values()) == ["migration_allocation", "misplaced_allocation"]
    for reason in by_resource(result, "reason").values():
        assert f"the guest may be on {SPARE_HOST}" in reason
        assert "Do not reboot" in reason


def test_unknown_servers_port_and_volume_on_a_host_that_is_not_ours_stay(lab):
    uuid = lab.boot(volume := lab.new_volume(), ports=[port := lab.new_port()])
    SQL.query("DELETE FROM nova_api.instance_mappings")
    remove_rows(uuid)
    for host, fixed in (("far", False), ("compute1", True)):
        SQL.query("UPDATE cinder.volume_attachment SET attached_host = %s", host)
        lab.call("neutron", "PUT", f"/ports/{port}", {"port": {"binding:host_id": host}})
        for sweep in (VOLUMES, PORTS):
            assert not lab.run(sweep, include_unknown=True)["changed"], "nothing proves that its guest is gone"
            (finding,) = lab.run(sweep, include_unknown=True, hold_down_hosts=False)["findings"]
            assert (finding["outcome"] == "done") == fixed
            assert finding["reason_code"] == (None if fixed else "needs_person")
    assert lab.backend_calls(volume) == TEARDOWN


@pytest.mark.extra
def test_allocations_on_a_node_whose_row_is_purged_are_still_found(lab, retired):
    node, _service = retired
    spare, renamed, unknown = lab.boot(), lab.boot(), new_uuid()
    lab.allocate(spare, {lab.provider("compute1"): SOME, node: SOME})
    for uuid in (renamed, unknown):
        lab.allocate(uuid, {node: SOME})
    SQL.query("".join(f"DELETE FROM nova_cell1.{t} WHERE host = 'retired';" for t in ("compute_nodes", "services")))
    result = lab.converge(ALLOCATIONS, include_unknown=True)
    found = by_resource(result, "reason")
    assert set(found) == {spare, renamed, unknown}
    assert result["changed"] is False
    assert f"allocation unset --provider {node} {spare}" in found[spare]
    assert "retired is not one of its hosts" in found[unknown]
    NovaDatabases(SQL, config_file=NOVA_CONF).run_manage(*found[renamed].partition("nova-manage ")[2].split())
    assert list(lab.allocations(renamed)) == [lab.provider("compute1")]


def test_deleted_compute_nodes_row_stays_for_as_long_as_its_provider(lab, retired, tmp_path):
    node, service = retired

    def rows():
        tables = ("compute_nodes", "shadow_compute_nodes")
        return sum(SQL.value(f"SELECT COUNT(*) FROM nova_cell1.{table} WHERE uuid = %s", node) for table in tables)

    def run():
        return lab.playbook("run", tmp_path, "--tags=allocations,archive,shadow_purge")

    with failing("placement", "^DELETE /resource_providers/"):
        lab.call("nova", "DELETE", f"/os-services/{service}")
    passed(run())
    assert rows() == 1
    assert f"openstack resource provider delete {node}" in json.dumps(report(tmp_path)["notes"])
    with failing("placement", "."):
        assert run().returncode == 2
        assert rows() == 1
    passed(run())
    assert rows() == 1
    lab.call("placement", "DELETE", f"/resource_providers/{node}")
    passed(run())
    assert rows() == 0
