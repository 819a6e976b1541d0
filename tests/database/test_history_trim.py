import pytest

from tests.database.nova import ago, deletes_from, held, once
from tests.lab.commands import passed, report

TRIM, PURGE = "history_trim", "shadow_purge"


def action(nova, uuid, days, name="reboot", cell="cell1", **event):
    id_ = nova.insert("instance_actions", cell, instance_uuid=uuid, action=name, created_at=ago(days))
    nova.insert(
        "instance_actions_events", cell, action_id=id_, **{"created_at": ago(days), "finish_time": ago(days), **event}
    )
    return id_


def fault(nova, uuid, days):
    return nova.insert("instance_faults", instance_uuid=uuid, created_at=ago(days))


def ids(nova, table, cell="cell1"):
    return [row["id"] for row in nova.sql(f"SELECT id FROM {table} ORDER BY id", cell=cell)]


def test_defaults_keep_a_year_and_twenty_actions_in_every_cell(nova):
    busy, quiet = nova.instance(), nova.instance(cell="cell2")
    of_busy = [action(nova, busy, days) for days in (366, 364, *range(21, 0, -1))]
    of_quiet = [action(nova, quiet, days, cell="cell2") for days in range(422, 400, -1)]
    result = nova.converge(TRIM)
    assert ids(nova, "shadow_instance_actions") == of_busy[:1]
    assert ids(nova, "shadow_instance_actions", "cell2") == of_quiet[:2]
    assert result["counts"] == {"instances": 2, "actions": 3, "faults": 0, "rows": 6, "held": 0, "failed": 0}


def test_newest_fault_stays_by_id_and_by_date_and_newest_action_goes_by_date(nova):
    """A move between cells copies the newest rows first, so the newest row has the lowest id."""
    live, single = nova.instance(), nova.instance()
    faults, actions = [fault(nova, live, days) for days in (400, 410, 420)], [action(nova, live, d) for d in (400, 410)]
    fault(nova, single, 400)
    nova.insert("instance_faults", instance_uuid=single, created_at=ago(2), deleted=1, deleted_at=ago(1))
    nova.converge(TRIM, keep=1)
    assert ids(nova, "shadow_instance_faults") == [faults[1]]
    assert ids(nova, "shadow_instance_actions") == [actions[1]]


def test_evidence_stays_and_so_does_all_history_of_other_than_healthy_live_servers(nova):
    live, excluded, revived, deleted = nova.instance(), nova.instance(), nova.revived(), nova.instance(2)
    for name in ("attach_interface", "detach_volume", "swap_volume", "delete"):
        action(nova, live, 450, name)
    for uuid in (excluded, revived, deleted):
        action(nova, uuid, 450), fault(nova, uuid, 450), fault(nova, uuid, 440)
    for uuid in (live, excluded, revived, deleted):
        action(nova, uuid, 1)
    result = nova.converge(TRIM, older_than="0", keep=1, exclude_instances=[excluded])
    assert not result["changed"]
    assert held(result).keys() == {excluded, revived}


def test_action_that_nova_may_still_write_to_stays_at_any_age(nova):
    idle, working = nova.instance(), nova.instance(task_state="image_uploading")
    action(nova, idle, 0.2, finish_time=None), action(nova, working, 0.2)
    nova.insert("instance_actions", instance_uuid=idle, action="reboot", created_at=ago(0.2))
    ended, abandoned, late = (
        action(nova, idle, 0.2),
        action(nova, idle, 400, finish_time=None),
        action(nova, idle, 400, created_at=ago(2)),
    )
    action(nova, idle, 0.1), action(nova, working, 0.1)
    nova.converge(TRIM, keep=1)
    assert ids(nova, "shadow_instance_actions") == [abandoned]
    nova.converge(TRIM, keep=1, older_than="0")
    assert ids(nova, "shadow_instance_actions") == [ended, abandoned, late]


def test_server_deleted_just_before_its_batch_keeps_its_tree_whole(nova):
    live = nova.instance()
    action(nova, live, 400), action(nova, live, 1)
    with nova.through_proxy(once("^BEGIN", lambda: nova.sql("UPDATE instances SET deleted = id"))) as proxied:
        assert not nova.run(TRIM, keep=1, **proxied)["changed"]


