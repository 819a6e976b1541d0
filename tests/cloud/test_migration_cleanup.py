import json
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.cloud.lab import by_instance
from tests.cloud.live import (
    ALLOCATIONS,
    MOVES,
    VOLUMES,
    WITNESS,
    bindings_need_service_role,
    one,
    outage,
    run_curl,
    untouched,
)
from tests.cloud.stalled import TWO_HOURS, done, summary
from tests.hypervisors import inventory
from tests.lab import services
from tests.lab.commands import passed, report
from tests.lab.config import SPARE_HOST, SQL
from tests.lab.http_faults import failing, holding, meanwhile, sdk_requests
from tests.lab.paths import OLD
from tests.lab.processes import wait_for

pytestmark = pytest.mark.usefixtures("moving")
SERVICE = {"cloud": "service"}
RECORDS, MIGRATIONS = "nova_cell1.block_device_mapping", "nova_cell1.migrations"


@contextmanager
def dead_agent():
    """Adds a dead Open vSwitch agent to compute1, and a live agent that binds only SR-IOV ports."""
    for kind, heartbeat in (("Open vSwitch agent", "2020-01-01"), ("NIC Switch agent", "2037-01-01")):
        SQL.query(
            "INSERT INTO neutron.agents SET id = UUID(), agent_type = %s, `binary` = 'agent', topic = 'N/A', "
            "host = 'compute1', created_at = '2020-01-01', started_at = created_at, heartbeat_timestamp = %s, "
            "configurations = '{}'",
            *(kind, heartbeat),
        )
    try:
        yield
    finally:
        SQL.query("DELETE FROM neutron.agents")


@contextmanager
def edited(table, change, back, where):
    SQL.query(f"UPDATE {table} SET {change} WHERE {where}")
    try:
        yield
    finally:
        SQL.query(f"UPDATE {table} SET {back} WHERE {where}")


def moves(uuid):
    return [
        row["status"]
        for row in SQL.query("SELECT status FROM nova_cell1.migrations WHERE instance_uuid = %s ORDER BY id", uuid)
    ]


def new_server(lab, disk="data"):
    volume, port = lab.new_volume(disk), lab.new_port()
    uuid = lab.boot(volume, ports=[port])
    own = {"instance_uuids": [uuid]}
    return SimpleNamespace(uuid=uuid, volume=volume, port=port, disks=lab.disks(uuid), claims=lab.claims(uuid), own=own)


def activate(lab, port, host):
    lab.service.network.put(f"/ports/{port}/bindings/{host}/activate", raise_exc=True)


def set_context(uuid, migration_id):
    """Sets the migration context, as a live migration does for a server with a NUMA topology. None removes it."""
    data = {"instance_uuid": uuid, "migration_id": migration_id}
    names = {"name": "MigrationContext", "namespace": "nova", "version": "1.2", "data": data}
    context = migration_id and json.dumps({f"nova_object.{name}": value for name, value in names.items()})
    SQL.query("UPDATE nova_cell1.instance_extra SET migration_context = %s WHERE instance_uuid = %s", context, uuid)


def context_of(uuid):
    return SQL.value("SELECT migration_context FROM nova_cell1.instance_extra WHERE instance_uuid = %s", uuid)


def assert_no_worse(lab, server):
    assert server.disks[server.volume] in [attachment["id"] for attachment in lab.attachments(server.volume)]
    assert "terminate_connection compute1" not in lab.backend_calls(server.volume)
    assert lab.bindings(server.port)["compute1"] == "ACTIVE"


def assert_rolled_back(lab, server, context=None):
    assert_no_worse(lab, server)
    assert lab.disks(server.uuid) == server.disks
    assert len(lab.attachments(server.volume)) == 1
    assert list(lab.bindings(server.port)) == ["compute1"]
    assert "migrating_to" not in lab.port(server.port)["binding:profile"]
    assert lab.claims(server.uuid) == server.claims
    assert context_of(server.uuid) == context
    first = SQL.value("SELECT uuid FROM nova_cell1.migrations WHERE instance_uuid = %s ORDER BY id", server.uuid)
    assert moves(server.uuid)[0] == "error"
    assert lab.claims(first) == {}
    assert untouched(lab, **server.own) == []


