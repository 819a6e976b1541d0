"""Evacuations and resizes that stopped halfway, on guests that must keep their data."""

import pytest

from tests.cloud.live import MOVES, STUCK, one, outage, run_sql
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
    source_down,
    state,
    statuses,
    summary,
    wait_until_idle,
)
from tests.lab import services
from tests.lab.config import SPARE_HOST
from tests.lab.nova_faults import held_at
from tests.lab.processes import wait_for
from tests.lab.real.layout import instances
from tests.real.lab import SERVICE, each


def repair(lab, *guests, **options):
    lab.pass_time(TWO_HOURS, *(guest.uuid for guest in guests))
    return summary(lab.run(MOVES, **SERVICE, **options)["findings"])


def with_lists(lab, folder, *guests, **variables):
    lab.pass_time(TWO_HOURS, *(guest.uuid for guest in guests))
    return lab.role(folder, *lab.hypervisors(folder), repair_live=True, **variables)


def test_lost_evacuation_is_ended_and_the_guest_outlives_the_start_of_its_host(lab):
    named, unnamed = guests = [lab.guest(local_disk=True), lab.guest()]
    claims = [lab.claims(guest.uuid) for guest in guests]
    with source_down(lab):
        lose_evacuation(lab, named.uuid), lose_evacuation(lab, unnamed.uuid, host=None)
        refused(lab, named.uuid, "reboot", {"type": "SOFT"})
        assert repair(lab, *guests) == sorted(done("end_evacuation", named.uuid, unnamed.uuid))
    assert [lab.claims(guest.uuid) for guest in guests] == claims
    lab.survive(*guests)


@pytest.mark.extra
def test_evacuation_that_was_late_at_the_conductor_is_ended_a_second_time(lab):
    guest = lab.guest(local_disk=True)
    with source_down(lab):
        with held_at("ComputeTaskManager.rebuild_instance", guest.uuid) as wait:
            ask(lab, guest.uuid, "evacuate", {"host": SPARE_HOST})
            wait()
            lab.pass_time(TWO_HOURS, guest.uuid)
            (finding,) = lab.run(MOVES)["findings"]
            assert (finding["outcome"], "once more" in finding["evidence"]) == ("done", True)
        wait_for(lambda: len(statuses(guest.uuid)) == 2, "the late request's row")
        lab.wait_for_actions(guest.uuid)
        assert statuses(guest.uuid) == ["error", "pre-migrating"]
        assert repair(lab, guest) == done("end_evacuation", guest.uuid)
    lab.survive(guest)


@pytest.mark.extra
def test_evacuation_that_may_have_started_a_second_guest_is_left_alone(lab, tmp_path):
    guest = lab.guest()
    claims = lab.claims(guest.uuid)
    with source_down(lab):
        with crash_at("_rebuild_default_impl", guest.uuid, SPARE_HOST):
            ask(lab, guest.uuid, "evacuate", {"host": SPARE_HOST})
        lab.pass_time(TWO_HOURS, guest.uuid)
        before = lab.state()
        (finding,) = lab.run(MOVES, **SERVICE)["findings"]
        assert (finding["action"], lab.state()) == ("report", before)
        lab.set_port_host(guest.port, "compute1")  # the finding's command
        assert repair(lab, guest) == [(guest.uuid, "lost_evacuation", "needs_lists")]
        with outage(("placement", "^POST /allocations")), pytest.raises(AssertionError):
            with_lists(lab, tmp_path, guest)
        assert (statuses(guest.uuid), len(lab.claims(guest.uuid))) == (["error"], 2)
    assert done("roll_back_migration", guest.uuid)[0] in summary(with_lists(lab, tmp_path, guest))
    assert lab.claims(guest.uuid) == claims
    lab.survive(guest)


@pytest.mark.extra
@pytest.mark.parametrize("when", ["before it moves back", "after it moved back"])
def test_row_of_a_second_evacuation_is_ended_before_it_costs_the_guest(lab, when):
    guest = lab.guest()
    with source_down(lab):
        lose_evacuation(lab, guest.uuid)
        reset(lab, guest.uuid, "error")
        lab.fence(guest, "compute1")
        lab.move(guest.uuid, "evacuate")
        assert sorted(statuses(guest.uuid)) == ["accepted", "done"]
        if when == "before it moves back":
            assert repair(lab, guest) == done("close_migration", guest.uuid)
    lab.alive(guest)
    assert lab.live_migrate(guest.uuid) == "completed"
    if when == "after it moved back":
        assert repair(lab, guest) == done("end_evacuation", guest.uuid)
    with services.stopped("compute1"):
        pass
    lab.survive(guest)


def test_resize_that_was_reset_is_confirmed_with_the_work_since_then(lab):
    used, waiting = guests = lab.guests(2, local_disk=True)
    with only_spare_host(lab):
        each(lambda guest: resize(lab, guest.uuid), guests)
    reset(lab, used.uuid)
    lab.alive(used)
    refused(lab, used.uuid, "confirmResize")
    assert repair(lab, *guests) == done("confirm_resize", used.uuid)
    assert not lab.server(used.uuid)["locked"]
    assert [one.name for one in instances("compute1").glob("*-*")] == [f"{waiting.uuid}_resize"]
    assert list(lab.claims(used.uuid)) == [lab.node(SPARE_HOST)]
    lab.act(waiting.uuid, "confirmResize", "ACTIVE")
    lab.survive(*guests)


