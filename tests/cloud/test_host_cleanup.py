"""Tests the leftovers of removed hosts, and similar records that must be kept.

One host is a real nova-compute. The others are only rows that the tests insert.
"""

import json
import re
import shlex

import pytest

from tests.cloud.estate import SOME
from tests.cloud.lab import by_resource
from tests.database.nova import ago, new_uuid
from tests.lab import services
from tests.lab.commands import NO_CA_BUNDLE, ansible, passed, report
from tests.lab.config import ETC, NEW_HOST, SQL, URLS
from tests.lab.http_faults import failing, meanwhile
from tests.lab.paths import STATE
from tests.lab.processes import LabError, stop, wait_for

HOSTS = "host_cleanup"


def providers():
    return {row["uuid"] for row in SQL.query("SELECT uuid FROM placement.resource_providers")}


def rows_of(host):
    tables = ("nova_cell1.compute_nodes", "nova_api.host_mappings", "nova_api.aggregate_hosts")
    return [list(SQL.query(f"SELECT * FROM {table} WHERE host = %s", host)) for table in tables]


def fates(result):
    return {(one["subject"]["name"], one["kind"]): one["reason_code"] or one["outcome"] for one in result["findings"]}


def only(result, kind):
    (finding,) = (one for one in result["findings"] if one["kind"] == kind)
    return finding


@pytest.mark.extra
def test_reinstalled_host_registers_after_the_cleanup_and_boots_a_server_in_its_zone(lab, estate, tmp_path):
    estate.wait_until_registered(old := estate.install())
    services.crash(NEW_HOST)
    (service,) = lab.call("nova", "GET", f"/os-services?host={NEW_HOST}")["services"]
    with failing("placement", "^DELETE /resource_providers/"):
        lab.call("nova", "DELETE", f"/os-services/{service['id']}")
    (STATE / NEW_HOST / "compute_id").unlink()
    log = services.process(NEW_HOST).log
    start = log.stat().st_size
    new = estate.install()
    wait_for(lambda: b"Conflicting resource provider name" in log.read_bytes()[start:], "Placement to refuse it")

    # The node is marked as mapped, and has no mapping.
    SQL.query("UPDATE nova_cell1.compute_nodes SET mapped = 1 WHERE uuid = %s", new)
    result = lab.run(HOSTS, remove_hosts=False)
    assert fates(result) == {(NEW_HOST, "blocking_provider"): "not_asked", (NEW_HOST, "unmapped_host"): "needs_person"}
    estate.follow(only(result, "unmapped_host"))
    estate.zone()
    kept = rows_of(NEW_HOST)[1:]
    assert old in providers()
    assert new not in providers()

    passed(lab.playbook("run", tmp_path, "--tags=allocations,host_cleanup", remove_hosts=True))
    assert fates(report(tmp_path)) == {(NEW_HOST, "blocking_provider"): "done"}
    assert not report(tmp_path)["notes"]
    estate.wait_until_registered(new)
    with pytest.raises(LabError, match="No valid host"):
        lab.boot(cell=4)
    assert fates(lab.converge(HOSTS)) == {(NEW_HOST, "missing_aggregates"): "done"}
    assert lab.server(lab.boot(cell=4))["OS-EXT-SRV-ATTR:host"] == NEW_HOST
    assert rows_of(NEW_HOST)[1:] == kept