@pytest.fixture(scope="class")
def crash(running_lab, pytestconfig):
    lab = running_lab
    # A move is queued only behind six others. Only the extra tests need that many.
    extra = pytestconfig.getoption("--extra")
    late, queued = new_server(lab), extra and new_server(lab)
    early = {
        name: new_server(lab, name) for name in ("retried", "interrupted", *("as_admin", "per-host", "cut") * extra)
    }
    with lab.spare_host(), holding("cinder", "^DELETE .*/attachments/") as arrival:
        lab.start_live_migration(late.uuid)
        arrival()
        with services.frozen("cinder-volume"):
            for server in early.values():
                lab.start_live_migration(server.uuid)
                wait_for(lambda server=server: len(lab.attachments(server.volume)) == 2, "the second attachment")
            if queued:
                lab.start_live_migration(queued.uuid)
                wait_for(lambda: moves(queued.uuid) == ["queued"], "the move to wait for its turn")
                # An action event that a crash leaves open makes the module wait for an hour.
                lab.wait_for_actions(queued.uuid)
            services.crash("compute1")
    try:
        for server in early.values():
            lab.wait_for_actions(server.uuid)
        lab.watches_caches = False
        under_way = untouched(lab)
    finally:
        services.start("compute1")
    for server in filter(None, (late, queued, *early.values())):
        lab.reach(server.uuid, "ACTIVE")
    yield SimpleNamespace(
        lab=lab, late=late, queued=queued, under_way=under_way, per_host=early.get("per-host"), **early
    )
    lab.wipe()


