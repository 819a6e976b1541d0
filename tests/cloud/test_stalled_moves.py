"""Evacuations and resizes that stopped halfway. tests/real/test_stuck_moves.py has them on real guests."""

from contextlib import contextmanager

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.migrations.confirming import OUR_LOCK

from tests.cloud.live import ALLOCATIONS, MOVES, STUCK, WITNESS, one, outage, run_sql
from tests.cloud.stalled import (
    TWO_HOURS,
    ask,
    crash_at,
    done,
    lose,
    lose_evacuation,
    only_spare_host,
    refused,
    reset,
    resize,
    state,
    statuses,
    summary,
    wait_until_idle,
)
from tests.lab import services
from tests.lab.config import SPARE_HOST, SQL, policy_file
from tests.lab.http_faults import failing, meanwhile
from tests.lab.processes import LabError

ACTION = "^POST /v2.1/servers/.*/action"


def test_lost_evacuation_is_ended_while_its_host_is_down_and_a_healthy_one_is_left(lab, moving):
    lost, evacuated = lab.boot(), lab.boot()
    claims = lab.claims(lost)
    with lab.host_down("compute1"), lab.spare_host():
        lose_evacuation(lab, lost)
        lab.move(evacuated, "evacuate", "SHUTOFF")
        assert lab.run(MOVES)["findings"] == []
        lab.pass_time(0.02, lost, evacuated)
        young = one(lab.run(MOVES, older_than="1h"))
        assert (young["reason_code"], young["urgent"]) == ("too_recent", True)
        assert young["reason"].startswith("Do not start or restart nova-compute on compute1")
        with failing("placement", "^GET /allocations", 400):
            assert one(lab.run(MOVES))["reason"].startswith("Do not start")
        refused(lab, lost, "reboot", {"type": "SOFT"})
        with outage(("placement", "^POST /allocations")):
            assert one(lab.fail(MOVES))["reason_code"] == "unfinished"
    assert (state(lost), statuses(lost), statuses(evacuated)) == (("active", None, "compute1"), ["error"], ["done"])
    assert summary(lab.run(ALLOCATIONS)["findings"]) == done("trim_allocation", lost)
    assert lab.claims(lost) == claims
    assert lab.live_migrate(lost) == "completed"


def test_lost_evacuation_that_the_owners_rebuild_has_marked_done_is_ended(lab, moving):
    uuid = lab.boot()
    claims = lab.claims(uuid)
    with lab.host_down("compute1"), lab.spare_host():
        lose_evacuation(lab, uuid)
    reset(lab, uuid)
    lab.act(uuid, "rebuild", "ACTIVE", {"imageRef": lab.server(uuid)["image"]["id"]})
    lab.wait_for_actions(uuid), lab.pass_time(TWO_HOURS, uuid)
    assert statuses(uuid) == ["done"]
    assert summary(lab.converge(MOVES)["findings"]) == done("end_evacuation", uuid)
    assert (state(uuid), statuses(uuid)) == (("active", None, "compute1"), ["error"])
    assert lab.claims(uuid) == claims


def test_reset_resize_is_confirmed_under_a_lock_and_goes_on_from_every_stage(lab, moving):
    uuid, waiting = lab.boot(), lab.boot()
    with only_spare_host(lab):
        resize(lab, uuid), resize(lab, waiting)
    reset(lab, uuid)
    refused(lab, uuid, "confirmResize")

    with failing("nova", ACTION, 400):
        assert one(lab.fail(MOVES))["reason_code"] == "unfinished"
    assert (state(uuid)[0], statuses(uuid)) == ("active", ["finished"])
    assert (lab.server(uuid)["locked"], lab.server(uuid)["locked_reason"]) == (False, None)
    # An unlock by SQL leaves the reason. Nova reads this table's deleted rows too, and keeps one row of each key.
    stale = "deleted = 1, `key` = 'locked_reason', value = 'old', instance_uuid = %s"
    SQL.query(f"INSERT INTO nova_cell1.instance_system_metadata SET {stale}", uuid)

    def revert():
        with pytest.raises(LabError, match=r"409.*locked"):
            lab.call("nova", "POST", f"/servers/{uuid}/action", {"revertResize": None}, as_user=True)

    # The answer to the confirm is lost.
    result = meanwhile("nova", ACTION, lambda: lab.attempt(MOVES), revert, lose_answer=True)
    assert summary(result["findings"]) == done("confirm_resize", uuid)
    server = lab.server(uuid)
    assert (server["status"], server["locked"], server["locked_reason"]) == ("ACTIVE", False, None)
    assert (statuses(uuid), statuses(waiting)) == (["confirmed"], ["finished"])
    assert list(lab.claims(uuid)) == [lab.provider(SPARE_HOST)]

    # A run that was killed leaves its lock, before the confirm or after it.
    for each in (uuid, waiting):
        ask(lab, each, "lock", {"locked_reason": OUR_LOCK})
    assert lab.run(MOVES)["findings"] == []  # with its action, it is an admin's lock that has kept our reason
    SQL.query("UPDATE nova_cell1.instance_actions SET action = 'unlock' WHERE action = 'lock'")
    assert summary(lab.run(MOVES, older_than="1h")["findings"]) == sorted(done("confirm_resize", uuid, waiting))
    assert [lab.server(each)["locked"] for each in (uuid, waiting)] == [False, False]
    assert statuses(waiting) == ["confirmed"]
    ask(lab, uuid, "lock", {"locked_reason": "Ticket 1"})
    assert lab.run(MOVES)["findings"] == []