def test_purge_age_counts_from_the_trim_and_holds_cover_trimmed_rows(nova):
    nova.service("down", up=False)
    plain, excluded, on_down_host = (nova.instance(host="down") for _ in range(3))
    for uuid in (plain, excluded, on_down_host):
        action(nova, uuid, 450), action(nova, uuid, 1), fault(nova, uuid, 450), fault(nova, uuid, 1)
    assert nova.run(TRIM, keep=1)["counts"]["rows"] == 9
    assert not nova.run(PURGE, older_than="1h")["changed"]
    nova.sql("UPDATE instances SET deleted = id, deleted_at = %s WHERE uuid = %s", ago(0), on_down_host)
    for table in ("faults", "actions", "actions_events"):
        nova.sql(f"UPDATE shadow_instance_{table} SET deleted_at = deleted_at - INTERVAL 91 DAY")
    result = nova.converge(PURGE, exclude_instances=[excluded])
    assert result["counts"]["rows"] == 3
    assert {row["instance_uuid"] for row in nova.sql("SELECT * FROM shadow_instance_actions")} == {
        excluded,
        on_down_host,
    }
    assert nova.count("shadow_instance_actions_events") == 2


@pytest.mark.slow
@pytest.mark.since(27)
def test_dated_purge_of_nova_manage_removes_trimmed_faults(nova):
    live = nova.instance()
    fault(nova, live, 450), fault(nova, live, 1)
    assert nova.run(TRIM)["counts"]["faults"] == 1
    nova.databases.run_manage("db", "purge", "--all-cells", "--before", f"{ago(-2):%Y-%m-%d}")
    assert nova.count("shadow_instance_faults") == 0
    assert nova.count("instance_faults") == 1


def test_no_action_to_keep_is_refused(nova):
    assert "keep: 0 is not between 1 and" in nova.fail(TRIM, keep=0)["msg"]


@pytest.mark.slow
@pytest.mark.own_server
def test_role_trims_only_if_asked_and_a_plan_asks_for_it(nova, tmp_path):
    live = nova.instance()
    old = [action(nova, live, days) for days in (420, 410, 400)]
    passed(nova.playbook("run", tmp_path, history_keep=1))
    assert report(tmp_path)["steps"]["history_trim"]["status"] == "not run"
    passed(nova.playbook("audit", tmp_path, history_trim=True, history_keep=2))
    assert not nova.count("shadow_instance_actions")
    passed(nova.playbook("run", tmp_path, plan=tmp_path / "reports/audit-latest.json", history_keep=1))
    assert ids(nova, "shadow_instance_actions") == old[:1]
    assert report(tmp_path)["totals"]["rows"] == 2


def test_trimmed_rows_do_not_go_with_an_old_shadow_row_of_their_live_server(nova):
    uuid = nova.archived(100)
    nova.instance(None, mapped_to="nothing", uuid=uuid, id=10**6)
    for days in (450, 1):
        nova.insert("instance_faults", instance_uuid=uuid, created_at=ago(days))
    assert nova.run(TRIM)["counts"]["faults"] == 1
    assert held(nova.converge(PURGE))[uuid] == "also_alive"
    assert nova.count("shadow_instance_faults") == 1


def test_budget_changes_nothing_in_what_is_trimmed_and_purged(nova):
    live, young = nova.instance(), nova.archived(10)
    nova.insert("shadow_instance_faults", id=10**6, instance_uuid=young, deleted=1, deleted_at=ago(200))
    for days in range(410, 400, -1):
        action(nova, live, days), fault(nova, live, days)
    assert nova.converge(TRIM, keep=1, max_runtime="1h")["counts"]["rows"] == 27
    for table in ("faults", "actions"):
        nova.sql(f"UPDATE shadow_instance_{table} SET deleted_at = %s WHERE instance_uuid = %s", ago(91), live)
    statements = []
    with nova.through_proxy(statements.append) as proxied:
        assert nova.run(PURGE, max_runtime="1h", workers=1, **proxied)["counts"]["rows"] == 27
    assert deletes_from("shadow_instance_actions", statements) == [9]
    assert nova.place(young) == "shadow"
    assert ids(nova, "shadow_instance_faults") == [10**6]
