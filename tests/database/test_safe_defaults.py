"""What is kept without being asked for: everything until an age is given, and whatever lies outside a scope."""

import re

import pytest

from tests.database.nova import ago, held, new_uuid
from tests.lab.commands import passed, report
from tests.lab.forked import run_module

X = "0123456789abcdef0123456789abcdef"
NO_AGE = {"purge_older_than": None}
AHEAD = {"prefix": ["faketime", "+100 days"]}


@pytest.mark.slow
@pytest.mark.own_server
def test_run_with_no_purge_age_does_all_else_and_says_what_to_set(nova, tmp_path):
    uuids = [nova.instance(4000), nova.archived(4000), nova.instance(63), nova.instance(61)]
    output = passed(nova.playbook("run", tmp_path, **NO_AGE))
    assert [nova.place(uuid) for uuid in uuids] == ["shadow", "shadow", "shadow", "main"]
    assert [nova.api_count(uuid) for uuid in uuids] == [0, 0, 0, 3]
    assert len(re.findall(r"Nothing is purged.*nova_cleanup_purge_older_than.*\.\"", output)) == 1
    assert 'nova_cleanup_success{mode="run"} 1' in (tmp_path / "reports/nova_cleanup_run.prom").read_text()
    assert "Nothing is purged" in passed(nova.playbook("run", tmp_path, "--tags", "shadow_purge", **NO_AGE))
    assert nova.count("shadow_instances") == 3


@pytest.mark.slow
@pytest.mark.own_server
def test_plan_with_no_purge_age_destroys_nothing_even_if_the_run_has_one(nova, tmp_path):
    uuids = [nova.instance(4000), nova.archived(4000)]
    passed(nova.playbook("audit", tmp_path, **NO_AGE))
    passed(nova.playbook("run", tmp_path, plan=tmp_path / "reports/audit-latest.json", purge_older_than="0"))
    assert [nova.place(uuid) for uuid in uuids] == ["shadow", "shadow"]


def test_purge_with_no_age_fails_and_says_what_to_give(nova):
    uuid = nova.archived(4000)
    for no_age in ({}, {"older_than": None}):
        result = run_module("nova_shadow_purge", {"nova_config": [nova.databases.config], **no_age})
        assert result["failed"]
        assert "Give older_than, such as 365d" in result["msg"]
    assert nova.place(uuid) == "shadow"


def test_default_archive_leaves_the_last_full_month_in_the_main_tables(nova):
    uuids = [nova.instance(61.9), nova.instance(62.1)]
    nova.run("archive_deleted")
    assert [nova.place(uuid) for uuid in uuids] == ["main", "shadow"]


def of_project(nova, plant, days=100):
    uuid = plant(days, project_id=X)
    nova.sql("UPDATE instance_mappings SET project_id = %s WHERE instance_uuid = %s", X, uuid, cell="api")
    return uuid


@pytest.mark.slow
@pytest.mark.own_server
@pytest.mark.parametrize("scope", ["project_ids", pytest.param("instance_uuids", marks=pytest.mark.extra)])
def test_scope_limits_every_step_and_stays_with_its_plan(nova, tmp_path, scope):
    chosen = [of_project(nova, nova.instance), of_project(nova, nova.archived)]
    others = [nova.instance(100), nova.archived(100, mapped_to="nothing")]
    nova.insert("shadow_services", id=1, deleted=1, deleted_at=ago(400))
    limit = {scope: [X] if scope == "project_ids" else chosen}
    passed(nova.playbook("audit", tmp_path, purge_older_than="0", **limit))
    assert report(tmp_path, "audit")["totals"]["purged_instances"] == 2
    passed(nova.playbook("run", tmp_path, plan=tmp_path / "reports/audit-latest.json", **NO_AGE))
    assert [nova.place(uuid) for uuid in (*chosen, *others)] == ["gone", "gone", "main", "shadow"]
    assert nova.count("shadow_services") == 1


@pytest.mark.parametrize("strangers", [0, 300], ids=["few", "many"])
def test_modules_keep_to_their_scope(nova, strangers):
    def clean_up(**scope):
        results = [nova.run(module, older_than="0", **scope) for module in ("archive_deleted", "shadow_purge")]
        return [(result["counts"]["instances"], result["left"]) for result in results]

    chosen, other = of_project(nova, nova.instance), nova.instance(100)
    nova.archived(100), nova.insert("tags", resource_id=new_uuid(), tag="stray")
    nova.insert("services", deleted=1, deleted_at=ago(400))
    before, more = nova.snapshot(), [new_uuid() for _ in range(strangers)]
    for nothing in ({"instance_uuids": []}, {"project_ids": []}, {"instance_uuids": [other], "project_ids": [X]}):
        assert clean_up(**nothing) == [(0, 0), (0, 0)]
    assert nova.snapshot() == before
    assert clean_up(instance_uuids=[chosen, *more]) == [(1, 0), (1, 0)]
    assert [nova.place(chosen), nova.place(other)] == ["gone", "main"]
    assert [nova.count(table) for table in ("shadow_instances", "tags", "services")] == [1, 1, 1]