def test_lock_that_an_admin_puts_over_ours_during_the_confirm_stays(lab, moving):
    uuid = lab.boot()
    with only_spare_host(lab):
        resize(lab, uuid)
    reset(lab, uuid)
    result = meanwhile("nova", ACTION, lambda: lab.run(MOVES), lambda: ask(lab, uuid, "lock"))
    assert summary(result["findings"]) == done("confirm_resize", uuid)
    assert lab.server(uuid)["locked"]
    assert lab.run(MOVES)["findings"] == []


def test_lost_resize_is_rolled_back_with_its_old_size_and_goes_on_from_every_stage(lab, moving):
    uuid = lab.boot()
    claims = lab.claims(uuid)
    with only_spare_host(lab):
        lose(lab, uuid, "resize_instance", "resize", {"flavorRef": "small"})
    lab.wait_for_actions(uuid), lab.pass_time(TWO_HOURS, uuid)
    assert lab.run(MOVES)["findings"] == []
    SQL.query("UPDATE nova_cell1.instances SET task_state = 'resize_migrating'")
    assert one(lab.run(STUCK))["reason"].startswith("Do not reset the server's state")
    SQL.query("UPDATE nova_cell1.instances SET task_state = NULL")  # as the source does when it starts
    (advice,) = (found["reason"] for found in lab.run("allocation_cleanup")["findings"] if found["resource"] != uuid)
    assert "allocation delete" not in advice
    overtaken = meanwhile("nova", WITNESS, lambda: lab.run(MOVES), lambda: ask(lab, uuid, "unlock"))
    assert not overtaken["changed"]
    for stage in (("placement", "^POST /allocations"), "migrations"):
        with outage(stage):
            lab.fail(MOVES)
        assert statuses(uuid) == ["pre-migrating"]
    assert summary(lab.converge(MOVES)["findings"]) == done("roll_back_resize", uuid)
    assert lab.claims(uuid) == claims
    assert lab.live_migrate(uuid) == "completed"
    assert list(lab.claims(uuid).values()) == list(claims.values())


@pytest.mark.extra
def test_cure_for_a_resize_that_cannot_be_confirmed_works(lab, moving):
    uuid = lab.boot()
    with only_spare_host(lab):
        resize(lab, uuid)
    reset(lab, uuid)
    lab.attach_volume(uuid, lab.new_volume())
    assert one(lab.run(MOVES))["command"] == f"openstack server shelve {uuid}"
    lab.shelve(uuid), lab.act(uuid, "unshelve", "ACTIVE"), lab.wait_for_actions(uuid)
    assert summary(lab.run(MOVES)["findings"]) == done("close_migration", uuid)
    lab.run("allocation_cleanup"), lab.run(ALLOCATIONS)
    assert SQL.value("SELECT COUNT(DISTINCT consumer_id, resource_provider_id) FROM placement.allocations") == 1
    assert lab.live_migrate(uuid) == "completed"


@pytest.mark.extra
def test_cure_for_a_confirm_that_stopped_at_its_very_end_works(lab, moving):
    uuid = lab.boot()
    with only_spare_host(lab):
        resize(lab, uuid)
    with crash_at("ResourceTracker.drop_move_claim_at_source", uuid):
        ask(lab, uuid, "confirmResize")
    SQL.query("UPDATE nova_cell1.migrations SET status = 'confirmed'")  # as that method does
    SQL.query("UPDATE nova_cell1.instance_extra SET migration_context = NULL")
    refused(lab, uuid, "confirmResize")
    lab.pass_time(TWO_HOURS, uuid)
    assert one(lab.run(STUCK))["command"] == f"openstack server set --state active {uuid}"
    reset(lab, uuid)
    assert lab.live_migrate(uuid) == "completed"


@pytest.mark.extra
def test_old_row_no_longer_blocks_the_removal_of_its_host(lab, moving):
    uuid = lab.boot()
    with only_spare_host(lab):
        resize(lab, uuid)
    lose(lab, uuid, "confirm_resize", "confirmResize")
    reset(lab, uuid)
    assert lab.live_migrate(uuid) == "completed"
    assert summary(lab.run(MOVES)["findings"]) == done("close_migration", uuid)
    assert statuses(uuid) == ["error", "completed"]
    with services.stopped("compute1"):
        pass
    assert state(uuid) == ("active", None, "compute1")


@contextmanager
def only_another_cell(lab):
    SQL.query("UPDATE nova_api.request_specs SET spec = REPLACE(spec, %s, 'null')", '"az1"')
    policy_file("nova").write_text('{"compute:servers:resize:cross_cell": "@"}')
    lab.set_service("compute1", status="disabled")
    try:
        yield
    finally:
        lab.set_service("compute1", status="enabled")
        policy_file("nova").write_text("{}")


@pytest.mark.extra
@pytest.mark.parametrize("stage", ["_setup_target_cell_db", "_prep_resize_at_dest"])
def test_resize_between_cells_whose_conductor_died_is_rolled_back(lab, stage):
    uuid = lab.boot(nova_ports=1)
    claims = lab.claims(uuid)
    with only_another_cell(lab), crash_at(f"CrossCellMigrationTask.{stage}", uuid, "nova-conductor"):
        ask(lab, uuid, "resize", {"flavorRef": "small"})
    lab.pass_time(2, uuid)
    assert "restart nova-compute" in one(lab.run(STUCK))["reason"]
    with services.stopped("compute1"):
        pass
    wait_until_idle(uuid), lab.pass_time(2, uuid)
    if stage == "_prep_resize_at_dest":  # the other cell has a hidden copy by now
        assert lab.run(MOVES)["findings"] == []
        run_sql(one(lab.run("instance_mapping_repair")), "nova_cell2")
    assert summary(lab.run(MOVES)["findings"]) == done("roll_back_resize", uuid)
    assert lab.claims(uuid) == claims
    lab.act(uuid, "resize", "VERIFY_RESIZE", {"flavorRef": "small"})