def test_provider_goes_only_with_proof_and_only_if_nothing_needs_it(lab, estate, tmp_path):
    def gone(name, **options):
        return estate.provider(name, estate.node(name, **{"deleted": ago(2), **options}))

    tree, archived = gone("tree"), gone("archived", table="shadow_compute_nodes", cell=2)
    agent = estate.provider("tree:Open vSwitch agent", parent=tree, offers=())
    leaves = [
        estate.provider(
            "tree:Open vSwitch agent:br0",
            parent=agent,
            offers=["NET_BW_EGR_KILOBIT_PER_SEC"],
            traits=["CUSTOM_PHYSNET_A"],
        ),
        estate.provider("tree_pci_0000_01", parent=tree, offers=["VGPU"]),
    ]
    estate.service("ironic"), estate.map("ironic")

    def bare_metal(name, deleted):
        return estate.provider(name, estate.node("ironic", name, deleted, kind="ironic"), offers=["CUSTOM_METAL"])

    metal = bare_metal("metal", ago(2))
    bare_metal("moving", ago(minutes=5))
    estate.node("ironic", "moved", kind="ironic", cell=2, uuid=bare_metal("moved", ago(2)))
    estate.service("blocked"), estate.map("blocked"), estate.node("blocked")
    blocker = estate.provider("Blocked", traits=["CUSTOM_GOLD"])
    estate.service("left", seen=ago(1)), estate.map("left"), estate.node("left"), estate.provider("left")
    estate.service("restarts", seen=ago(1)), gone("restarts")
    estate.host("down", seen=ago(1)), estate.host("disabled", seen=ago(seconds=-100))
    estate.provider("far"), estate.provider("far-too")
    estate.provider("sharing", estate.node("sharing", deleted=ago(2)), traits=["MISC_SHARES_VIA_AGGREGATE"])
    estate.provider("fpga", parent=gone("cyborg"), offers=["FPGA"])
    estate.provider("vgpu", parent=gone("cyborgs-vgpu"), offers=["VGPU"], traits=["OWNER_CYBORG"])
    spare = estate.provider("claimed:a", parent=(claimed := gone("claimed")), offers=["VGPU"])
    lab.allocate(new_uuid(), {estate.provider("claimed:b", parent=claimed, offers=["VGPU"]): {"VGPU": 1}})
    gone("in-use"), gone("moved-from"), gone("young", deleted=ago(minutes=5))
    server, moving = lab.boot(), lab.boot()
    SQL.query(
        "UPDATE instances SET host = 'in-use', node = 'in-use' WHERE uuid = %s;"
        "INSERT INTO migrations SET deleted = 0, instance_uuid = %s, status = 'running', "
        "source_compute = 'moved-from', source_node = 'moved-from'",
        *(server, moving),
        database="nova_cell1",
    )
    before, journal = providers(), tmp_path / "journal"
    result = lab.converge(HOSTS, older_than="10min", retired_hosts=["far"], journal=journal)
    orphans = {
        **dict.fromkeys(("tree", "archived", "metal"), "done"),
        **dict.fromkeys(("cyborg", "cyborgs-vgpu"), "foreign_child"),
        "moving": "busy",
        "restarts": "has_service",
        "far": "needs_person",
        "sharing": "sharing",
        "claimed": "allocations",
        "in-use": "has_servers",
        "moved-from": "has_moves",
        "young": "too_recent",
    }
    assert fates(result) == {
        **{(name, "orphaned_provider"): fate for name, fate in orphans.items()},
        ("Blocked", "blocking_provider"): "done",
        ("left", "blocking_provider"): "host_down",
    }
    assert before - providers() == {tree, agent, *leaves, archived, metal, blocker}
    assert spare in providers()
    assert claimed in result["held_compute_nodes"]
    assert "CUSTOM_GOLD" in next(one["reason"] for one in result["findings"] if one["subject"]["id"] == blocker)
    kept = {
        one["uuid"]: one for line in journal.read_text().splitlines() for one in json.loads(line)["remote"]["providers"]
    }
    assert kept.keys() == before - providers()
    assert kept[leaves[0]]["traits"] == ["CUSTOM_PHYSNET_A"]
    assert kept[leaves[0]]["parent_provider_uuid"] == agent
    assert kept[metal]["inventories"]["CUSTOM_METAL"]["total"] == 1000
    for finding in result["findings"]:
        if finding["reason_code"] == "foreign_child":
            estate.follow(finding)
    assert lab.run(HOSTS, older_than="10min")["counts"]["done"] == 2