class TestSourceThatDied:
    """One crash of compute1 leaves a server for each test."""

    def test_moves_are_left_while_they_may_be_under_way(self, crash):
        assert [finding["kind"] for finding in crash.under_way] == ["stuck_server"] * 3
        assert all("do not reboot" in finding["reason"].lower() for finding in crash.under_way)

    def test_attachment_of_the_source_is_not_called_spare_while_the_task_is_stuck(self, crash):
        lab, server = crash.lab, crash.interrupted
        stuck = "task_state = 'migrating', updated_at = updated_at - INTERVAL 2 DAY"
        with edited("nova_cell1.instances", stuck, "task_state = NULL", f"uuid = '{server.uuid}'"):
            reason = one(lab.run(VOLUMES, **server.own))["reason"]
        assert "must be rolled back first" in reason
        assert "attachment delete" not in reason

    def test_next_live_migration_fails_until_the_role_has_rolled_the_move_back(self, crash, tmp_path):
        lab, server = crash.lab, crash.retried
        earlier = "UPDATE nova_cell1.migrations SET updated_at = updated_at - INTERVAL 2 HOUR WHERE instance_uuid = %s"
        SQL.query(earlier, server.uuid)
        released = lab.run("allocation_cleanup", **server.own)["findings"]
        assert ["rolled back first" in finding["reason"] for finding in released] == [True] * 2
        assert lab.live_migrate(server.uuid) == "error"
        for module in (VOLUMES, ALLOCATIONS):
            finding = one(lab.converge(module, **server.own))
            assert finding["urgent"] is True
            assert "must be rolled back first" in finding["reason"]
        passed(lab.playbook("run", tmp_path, repair_live=True, **SERVICE, **server.own))
        # The problems that the rollback fixed are not reported.
        finding = one(report(tmp_path))
        assert finding["action"] == "roll_back_migration"
        assert finding["outcome"] == "done"
        assert finding["urgent"] is False
        assert "destination may keep a folder" in finding["evidence"]
        assert_rolled_back(lab, server)
        lab.reboot(server.uuid)
        assert_no_worse(lab, server)
        assert lab.live_migrate(server.uuid) == "completed"

    def test_rollback_yields_to_a_user_and_goes_on_from_every_stage(self, crash, tmp_path):
        lab, server = crash.lab, crash.interrupted
        options = {**SERVICE, **server.own}
        meanwhile(
            "cinder",
            "^GET .*/volumes/",
            lambda: lab.run(MOVES, **options),
            lambda: lab.act(server.uuid, "pause", "PAUSED"),
        )
        result = meanwhile(
            "nova", WITNESS, lambda: lab.run(MOVES, **options), lambda: lab.act(server.uuid, "unpause", "ACTIVE")
        )
        assert result["changed"] is False
        assert lab.disks(server.uuid) != server.disks
        stages = (
            "block_device_mapping",
            ("cinder", "^DELETE"),
            ("neutron", "^PUT"),
            ("neutron", "^DELETE"),
            ("placement", "^POST"),
            "instance_extra",
            "migrations",
        )
        set_context(server.uuid, SQL.value(f"SELECT id FROM {MIGRATIONS} WHERE instance_uuid = %s", server.uuid))
        context, journal = context_of(server.uuid), tmp_path / "journal"
        details = f"SELECT connection_info FROM {RECORDS} WHERE volume_id = %s"
        novas = json.loads(SQL.value(details, server.volume))
        # Set the device path, as a real destination host does.
        path = "JSON_SET(connection_info, '$.data.device_path', '/dev/sdx')"
        SQL.query(f"UPDATE {RECORDS} SET connection_info = {path} WHERE volume_id = %s", server.volume)
        for stage in stages:
            with outage(stage):
                changed = lab.fail(MOVES, journal=journal, **options)["changed"]
            assert changed == (stage not in (stages[0], stages[-1]))  # the last two are one transaction
            assert_no_worse(lab, server)
            assert (lab.disks(server.uuid) == server.disks) == (stage != stages[0])
            if stage == ("neutron", "^PUT"):
                with dead_agent():
                    assert one(lab.run(MOVES, **options))["reason_code"] == "agent_down"
        assert json.loads(SQL.value(details, server.volume)) == novas
        assert json.dumps(context) in journal.read_text()
        assert one(lab.converge(MOVES, **options))["outcome"] == "done"
        assert_rolled_back(lab, server)

    # An older Neutron lets any admin delete a port binding.
    @pytest.mark.since(29)
    @pytest.mark.extra
    def test_login_without_the_service_role_makes_the_disk_safe_and_gives_the_commands(self, crash):
        lab, server = crash.lab, crash.as_admin
        claims = lab.claims(server.uuid)
        assert one(lab.run(MOVES, **server.own))["reason"].startswith("A reboot is safe now.")
        result = lab.run(MOVES, **server.own)
        assert result["changed"] is False
        assert one(result)["reason_code"] == "forbidden"
        assert one(result)["urgent"] is False
        assert lab.claims(server.uuid) == claims
        assert moves(server.uuid) == ["preparing"]
        lab.reboot(server.uuid)
        run_curl(lab, one(result))
        assert one(lab.run(MOVES, **server.own))["outcome"] == "done"
        assert_rolled_back(lab, server)

    @pytest.mark.extra
    def test_different_connection_details_are_reported_with_a_cure_that_works(self, crash):
        lab, server = crash.lab, crash.per_host
        (finding,) = (one for one in untouched(lab, **server.own) if one["kind"] == "abandoned_migration")
        assert "different connection details" in finding["reason"]
        assert finding["urgent"] is True
        (command,) = lab.run("explain_info", subject=server.uuid)["commands"]
        assert finding["reason"].endswith(command)
        run_curl(lab, {"reason": command})
        assert one(lab.run(MOVES, **SERVICE, **server.own))["outcome"] == "done"
        assert_rolled_back(lab, server)
        target = "SELECT JSON_VALUE(connection_info, '$.data.target_iqn') FROM nova_cell1.block_device_mapping"
        assert SQL.value(f"{target} WHERE volume_id = %s", server.volume) == "compute1"

    @pytest.mark.extra
    def test_move_is_only_reported_while_its_rollback_could_cut_a_guest_off(self, crash):
        lab, server = crash.lab, crash.cut

        def reason():
            result = lab.run(MOVES, **SERVICE, **server.own)
            assert result["changed"] is False
            assert one(result)["action"] == "report"
            return one(result)["reason"]

        with edited(
            "neutron.ml2_port_bindings",
            "host = 'x'",
            "host = 'compute1'",
            f"port_id = '{server.port}' AND status = 'ACTIVE'",
        ):
            assert "has no active binding on compute1" in reason()
        SQL.query(
            "INSERT INTO cinder.volume_attachment SET id = 'neighbour', volume_id = %s, instance_uuid = UUID(), "
            "attached_host = %s, attach_status = 'attached', deleted = 0",
            server.volume,
            SPARE_HOST,
        )
        assert "Another server on the destination uses" in reason()
        SQL.query("UPDATE cinder.volume_attachment SET attached_host = 'compute2' WHERE id = 'neighbour'")
        assert one(lab.run(MOVES, check_mode=True, **SERVICE, **server.own))["outcome"] == "planned"
        SQL.query("DELETE FROM cinder.volume_attachment WHERE id = 'neighbour'")
        SQL.query("UPDATE cinder.volume_attachment SET deleted = 1 WHERE id = %s", server.disks[server.volume])
        assert "may depend on the destination's attachment" in reason()

        run_curl(lab, {"reason": reason()})
        with edited("neutron.ports", "name = 'unbindable'", "name = 'mine'", f"id = '{server.port}'"):
            finding = one(lab.fail(MOVES, **SERVICE, **server.own))
        assert finding["urgent"] is True
        assert finding["reason"].startswith("Do not reboot the server")
        assert f"openstack port set --host compute1 {server.port}" in finding["reason"]
        lab.call("neutron", "PUT", f"/ports/{server.port}", {"port": {"binding:host_id": "compute1"}})
        assert lab.port(server.port)["binding:vif_type"] == "ovs"
        assert one(lab.run(MOVES, **SERVICE, **server.own))["outcome"] == "done"
        assert one(lab.run(VOLUMES, **server.own))["details"]["state"] == "lost_export"
        assert lab.live_migrate(server.uuid) == "completed"
        assert untouched(lab, **server.own) == []

    @pytest.mark.extra
    def test_queued_move_is_rolled_back_unless_it_may_still_be_in_the_queue(self, crash):
        lab, server = crash.lab, crash.queued
        # Simulate a reset of every server's state while the source host is still working through its queue.
        for ahead in ("running", "running (post-copy)"):
            with edited(MIGRATIONS, f"status = '{ahead}'", "status = 'error'", f"instance_uuid = '{crash.late.uuid}'"):
                assert one(lab.run(MOVES, **SERVICE, **server.own))["reason_code"] == "busy"
        SQL.query("UPDATE nova_cell1.migrations SET updated_at = updated_at - INTERVAL 1 HOUR")
        # As if the source had died while it put the move into its queue.
        action = f"SELECT id FROM nova_cell1.instance_actions WHERE instance_uuid = '{server.uuid}'"
        event = f"event = 'compute_live_migration' AND action_id IN ({action})"
        with edited("nova_cell1.instance_actions_events", "finish_time = NULL", "finish_time = start_time", event):
            assert lab.run(MOVES, **SERVICE, **server.own)["findings"] == []
        # This context belongs to another migration, whose id starts with the same digits.
        set_context(server.uuid, SQL.value(f"SELECT id * 10 FROM {MIGRATIONS} WHERE instance_uuid = %s", server.uuid))
        context = context_of(server.uuid)
        # Since Nova 28, a reboot deletes the attachment of a disk from before Queens.
        named = f"attachment_id = '{server.disks[server.volume]}'"
        with edited(RECORDS, "attachment_id = NULL", named, f"volume_id = '{server.volume}'"), outage("migrations"):
            reason = one(lab.fail(MOVES, **SERVICE, **server.own))["reason"]
        assert ("A reboot is safe now" if OLD else "Do not reboot the server: a block device mapping from") in reason
        assert one(lab.converge(MOVES, **SERVICE, **server.own))["outcome"] == "done"
        assert_rolled_back(lab, server, context)

    def test_move_that_failed_late_is_repaired_only_with_the_hypervisors_lists(self, crash, hypervisors, tmp_path):
        lab, server = crash.lab, crash.late
        assert lab.server(server.uuid)["OS-EXT-SRV-ATTR:host"] == "compute1"
        assert moves(server.uuid) == ["error"]
        # On any other server, this extra attachment would be deleted.
        lab.reserve(server.volume, server.uuid)
        for status in ("running", "error"):
            SQL.query("UPDATE nova_cell1.migrations SET status = %s WHERE instance_uuid = %s", status, server.uuid)
            findings = untouched(lab, **server.own)
            assert {one["kind"] for one in findings} == {"lost_guest", "missing_block_device", "misplaced_allocation"}
            for finding in findings:
                assert f"the guest may be on {SPARE_HOST}" in finding["reason"]
                assert "Do not reboot" in finding["reason"]
                assert finding["urgent"] is True
        hosts = dict(zip(("compute1", SPARE_HOST), hypervisors, strict=True))
        for row in SQL.query("SELECT uuid, host FROM nova_cell1.instances WHERE deleted = 0"):
            hosts[SPARE_HOST if row["uuid"] == server.uuid else row["host"]].guest(row["uuid"], running=True)
        lab.pass_time(TWO_HOURS, server.uuid)
        lists = inventory(tmp_path, **{name: host.variables() for name, host in hosts.items()})
        passed(lab.playbook("run", tmp_path, *lists, repair_live=True, **SERVICE, **server.own))
        assert summary(report(tmp_path)["findings"]) == sorted(
            [*done("correct_host", server.uuid), *done("drop_attachment", server.uuid)]
        )
        assert untouched(lab, **server.own) == []
        assert lab.live_migrate(server.uuid) == "completed"