@pytest.mark.parametrize("scope", ["project_ids", "instance_uuids"])
@pytest.mark.parametrize("module", ["shadow_purge", "instance_mapping_purge"])
def test_scope_that_was_left_blank_is_not_the_whole_cloud(nova, module, scope):
    uuid = nova.archived(100)
    assert f"{scope} has no value" in nova.fail(module, older_than="0", **{scope: None})["msg"]
    assert (nova.place(uuid), nova.api_count(uuid)) == ("shadow", 3)


@pytest.mark.slow
def test_ages_go_by_the_earlier_clock_and_nothing_is_destroyed_while_the_clocks_differ(nova):
    recent, old, archived = nova.instance(0.001), nova.instance(400), nova.archived(400)
    for module, options in (
        ("archive_deleted", {"discard_older_than": "90d"}),
        ("shadow_purge", {"older_than": "90d"}),
        ("instance_mapping_purge", {}),
    ):
        assert "is 100 days ahead of" in nova.fail(module, **options, **AHEAD)["msg"]
    assert "is 10 minutes behind" in nova.fail("shadow_purge", older_than="0", prefix=["faketime", "-10 min"])["msg"]
    nova.run("archive_deleted", **AHEAD)
    assert [nova.place(uuid) for uuid in (recent, old, archived)] == ["main", "shadow", "shadow"]
    assert nova.api_count(archived) == 3

    nova.run("archive_deleted", older_than="2min", discard_older_than="2min", prefix=["faketime", "+3 min"])
    assert nova.place(recent) == "main"


@pytest.mark.slow
@pytest.mark.own_server
def test_run_with_a_wrong_clock_fails_and_destroys_nothing(nova, tmp_path):
    uuids = [nova.instance(0.001), nova.instance(400), nova.archived(400)]
    done = nova.playbook("run", tmp_path, purge_older_than="90d", **AHEAD)
    assert [nova.place(uuid) for uuid in uuids] == ["main", "shadow", "shadow"]
    assert done.returncode == 2
    assert "is 100 days ahead of" in report(tmp_path)["problems"][0]


@pytest.mark.parametrize("mapped_to", ["nothing", "same"])
def test_age_of_an_unarchived_server_starts_again(nova, pytestconfig, mapped_to):
    def place_after(days):
        nova.sql("UPDATE instance_mappings SET created_at = %s", ago(days), cell="api") if days else None
        nova.run("archive_deleted", discard_older_than="90d")
        nova.run("instance_mapping_purge"), nova.run("shadow_purge", older_than="90d")
        return nova.place(uuid)

    uuid = nova.archived(400, mapped_to=mapped_to)
    nova.run("instance_unarchive", instance_uuids=[uuid])
    assert not nova.run("archive_deleted", discard_older_than="90d", max_purge=0)["changed"]
    assert [place_after(days) for days in (0, 61, 63, 89, 91)] == ["main", "main", "shadow", "shadow", "gone"]
    # Before Nova 18, a mapping does not say that its server was deleted, so the cell must show that it is up to date.
    nova.instance(created_at=ago(1))
    nova.run("instance_mapping_purge", include_unknown=int(pytestconfig.getoption("--nova")) < 18)
    assert nova.api_count(uuid) == 0


@pytest.mark.since(29)
def test_dead_server_with_a_share_is_held_and_reported_until_the_share_is_released(nova):
    dead, live, share = nova.instance(400), nova.instance(), new_uuid()
    for uuid in (dead, live):
        nova.insert("share_mapping", uuid=new_uuid(), instance_uuid=uuid, share_id=share, share_proto="NFS")
    assert held(nova.converge("archive_deleted", discard_older_than="90d", max_purge=0)) == {dead: "has_share"}
    assert nova.count("share_mapping") == 2
    (finding,) = nova.converge("instance_mapping_repair")["findings"]
    assert (finding["kind"], finding["instance_uuid"], finding["resource"]) == ("leaked_share", dead, share)
    assert f"openstack share access list {share}" in finding["reason"]
    nova.sql(re.search("DELETE FROM .*", finding["reason"])[0])
    nova.run("archive_deleted")
    assert nova.place(dead) == "shadow"
    assert nova.sql("SELECT instance_uuid FROM share_mapping") == [{"instance_uuid": live}]
