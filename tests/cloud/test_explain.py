"""Each test starts from the one id in a support ticket, and fixes the problem with the command that explain gives."""

import csv
import json
import re

import pytest

from tests.cloud.lab import TEARDOWN, by_resource
from tests.cloud.tickets import explain, follow
from tests.database.nova import new_uuid
from tests.hypervisors import inventory
from tests.lab.commands import ansible, passed, report
from tests.lab.config import NOVA_CONF, SQL, auth
from tests.lab.http_faults import failing, sdk_requests
from tests.lab.sql_server import PASSWORD


def rename(uuid, name):
    SQL.query("UPDATE nova_cell1.instances SET display_name = %s WHERE uuid = %s", name, uuid)


def test_stuck_volume_leads_to_its_dead_server_and_only_it_is_released(lab, tmp_path):
    stuck, sibling = lab.new_volume("db-disk"), lab.new_volume()
    server = lab.boot(stuck)
    lab.attach_volume(server, sibling)
    lab.delete(server, leaking=["volumes", "allocations"])
    rename(server, "db-1")
    SQL.query("UPDATE nova_cell1.instances SET deleted_at = deleted_at - INTERVAL 200 DAY")
    (attachment,) = lab.attachments(stuck)
    by_attachment = explain(lab, attachment["id"])
    assert by_attachment["subject"]["type"] == "attachment"
    assert by_resource(by_attachment) == {attachment["id"]: "planned"}

    before = lab.state()
    (tmp_path / "cleanup.yml").write_text(json.dumps({"nova_cleanup_nova_config": str(NOVA_CONF)}))
    asked = ("-e", "@cleanup.yml", "-e", f"nova_cleanup_cloud=admin nova_cleanup_subject=' {stuck.upper()} '")
    told = passed(ansible("ansible-playbook", "stacktidy.cleanup.explain", *asked, cwd=tmp_path, HOME=tmp_path))
    assert lab.state() == before
    assert "changed=0" in told
    assert not (tmp_path / ".local/state").exists()
    assert f"Volume db-disk ({stuck}) is in-use." in told
    assert f"Server db-1 ({server}) is deleted." in told
    assert f"project demo ({lab.project_id})" in told

    output = follow(lab, re.search(r"^ansible-playbook .*", told, re.MULTILINE)[0], tmp_path)
    assert "Fixed: leaked attachment (volume db-disk, server db-1)." in output
    assert lab.volume_status(stuck) == "available"
    assert lab.backend_calls(stuck) == TEARDOWN
    assert lab.volume_status(sibling) == "in-use"
    assert lab.allocations(server)
    assert SQL.value("SELECT COUNT(*) FROM nova_cell1.instances") == 1
    state = tmp_path / ".local/state/nova-cleanup"
    assert not list(state.glob("reports/*.prom"))
    with (state / "reports/subject-run-latest.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert [row[name] for name in ("server", "project", "volume", "host")] == ["db-1", "demo", "db-disk", "compute1"]
    assert "We find nothing wrong in what we checked." in explain(lab, stuck)["story"]


@pytest.mark.extra
def test_port_that_cannot_be_reused_is_freed_although_its_server_was_just_deleted(lab, tmp_path):
    port, sibling = lab.new_port("web-address"), lab.new_port()
    server = lab.boot(ports=[port, sibling])
    lab.delete(server, leaking=["ports"])
    ticket = explain(lab, port)
    assert f"Port web-address ({port}) is held by server {server}." in ticket["story"]
    assert by_resource(ticket, "reason_code") == {port: "too_recent"}
    assert "First make sure" in ticket["text"]
    assert ticket["findings"][0]["names"]["port"] == "web-address"
    follow(lab, ticket["command"], tmp_path)
    assert lab.port(sibling)["device_id"] == server
    assert lab.server(lab.boot(ports=[port]))["status"] == "ACTIVE"


@pytest.mark.extra
def test_server_that_is_listed_but_cannot_be_shown_is_found_by_its_name(lab, tmp_path):
    server, other = lab.boot(), lab.boot()
    SQL.query("DELETE FROM nova_api.instance_mappings")
    assert server in [one["id"] for one in lab.call("nova", "GET", "/servers", as_user=True)["servers"]]
    assert lab.server(server)["status"] == "GONE"
    several = explain(lab, " SERVER ")
    assert several["subject"] is None
    assert {one["id"] for one in several["matches"]} == {server, other}
    assert other in lab.fail("instance_mapping_repair", subject="server")["msg"]
    rename(server, "Café 'one'")
    ticket = explain(lab, "café 'ONE'")
    assert "API database: it has no mapping." in ticket["text"]
    follow(lab, ticket["command"], tmp_path)
    assert [lab.server(uuid)["status"] for uuid in (server, other)] == ["ACTIVE", "GONE"]


@pytest.mark.extra
def test_full_host_with_no_servers_gets_its_room_back_once_the_host_is_asked(lab, hypervisors, tmp_path):
    host, neighbour = lab.provider("compute2"), lab.provider("compute1")
    cores = lab.call("placement", "GET", f"/resource_providers/{host}/inventories")["inventories"]["VCPU"]
    ghosts, elsewhere = [new_uuid() for _ in range(int(cores["allocation_ratio"]))], new_uuid()
    room = len(ghosts) * cores["total"]
    for ghost in ghosts:
        lab.allocate(ghost, {host: {"VCPU": cores["total"]}})
    lab.allocate(elsewhere, {neighbour: {"VCPU": 1}})
    lab.boot(cell=2, until="ERROR")
    by_provider = explain(lab, host)
    assert by_provider["subject"]["name"] == "compute2"
    assert set(by_resource(by_provider)) == set(ghosts)
    ticket = explain(lab, "Compute2", max_changes=2)
    assert "live servers: 0" in ticket["text"]
    assert f"{room:,} of {room:,} VCPU" in ticket["text"]
    assert ticket["command"] is None
    assert "explain again with nova_cleanup_hypervisors=compute2." in ticket["text"]
    assert "nova_cleanup_hold_down_hosts=False" in explain(lab, "compute2", hold_down_hosts=False)["command"]
    hosts = inventory(tmp_path, compute2=hypervisors[1].variables())
    asked = {"nova_config": NOVA_CONF, "cloud": "admin", "subject": "compute2", "max_changes": 2}
    variables = {f"nova_cleanup_{name}": value for name, value in asked.items()}
    told = passed(ansible("ansible-playbook", "stacktidy.cleanup.explain", *hosts, variables=variables, HOME=tmp_path))
    follow(lab, re.findall(r"^ansible-playbook .*", told, re.MULTILINE)[-1], tmp_path)
    assert lab.allocations(elsewhere)
    assert lab.server(lab.boot(cell=2))["status"] == "ACTIVE"


@pytest.mark.extra
def test_who_deleted_my_server_is_answered_in_the_archive_after_a_comeback_and_after_the_purge(lab, tmp_path):
    volume = lab.new_volume()
    server = lab.boot(volume)
    lab.delete(server)
    SQL.query("UPDATE nova_cell1.instances SET created_at = '2025-01-05', deleted_at = '2025-03-04 12:30:00'")
    who = "It was deleted on 2025-03-04 at 12:30 UTC by user demo, logged in to project demo"
    lab.run("archive_deleted")
    ticket = explain(lab, server)
    assert who in ticket["text"]
    assert "It was archived" in ticket["text"]
    assert ticket["command"] is None

    assert lab.verify_instance(server) == 1
    assert server in lab.converge("instance_unarchive", instance_uuids=[server])["advice"]
    assert lab.verify_instance(server) == 3
    listed = lab.call("nova", "GET", "/servers/detail?deleted=true&all_tenants=1")["servers"]
    assert [(one["id"], one["status"]) for one in listed] == [(server, "DELETED")]
    actions = lab.call("nova", "GET", f"/servers/{server}/os-instance-actions")["instanceActions"]
    assert [action["action"] for action in actions] == ["delete", "create"]
    usage = lab.call("nova", "GET", f"/os-simple-tenant-usage/{lab.project_id}?start=2025-01-01T00:00:00")
    assert [one["instance_id"] for one in usage["tenant_usage"]["server_usages"]] == [server]

    SQL.query("UPDATE nova_api.instance_mappings SET created_at = created_at - INTERVAL 91 DAY")  # since the comeback
    lab.run("archive_deleted", discard_older_than="90d", export_dir=tmp_path)
    (record,) = map(json.loads, next(tmp_path.glob("servers-*.jsonl")).read_text().splitlines())
    assert record["flavor"]["name"] == "tiny"
    assert record["host"] == "compute1"
    assert record["volume_ids"] == [volume]
    assert who in explain(lab, server, export_dir=tmp_path)["text"]
    nobody = explain(lab, server)
    places = "the API database, cell cell0, cell cell1, cell cell2, Cinder, Neutron, Placement, the shadow tables"
    places += ", Glance, Keystone"
    assert nobody["subject"] is None
    assert f"We looked in {places}." in nobody["text"]


def test_healthy_server_is_read_by_filters_alone_and_a_service_that_is_down_is_not_checked(lab):
    volume, port = lab.new_volume("root"), lab.new_port("address")
    server = lab.boot(volume, ports=[port])
    with sdk_requests("cinder") as cinder, sdk_requests("neutron") as neutron, sdk_requests("placement") as placement:
        ticket = explain(lab, server.replace("-", ""))
    assert "We find nothing wrong in what we checked. Checked, with no finding: instance mappings" in ticket["text"]
    assert ticket["command"] is None
    assert ticket["not_checked"] == {}
    for said in (
        f"volume root ({volume}) has an attachment, which is attached",
        f"port address ({port})",
        "VCPU on compute1",
        "is active",
    ):
        assert said in ticket["text"]
    own = "|".join((server, volume, port, lab.provider("compute1")))
    lists = [
        one["request"]
        for one in (*cinder, *neutron, *placement)
        if re.search("attachments|ports|provid", one["request"])
    ]
    assert lists
    assert [request for request in lists if not re.search(own, request)] == []

    with failing("cinder", "^GET .*/(attachments|volumes)", 403):
        ticket = explain(lab, server)
    assert "Cinder: not checked." in ticket["text"]
    assert f"port address ({port})" in ticket["text"]
    assert set(ticket["not_checked"]) == {"Cinder", "volumes", "volume_mismatches", "volume_repair"}
    assert "volume attachments" not in ticket["text"].partition("with no finding")[2].partition("Never")[0]
    inline = lab.run(
        "explain_info", subject=server, cloud={"auth": auth("admin", "admin")}, cell_database_urls={"cell2": "x"}
    )
    assert "  Cell cell2: not checked." in inline["story"]
    assert PASSWORD not in str(inline)


def test_migrations_allocation_goes_and_its_live_servers_stays(lab):
    server, move = lab.boot(), new_uuid()
    SQL.query(
        "INSERT INTO nova_cell1.migrations (uuid, instance_uuid, status, migration_type, source_compute, dest_compute, "
        "deleted, created_at) VALUES (%s, %s, 'error', 'migration', 'compute1', 'compute3', 0, '2025-01-01')",
        *(move, server),
    )
    lab.allocate(move, {lab.provider("compute1"): {"VCPU": 1}})
    for subject in (move, server):
        assert by_resource(explain(lab, subject)) == {move: "planned"}
    assert by_resource(lab.converge("allocation_cleanup", subject=move)) == {move: "done"}
    assert lab.allocations(server)


def test_volume_that_is_shared_is_not_deleted_in_a_run_for_the_dead_one(lab):
    volume = lab.new_volume(kind="shared")
    dead = lab.boot()
    lab.attach_volume(dead, volume, delete_on_termination=True)
    lab.reserve(volume, None)
    lab.delete(dead, leaking=["volumes"])
    result = lab.run("shelved_volume_cleanup", subject=dead, delete_volumes=True, check_mode=True)
    (finding,) = result["findings"]
    assert finding["action"] == "release_volume"
    assert "something else uses it" in finding["evidence"]
    assert finding["names"]["project"] == "demo"


def test_accepted_leak_keeps_its_evidence_and_a_project_is_held_by_its_name(lab, tmp_path):
    volume = lab.new_volume()
    leaky = lab.boot(volume)
    lab.delete(leaky, leaking=["volumes"])
    held = lab.boot(cell=2)
    lab.delete(held)
    SQL.query("UPDATE nova_cell1.instances SET project_id = 'another'")
    SQL.query("UPDATE nova_api.instance_mappings SET project_id = 'another' WHERE instance_uuid = %s", leaky)
    accepted = [{"kind": "Leaked attachment", "reason": "Ticket 7"}]
    passed(lab.playbook("run", tmp_path, accepted=accepted, exclude_projects=["demo"], fail_on_findings=True))
    run = report(tmp_path)
    assert run["totals"]["accepted"] == 1
    assert run["totals"]["held_instances"] == 2
    assert run["totals"]["rows"] == 0
    assert run["options"]["exclude_projects"] == [lab.project_id]
    assert lab.volume_status(volume) == "in-use"
    failed = lab.playbook("run", tmp_path, "--tags", "archive", exclude_projects=["deno"])
    assert failed.returncode == 2
    assert "Keystone has no project called 'deno'" in failed.stdout
    assert SQL.value("SELECT COUNT(*) FROM nova_cell2.instances") == 1


@pytest.mark.extra
def test_mapping_that_stays_for_an_accepted_volume_counts_as_accepted_too(lab, tmp_path):
    volume = lab.new_volume()
    server = lab.boot(volume)
    lab.delete(server, leaking=["volumes"])
    lab.run("archive_deleted")
    orphan = new_uuid()
    for uuid in (server, orphan):
        SQL.query(
            "INSERT INTO nova_api.instance_mappings (instance_uuid, cell_id, project_id, queued_for_delete) "
            "SELECT %s, id, %s, 1 FROM nova_api.cell_mappings WHERE name = 'cell1'",
            *(uuid, lab.project_id),
        )
    SQL.query("UPDATE nova_api.instance_mappings SET created_at = '2025-01-01'")
    accepted = [{"subject": volume, "reason": "Ticket 7"}]
    follow(lab, explain(lab, orphan, accepted=accepted)["command"], tmp_path)
    assert SQL.value("SELECT GROUP_CONCAT(instance_uuid) FROM nova_api.instance_mappings") == server
    passed(lab.playbook("run", tmp_path, accepted=accepted, fail_on_findings=True))
    totals = report(tmp_path)["totals"]
    assert totals["findings"] == 2
    assert totals["accepted"] == 2
    assert totals["rows"] == 0