def test_spare_binding_fails_every_live_migration_until_it_is_deleted(lab):
    uuid, bystander = lab.boot(ports=[port := lab.new_port()]), lab.boot(nova_ports=1)
    with failing("neutron", "^POST .*/bindings", 500, after_effect=True):
        assert lab.live_migrate(uuid) == "error"
    assert lab.live_migrate(uuid) == "error"
    assert lab.live_migrate(bystander) == "completed"
    # The destination host first has half of the ports. After two more are added on the source, it has only a quarter.
    for more_ports, listings in ((2, 0), (0, 1)):
        with sdk_requests("neutron") as requests:
            assert one(lab.run(MOVES, check_mode=True))["resource"] == port
        by_host = f"fields=binding%3Ahost_id&binding%3Ahost_id={SPARE_HOST}&"
        assert sum(by_host in entry["request"] for entry in requests) == listings
        if more_ports:
            lab.boot(nova_ports=more_ports)
    if not OLD:
        as_admin = lab.run(MOVES)
        assert as_admin["changed"] is False
        assert one(as_admin)["reason_code"] == "forbidden"
    with outage(("neutron", "^DELETE")):
        assert not lab.fail(MOVES, **SERVICE)["changed"]
    assert by_instance(lab.converge(MOVES, **({} if OLD else SERVICE)), "kind") == {uuid: "spare_binding"}
    assert lab.bindings(port) == {"compute1": "ACTIVE"}
    assert lab.live_migrate(uuid) == "completed"