def test_host_with_no_service_goes_only_when_it_is_named_and_undo_brings_its_rows_back(lab, estate, tmp_path):
    node = estate.host("Gone.example.org")
    estate.join_zone("Gone.example.org"), estate.join_zone("only-in-a-zone")
    (zone,) = SQL.query("SELECT uuid FROM nova_api.aggregates WHERE name = 'az1'")
    lab.call(
        "placement",
        "PUT",
        f"/resource_providers/{node}/aggregates",
        {
            "aggregates": [zone["uuid"]],
            "resource_provider_generation": SQL.value(
                "SELECT generation FROM placement.resource_providers WHERE uuid = %s", node
            ),
        },
    )
    estate.host("unnamed"), estate.host("in-use"), estate.host("has-service", seen=ago(1))
    lab.allocate(new_uuid(), {estate.host("claimed"): SOME})
    estate.node("old-ironic", "metal", kind="ironic"), estate.service("new-ironic"), estate.map("new-ironic")
    SQL.query("UPDATE nova_cell1.instances SET host = 'in-use' WHERE uuid = %s", lab.boot())
    others = {
        ("unnamed", "removed_host"): "not_retired",
        ("in-use", "removed_host"): "has_servers",
        ("claimed", "removed_host"): "allocations",
        ("old-ironic", "removed_host"): "ironic_moving",
        ("has-service", "unused_service"): "needs_person",
        ("compute1", "retired_host_in_use"): "needs_person",
    }
    before, journal = rows_of("Gone.example.org"), tmp_path / "journal"
    assert fates(lab.run(HOSTS, subject="Only-in-a-zone")) == {("only-in-a-zone", "removed_host"): "not_retired"}
    unnamed = lab.run(HOSTS, retired_hosts=["gone"])
    assert not unnamed["changed"]
    assert "Did you mean Gone.example.org?" in unnamed["notes"][0]
    names = [" gone.EXAMPLE.org", "only-in-a-zone", "in-use", "claimed", "has-service", "old-ironic", "compute1"]
    result = lab.converge(HOSTS, retired_hosts=names, journal=journal)
    assert fates(result) == {
        **others,
        **{(name, "removed_host"): "done" for name in ("Gone.example.org", "only-in-a-zone")},
    }
    (row,), *in_api = rows_of("Gone.example.org")
    assert row["deleted"] == row["id"]
    assert row["mapped"] == 0
    assert in_api == [[], []]
    assert node not in providers()
    assert json.loads(journal.read_text().splitlines()[0])["remote"]["providers"][0]["aggregates"] == [zone["uuid"]]
    assert lab.server(lab.boot())["OS-EXT-SRV-ATTR:host"] == "compute1"

    estate.node("only-in-a-zone")  # a new machine of that name
    undone = lab.run("journal_restore", journal=journal)
    assert undone["counts"]["done"] == 3
    assert undone["counts"]["skipped"] == 1
    assert undone["counts"]["irreversible"] == 1
    assert rows_of("Gone.example.org") == before
    assert not lab.run("journal_restore", journal=journal)["changed"]


def test_removal_stops_for_a_host_that_comes_back_and_goes_on_after_an_outage(lab, estate):
    root = estate.host("gone")
    child = estate.provider("gone:agent", parent=root, offers=())
    before = rows_of("gone")

    def run():
        return lab.attempt(HOSTS, retired_hosts=["gone"])

    with failing("placement", f"^DELETE /resource_providers/{root}", 400):
        assert by_resource(run(), "reason_code") == {"records": "unfinished"}
    assert child not in providers()
    assert rows_of("gone") == before
    result = meanwhile("placement", f"^DELETE /resource_providers/{root}", run, lambda: estate.service("gone"))
    assert only(result, "removed_host")["reason_code"] == "changed"
    assert result["changed"] is True
    assert rows_of("gone") == before
    SQL.query("DELETE FROM nova_cell1.services WHERE host = 'gone'")
    assert by_resource(run()) == {"records": "done"}

    back = estate.provider("back", estate.node("back", deleted=ago(2)))
    undelete = "UPDATE nova_cell1.compute_nodes SET deleted = 0 WHERE host = 'back'"
    result = meanwhile("placement", f"in_tree={back}", run, lambda: SQL.query(undelete))
    assert result["changed"] is False
    assert back in providers()
    SQL.query("UPDATE nova_cell1.compute_nodes SET deleted = id WHERE host = 'back'")
    with failing("placement", "^DELETE /resource_providers/", once=True, after_effect=True):
        assert by_resource(run()) == {"provider": "done"}