@pytest.mark.extra
def test_confirm_that_was_lost_or_half_ran_is_repeated(lab):
    lost, half = guests = lab.guests(2, local_disk=True)
    with only_spare_host(lab):
        each(lambda guest: resize(lab, guest.uuid), guests)
    lose(lab, lost.uuid, "confirm_resize", "confirmResize")
    with crash_at("ResourceTracker.drop_move_claim_at_source", half.uuid):
        ask(lab, half.uuid, "confirmResize")
    for guest in guests:
        refused(lab, guest.uuid, "confirmResize")
    assert repair(lab, *guests) == sorted(done("confirm_resize", lost.uuid, half.uuid))
    lab.survive(*guests)


@pytest.mark.extra
def test_revert_that_half_ran_is_never_confirmed_and_its_cure_works(lab):
    guest = lab.guest()
    with only_spare_host(lab):
        resize(lab, guest.uuid)
    with crash_at("_terminate_volume_connections", guest.uuid, SPARE_HOST):
        ask(lab, guest.uuid, "revertResize")
    reset(lab, guest.uuid)
    lab.pass_time(TWO_HOURS, guest.uuid)
    before = lab.state()
    (finding,) = lab.run(MOVES, **SERVICE)["findings"]
    assert (finding["kind"], finding["action"], lab.state()) == ("stuck_resize", "report", before)
    run_sql(finding)
    lab.act(guest.uuid, "revertResize", "ACTIVE")
    lab.survive(guest)


@pytest.mark.extra
def test_resize_whose_source_crashed_is_rolled_back(lab, tmp_path):
    early, copied, from_volume = guests = [lab.guest(local_disk=True), lab.guest(local_disk=True), lab.guest()]
    claims = [lab.claims(guest.uuid) for guest in guests]
    with only_spare_host(lab):
        lose(lab, early.uuid, "resize_instance", "resize", {"flavorRef": "small"})
        for guest in (copied, from_volume):
            with crash_at("_terminate_volume_connections", guest.uuid):
                ask(lab, guest.uuid, "resize", {"flavorRef": "small"})
    each(lambda guest: wait_until_idle(guest.uuid), guests)
    assert repair(lab, *guests) == sorted(
        [*done("roll_back_resize", early.uuid, from_volume.uuid), (copied.uuid, "stuck_resize", "needs_lists")]
    )
    assert done("roll_back_resize", copied.uuid)[0] in summary(with_lists(lab, tmp_path, *guests))
    assert [lab.claims(guest.uuid) for guest in guests] == claims
    each(lambda guest: lab.reboot(guest.uuid), guests)
    for finding in with_lists(lab, tmp_path, *guests):
        assert finding["kind"] == "stale_folder"
        lab.follow(finding)
    lab.survive(*guests)
    assert [next(iter(lab.claims(guest.uuid).values()))["MEMORY_MB"] for guest in guests] == [64] * 3


@pytest.mark.extra
def test_resize_that_was_reset_during_its_copy_waits_until_the_disk_is_back(lab, tmp_path):
    guest = lab.guest(local_disk=True)
    with only_spare_host(lab), held_at("_terminate_volume_connections", guest.uuid) as wait:
        ask(lab, guest.uuid, "resize", {"flavorRef": "small"})
        wait()
        services.crash("compute1")
    lab.pass_time(TWO_HOURS, guest.uuid)
    assert "Do not reset the server's state" in one(lab.run(STUCK))["reason"]
    reset(lab, guest.uuid)
    services.start("compute1")
    (finding,) = (one for one in with_lists(lab, tmp_path, guest) if one["kind"] == "stuck_resize")
    assert (finding["action"], statuses(guest.uuid)) == ("report", ["migrating"])
    lab.follow(finding)
    lab.reboot(guest.uuid)
    findings = with_lists(lab, tmp_path, guest)
    assert done("roll_back_resize", guest.uuid)[0] in summary(findings)
    for finding in with_lists(lab, tmp_path, guest):
        lab.follow(finding)
    lab.survive(guest)


@pytest.mark.extra
def test_resize_that_waits_for_its_destination_ends_when_that_host_starts(lab):
    guest = lab.guest(local_disk=True)
    with only_spare_host(lab), held_at("_terminate_volume_connections", guest.uuid) as wait:
        ask(lab, guest.uuid, "resize", {"flavorRef": "small"})
        wait()
        services.crash(SPARE_HOST)
    try:
        wait_for(lambda: state(guest.uuid)[1] == "resize_migrated", "the source to hand over")
        lab.pass_time(2, guest.uuid)
        assert lab.run(MOVES)["findings"] == []
        (finding,) = lab.run(STUCK)["findings"]
        assert f"waiting for nova-compute on {SPARE_HOST}" in finding["reason"]
    finally:
        services.start(SPARE_HOST)
    lab.reach(guest.uuid, "VERIFY_RESIZE")
    lab.act(guest.uuid, "confirmResize", "ACTIVE")
    lab.survive(guest)