def test_binding_that_has_become_the_active_one_is_not_deleted(lab):
    uuid = lab.boot(ports=[port := lab.new_port()])
    bindings = f"/ports/{port}/bindings"

    def bind(host):
        lab.service.network.post(bindings, json={"binding": {"host": host}}, raise_exc=True)

    def move():
        run_curl(lab, advice)
        assert lab.live_migrate(uuid) == "completed"

    bind(SPARE_HOST)
    with bindings_need_service_role():
        advice = one(lab.run(MOVES))
    assert not meanwhile("nova", WITNESS, lambda: lab.run(MOVES, **SERVICE), move)["changed"]
    assert lab.bindings(port) == {SPARE_HOST: "ACTIVE"}
    # The binding is changed by hand, so Nova has no record of the change.
    bind("compute1")
    assert not meanwhile("nova", WITNESS, lambda: lab.run(MOVES, **SERVICE), lambda: activate(lab, port, "compute1"))[
        "changed"
    ]
    assert "the guest may be on compute1" in one(lab.converge(MOVES, **SERVICE))["reason"]
    lab.service.network.delete(f"{bindings}/compute1", raise_exc=True)
    run_curl(lab, one(lab.converge(MOVES, **SERVICE)))
    assert lab.bindings(port) == {SPARE_HOST: "ACTIVE"}