def test_service_that_is_long_down_is_reported_with_what_waits_for_it(lab, estate):
    estate.host("old", seen=ago(40)), estate.host("recent", seen=ago(3)), estate.host("busy", seen=ago(40))
    deleted, evacuated, live = lab.boot(), lab.boot(), lab.boot()
    lab.delete(deleted)
    SQL.query(
        "UPDATE instances SET host = 'old', cleaned = 0, power_state = 1 WHERE uuid = %s; "
        "UPDATE instances SET host = 'busy', node = 'busy' WHERE uuid = %s; INSERT INTO migrations SET deleted = 0, "
        "instance_uuid = %s, status = 'done', migration_type = 'evacuation', source_compute = 'old'",
        *(deleted, live, evacuated),
        database="nova_cell1",
    )
    result = lab.converge(HOSTS)
    assert fates(result) == {("old", "unused_service"): "needs_person"}
    assert re.search(f"{deleted}.*{evacuated}.*service delete", result["findings"][0]["reason"])
    estate.follow(result["findings"][0])
    assert fates(lab.run(HOSTS, down_for="2d")) == {("recent", "unused_service"): "needs_person"}


def test_each_sign_of_a_rename_is_reported(lab, estate):
    for old, new, node in (("a", "a.example.org", None), ("b", "c", "b"), ("d.one.org", "d.two.org", None)):
        estate.host(old, seen=ago(1))
        estate.service(new, created=ago(1)), estate.map(new), estate.node(new, node)
    estate.service("e"), estate.map("e"), estate.node("e", "e-new")
    SQL.query("UPDATE nova_cell1.instances SET host = 'e', node = 'e-old' WHERE uuid = %s", lab.boot())
    lab.delete(waits := lab.boot())
    SQL.query("UPDATE nova_cell1.instances SET host = 'a', power_state = 1 WHERE uuid = %s", waits)
    found = {one["subject"]["name"]: one for one in lab.converge(HOSTS)["findings"]}
    new_names = {name: one["details"]["new_name"] for name, one in found.items()}
    assert new_names == {"a": "a.example.org", "b": "c", "e": "e-new"}
    assert waits in found["a"]["reason"]


