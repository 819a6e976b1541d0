"""Deleted servers whose guest may still be on a host. tests/unit/nova/test_guest_rule.py has every case of the rule."""

import json
import shlex

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._hypervisors.lists import as_text

from tests.database.nova import BY_SQL, LOCALLY, ago, held
from tests.hypervisors import inventory
from tests.lab.commands import NO_CA_BUNDLE, ansible, passed, report

ARCHIVE = "archive_deleted"
HAD_ITS_CHANCE = {"how": LOCALLY, "cleaned": True, "updated_at": ago(hours=2)}


def clean_up(nova, **options):
    """Run each step that removes rows, and return the reasons of the servers that are held."""
    archive = nova.run(ARCHIVE, discard_older_than="90d", **options)
    nova.run("instance_mapping_purge", **options)
    return {**held(archive), **held(nova.run("shadow_purge", older_than="90d", **options))}


@pytest.mark.parametrize("plant", ["instance", "archived"])
def test_rows_stay_until_there_is_proof_or_the_host_has_had_its_chance(nova, plant):
    nova.service("up", up=True), nova.service("down", up=False), nova.service("far", up=True, cell="cell2")
    nova.service("forced", up=True, forced_down=True), nova.service("removed", up=False, deleted=1)
    plant = getattr(nova, plant)
    kept = [
        plant(400, host="up", how=LOCALLY),
        plant(400, host="up", how=LOCALLY, cleaned=True),  # a shelve or a move has set that mark
        plant(400, host="up", how=LOCALLY, power_state=0, launched_at=None),  # during its build
        plant(400, host="up", how=LOCALLY, power_state=0),
        plant(400, host="up", **{**HAD_ITS_CHANCE, "how": BY_SQL}),
        plant(400, host="up", **{**HAD_ITS_CHANCE, "updated_at": ago(minutes=5)}),
        plant(400, host="down", **HAD_ITS_CHANCE),
        plant(400, host="forced", **HAD_ITS_CHANCE),
        plant(400, host="far", how=LOCALLY),
        plant(400, host=None, power_state=1, launched_at=ago(500)),
    ]
    free = [plant(400, host="down"), plant(400, host="removed", how=LOCALLY), plant(400, host="up", **HAD_ITS_CHANCE)]
    free.append(plant(400))
    assert set(clean_up(nova, max_runtime="1h")) == set(clean_up(nova)) == set(kept)
    assert [nova.place(uuid) for uuid in free] == ["gone"] * 4
    assert {nova.api_count(uuid) for uuid in kept} == {3}
    assert clean_up(nova, hold_down_hosts=False) == {}


@pytest.mark.parametrize("prefix", ["", "shadow_"])
@pytest.mark.parametrize("lost", [["instance_actions_events"], ["instance_actions_events", "instance_actions"]])
def test_ordinary_delete_whose_history_is_gone_is_not_held(nova, prefix, lost):
    nova.service("down", up=False)
    plant = nova.archived if prefix else nova.instance
    plant(400, host="down"), plant(400, host="down", launched_at=None) if lost[1:] else None
    local = plant(400, host="down", how=LOCALLY)
    plant(400, power_state=4, launched_at=ago(500))  # offloaded, and booted from a volume
    offloaded = plant(400, launched_at=ago(500))
    nova.sql(f"UPDATE {prefix}instance_system_metadata SET `key` = 'shelved_at' WHERE instance_uuid = %s", offloaded)
    nova.sql("".join(f"DELETE FROM {prefix}{table};" for table in lost))
    assert list(clean_up(nova)) == [local]
    assert nova.count("instances") + nova.count("shadow_instances") == 1


@pytest.mark.parametrize(("plant", "table"), [("instance", ""), ("instance", "shadow_"), ("archived", "shadow_")])
def test_server_stays_while_the_other_host_of_a_failed_move_may_have_its_guest(nova, plant, table):
    def moved(*moves):
        uuid = getattr(nova, plant)(400, host="own")
        for status, source, destination in moves:
            move = {"status": status, "source_compute": source, "dest_compute": destination, "deleted_at": ago(400)}
            nova.insert(f"{table}migrations", id=nova.count(f"{table}migrations") + 1, instance_uuid=uuid, **move)
        return uuid

    nova.service("own", up=True), nova.service("other", up=True)
    kept = [moved((status, "own", "other")) for status in ("error", "failed", "running", None)]
    kept += moved(("done", "OTHER", "own")), moved(("completed", "own", "other"))
    moved(("completed", "other", "own")), moved(("error", "own", "removed")), moved(("error", "own", None))
    moved(("error", "own", "other"), ("completed", "own", "other"), ("completed", "other", "own"))
    reasons = clean_up(nova)
    assert reasons == dict.fromkeys(kept, "guest_may_run")