def test_stopped_removal_of_a_spare_binding_is_finished_by_the_next_run(lab):
    lab.boot(ports=[port := lab.new_port()])
    lab.service.network.post(f"/ports/{port}/bindings", json={"binding": {"host": SPARE_HOST}}, raise_exc=True)
    lab.service.network.update_port(port, binding_profile={"migrating_to": SPARE_HOST})
    with dead_agent():
        assert one(lab.run(MOVES, **SERVICE))["reason_code"] == "agent_down"
    with outage(("neutron", "^DELETE")):
        assert lab.fail(MOVES, **SERVICE)["changed"]
    assert one(lab.run(MOVES, **SERVICE))["outcome"] == "done"
    assert lab.bindings(port) == {"compute1": "ACTIVE"}
    assert lab.port(port)["binding:profile"] == {}


@pytest.mark.parametrize("host", ["compute1", pytest.param(SPARE_HOST, marks=pytest.mark.extra)])
def test_advised_binding_keeps_the_ports_type_and_profile(lab, host):
    """The type and profile come from the inactive binding if it is on the server's host, or else from Nova's cache."""
    uuid = lab.boot(ports=[port := lab.new_port()])
    sriov = {"vnic_type": "direct", "profile": {"pci_slot": "0000:3b:02.1"}}
    SQL.query(
        "UPDATE neutron.ml2_port_bindings SET status = 'INACTIVE', host = %s, vnic_type = 'direct', profile = %s "
        "WHERE port_id = %s",
        *(host, json.dumps(sriov["profile"] if host == "compute1" else {"pci_slot": "0000:00:00.0"}), port),
    )
    SQL.query("UPDATE neutron.ml2_port_binding_levels SET host = %s WHERE port_id = %s", host, port)
    if host == SPARE_HOST:
        lab.set_cache(uuid, [{**entry, **sriov} for entry in lab.cache(uuid)])
    run_curl(lab, one(lab.run(MOVES, subject=f"server:{uuid}")))
    assert lab.bindings(port) == {"compute1": "ACTIVE"}
    assert {key: lab.port(port)[f"binding:{key}"] for key in sriov} == sriov


def test_move_that_never_ended_is_closed_once_the_server_has_moved_again(lab):
    uuid = lab.boot()
    for _ in range(2):
        assert lab.live_migrate(uuid) == "completed"
    first = "UPDATE nova_cell1.migrations SET status = %s ORDER BY id LIMIT 1"
    SQL.query(first, "running")
    assert summary(lab.converge(MOVES)["findings"]) == done("close_migration", uuid)
    SQL.query(first, "preparing")
    result = meanwhile("nova", WITNESS, lambda: lab.run(MOVES), lambda: lab.act(uuid, "os-stop", "SHUTOFF"))
    assert not result["changed"]
    assert one(lab.converge(MOVES))["action"] == "close_migration"
    assert moves(uuid) == ["error", "completed"]