@pytest.mark.extra
def test_cures_for_a_wrong_cell_a_rename_and_a_resize_with_no_source_work(lab, estate):
    node = estate.install()
    estate.map(NEW_HOST, cell=2)
    estate.follow(only(lab.run(HOSTS), "unmapped_host"))
    estate.wait_until_registered(node), estate.zone()
    server, identity = lab.boot(cell=4), STATE / NEW_HOST / "compute_id"
    stop([services.process(NEW_HOST)], grace=0)

    (ETC / "renamed.conf").write_text(f"[DEFAULT]\nhost = {NEW_HOST}.example.org\n")
    # Nova refuses to start under another host name while this file exists.
    identity.unlink()
    estate.install("--config-file", str(ETC / "renamed.conf"), name=f"{NEW_HOST}.example.org")
    SQL.query("UPDATE nova_cell1.services SET last_seen_up = %s WHERE host = %s", ago(1), NEW_HOST)
    finding = only(lab.run(HOSTS), "renamed_host")
    assert f"set [DEFAULT] host = {NEW_HOST}," in finding["reason"]
    stop([services.process(NEW_HOST)], grace=0)
    identity.write_text(re.search(r"which holds ([\w-]+)", finding["reason"])[1])
    estate.install()
    estate.follow(finding)
    wait_for(lambda: lab.server(server)["host_status"] == "UP", "the old service")
    assert not lab.run(HOSTS)["findings"]
    # A fake hypervisor forgets its guests when it restarts, so a delete is the only action that we can test.
    lab.delete(server)
    assert SQL.value("SELECT power_state FROM nova_cell1.instances WHERE uuid = %s", server) == 0, "no host deleted it"

    server = lab.boot(cell=4)
    SQL.query("UPDATE nova_api.request_specs SET spec = REPLACE(spec, '\"az4\"', 'null')")
    lab.move(server, "migrate", "VERIFY_RESIZE")
    stop([services.process(NEW_HOST)], grace=0)
    # Releases before Nova 21 make these changes when the service is deleted.
    SQL.query(
        "".join(
            f"UPDATE nova_cell1.{table} SET deleted = id WHERE host = '{NEW_HOST}';"
            for table in ("services", "compute_nodes")
        )
        + f"DELETE FROM nova_api.host_mappings WHERE host = '{NEW_HOST}'"
    )
    result = lab.converge(HOSTS, retired_hosts=[NEW_HOST])
    assert not result["changed"]
    assert only(lab.run(HOSTS, subject=server), "stranded_resize")["id"] == only(result, "stranded_resize")["id"]
    estate.install()
    estate.follow(only(result, "stranded_resize"))
    assert lab.server(server)["status"] == "ACTIVE"


def test_role_only_reports_and_explain_gives_the_command_for_one_host(lab, estate, tmp_path):
    nodes = [estate.provider(name, estate.node(name, deleted=ago(100))) for name in ("one", "other")]
    estate.host("retired")
    passed(lab.playbook("run", tmp_path, "--tags=host_cleanup,archive,shadow_purge", retired_hosts=["retired"]))
    assert set(fates(report(tmp_path)).values()) == {"not_asked"}
    assert "<bdi>retired</bdi>" in (tmp_path / "reports/run-latest.html").read_text()
    assert "  Cell cell1: compute node retired, with no service." in lab.run("explain_info", subject="retired")["story"]
    command = lab.run("explain_info", subject="one")["command"]
    assert "nova_cleanup_remove_hosts=true" in command
    passed(ansible(*shlex.split(command), "-e", f"nova_cleanup_state_dir={tmp_path}", **NO_CA_BUNDLE))
    assert [node in providers() for node in nodes] == [False, True]


def test_plan_removes_only_the_hosts_that_its_audit_and_the_run_both_name(lab, estate, tmp_path):
    nodes = [estate.host(name) for name in ("both", "audit", "run")]
    passed(lab.playbook("audit", tmp_path, "--tags=host_cleanup", remove_hosts=True, retired_hosts=["both", "audit"]))
    passed(lab.playbook("run", tmp_path, plan=tmp_path / "reports/audit-latest.json", retired_hosts="BOTH,run"))
    assert [node in providers() for node in nodes] == [False, True, True]


def test_provider_in_a_shared_placement_goes_only_if_its_host_is_named(lab, estate):
    """The machine may have moved to the other region and kept its compute node's UUID."""
    provider = estate.provider("moved", estate.node("moved", deleted=ago(2)))
    identity = lab.admin.identity
    (service,) = identity.services(type="placement")
    region = identity.create_region(id="Neighbour")
    endpoint = identity.create_endpoint(
        service_id=service.id, interface="public", url=URLS["placement"], region_id=region.id
    )
    try:
        assert fates(lab.converge(HOSTS)) == {("moved", "orphaned_provider"): "shared_placement"}
        assert fates(lab.converge(HOSTS, retired_hosts=["moved"])) == {("moved", "orphaned_provider"): "done"}
    finally:
        identity.delete_endpoint(endpoint)
        identity.delete_region(region)
    assert provider not in providers()