@pytest.mark.parametrize("given", ["config", "urls"])
def test_host_whose_heartbeat_is_in_memcached_is_not_known_to_be_up(nova, tmp_path, given):
    (tmp_path / "mc.conf").write_text("[DEFAULT]\nservicegroup_driver = mc\n")
    options = {
        "config": {"nova_config": [nova.databases.config, tmp_path / "mc.conf"]},
        "urls": {"nova_config": None, "api_database_url": nova.server.url("nova_api")},
    }[given]
    nova.service("mc", up=True, last_seen_up=None, created_at=ago(400))
    kept = [nova.instance(100, host="mc", how=LOCALLY, cleaned=True), nova.instance(100, host="mc", **HAD_ITS_CHANCE)]
    free = nova.instance(100, host="mc")
    assert set(held(nova.run(ARCHIVE, **options))) == set(kept)
    assert nova.place(free) == "shadow"


def test_host_that_only_logs_forgotten_guests_never_has_its_chance(nova, tmp_path):
    (tmp_path / "log.conf").write_text("[DEFAULT]\nrunning_deleted_instance_action = log\n")
    nova.service("up", up=True)
    uuid = nova.instance(100, host="up", **HAD_ITS_CHANCE)
    assert list(held(nova.run(ARCHIVE, nova_config=[nova.databases.config, tmp_path / "log.conf"]))) == [uuid]


def test_every_held_server_is_named(nova):
    nova.service("down", up=False)
    uuids = {nova.instance(100, host="down", how=LOCALLY) for _ in range(101)}
    assert set(held(nova.run(ARCHIVE))) == uuids


@pytest.mark.slow
@pytest.mark.own_server
def test_held_servers_are_grouped_by_host_and_each_printed_command_settles_only_its_own(nova, hypervisors, tmp_path):
    for host in ("one", "two", "three"):
        nova.service(host, up=False)
    asked = [nova.instance(400, host="one", how=BY_SQL), nova.archived(400, host="one", how=LOCALLY)]
    running = hypervisors[0].guest(nova.instance(400, host="one", how=LOCALLY), active=False)
    looked_at, other = nova.instance(400, host="two", how=LOCALLY), nova.instance(400, host="three", how=LOCALLY)
    excluded = nova.instance(400, host="two", how=LOCALLY)
    variables = nova.variables(tmp_path, purge_older_than="90d", exclude_instances=[excluded])
    (tmp_path / "cleanup.yml").write_text(json.dumps(variables, default=str))
    arguments = (*inventory(tmp_path, one=hypervisors[0].variables())[:2], "-e", f"@{tmp_path}/cleanup.yml")
    output = passed(ansible("ansible-playbook", "stacktidy.cleanup.run", *arguments, **NO_CA_BUNDLE))

    groups = {one["hosts"][0]: one for one in report(tmp_path)["held_by_host"]}
    assert {host: one["count"] for host, one in groups.items()} == {"one": 3, "two": 1, "three": 1}
    assert "3 servers may still have a guest on one." in output
    assert "-i two, " in groups["two"]["ask"]
    unrelated = nova.instance(400)
    for command in (groups["one"]["ask"], groups["two"]["after_virsh"]):
        assert command in output.splitlines()
        passed(ansible(*shlex.split(command), **NO_CA_BUNDLE))
    assert [nova.place(uuid) for uuid in (*asked, looked_at)] == ["gone"] * 3
    assert [nova.place(uuid) for uuid in (running, other, excluded, unrelated)] == ["main"] * 4


@pytest.mark.slow
@pytest.mark.own_server
def test_printed_command_destroys_no_more_than_the_run_that_printed_it(nova, tmp_path):
    nova.service("down", up=False)
    uuid = nova.instance(400, host="down", how=LOCALLY)
    passed(nova.playbook("audit", tmp_path, purge_older_than="3650d"))
    passed(nova.playbook("run", tmp_path, plan=tmp_path / "reports/audit-latest.json"))
    assert report(tmp_path)["held_by_host"][0]["after_virsh"] is None, "it would lack the plan's ages"
    passed(nova.playbook("run", tmp_path, "--skip-tags", "purge", "-e", "own_retention=1d"))
    command = report(tmp_path)["held_by_host"][0]["after_virsh"]
    assert "own_retention=GIVE_AGAIN" in command
    passed(ansible(*shlex.split(command), **NO_CA_BUNDLE))
    assert nova.place(uuid) == "shadow"


@pytest.mark.parametrize(("state", "power"), [("active", 1), ("stopped", 4), ("paused", 3)])
def test_list_that_lacks_every_live_server_of_its_host_proves_nothing(nova, tmp_path, state, power):
    for host in ("wrong", "empty"):
        nova.service(host, up=True)
    nova.instance(host="wrong", vm_state=state, power_state=power, launched_at=ago(400))
    kept, free = (nova.instance(400, host=host, how=BY_SQL) for host in ("wrong", "empty"))
    lists = [{"name": host, "hostname": host, "guests": []} for host in ("wrong", "empty")]
    (tmp_path / "lists").write_text("".join(as_text(str(ago(0)), lists)))
    assert held(nova.run(ARCHIVE, hypervisor_lists=tmp_path / "lists")) == {kept: "guest_may_run"}
    assert [nova.place(kept), nova.place(free)] == ["main", "shadow"]