@pytest.mark.extra
def test_evacuation_whose_source_is_away_and_a_move_that_nova_took_back_are_left(lab):
    evacuated, taken_back = (lab.boot(lab.new_volume(), nova_ports=1) for _ in range(2))
    with failing("cinder", "^POST .*/attachments"):
        assert lab.live_migrate(taken_back) != "completed"
    with lab.host_down("compute1"):
        lab.move(evacuated, "evacuate", "SHUTOFF")
        assert untouched(lab) == []
        assert len(lab.claims(evacuated)) == 2


@pytest.mark.extra
def test_spare_binding_of_a_live_load_balancers_port_is_found(lab):
    lab.boot(ports=[port := lab.new_port("octavia-lb-vrrp-1")])
    lab.service.network.post(f"/ports/{port}/bindings", json={"binding": {"host": SPARE_HOST}}, raise_exc=True)
    assert one(lab.run(MOVES, **SERVICE))["outcome"] == "done"
    assert lab.bindings(port) == {"compute1": "ACTIVE"}


def test_finished_move_that_did_not_end_on_novas_host_stops_every_repair(lab):
    lost, unshelved = lab.boot(), lab.boot()
    for uuid in (lost, unshelved):
        assert lab.live_migrate(uuid) == "completed"
    lab.shelve(unshelved), lab.act(unshelved, "unshelve", "ACTIVE")
    SQL.query("UPDATE nova_cell1.instances SET host = 'compute1', node = host WHERE uuid = %s", lost)
    findings = [*untouched(lab), *lab.run("allocation_cleanup")["findings"]]
    assert [(one["instance_uuid"], one["kind"]) for one in findings] == [
        (lost, kind) for kind in ("lost_guest", "misplaced_allocation", "misplaced_allocation")
    ]
    assert all(f"the guest may be on {SPARE_HOST}" in finding["reason"] for finding in findings)
    assert "Renaming" not in str(lab.run("explain_info", subject=lost)["story"])
    assert list(lab.claims(lost)) == [lab.provider(SPARE_HOST)]
    # A resize claims its destination before its row names that host.
    resize = "migration_type = 'resize', status = 'pre-migrating', dest_node = NULL, updated_at = '2020-01-01'"
    SQL.query(f"UPDATE {MIGRATIONS} SET {resize} WHERE instance_uuid = %s", lost)
    assert "a resize has stopped halfway" in one(lab.run("allocation_cleanup"))["reason"]


def test_nobody_is_sent_to_start_a_host_that_would_destroy_a_guest(lab):
    lost, neighbour = lab.boot(), lab.boot()
    lab.call("placement", "DELETE", f"/allocations/{neighbour}")
    # These are the rows that Nova's API writes before it sends the request.
    SQL.query(
        f"INSERT INTO {MIGRATIONS} SET uuid = UUID(), instance_uuid = %s, migration_type = 'evacuation', deleted = 0, "
        "status = 'accepted', source_compute = 'compute1', source_node = 'compute1', created_at = '2020-01-01';"
        "UPDATE nova_cell1.instances SET task_state = 'rebuilding' WHERE uuid = %s",
        *(lost, lost),
    )
    with lab.host_down("compute1"):
        findings = untouched(lab)
    assert {one["kind"] for one in findings} == {"lost_evacuation", "stuck_server", "missing_allocation"}
    for finding in findings:
        assert "do not start or restart nova-compute on compute1" in finding["reason"][:80].lower()
        assert finding["urgent"] == (finding["instance_uuid"] == lost)

    SQL.query("UPDATE nova_cell1.instances SET task_state = NULL")
    for state in ("status = 'pre-migrating'", "status = 'accepted', deleted = id", "status = 'done', deleted = 0"):
        SQL.query(f"UPDATE {MIGRATIONS} SET {state}")
        finding = one(lab.run(MOVES, older_than="1d"))
        # No action shows how far the request got.
        assert (finding["kind"], finding["reason_code"]) == ("lost_evacuation", "needs_lists")
    with failing("neutron", ".", 400):
        assert one(lab.run(MOVES))["reason"].startswith("Do not start or restart nova-compute on compute1")
