"""Servers whose host, state, request spec or volume is wrong, on guests that must keep their data."""

import pytest

from tests.cloud.live import SERVERS, VOLUMES
from tests.cloud.stalled import (
    TWO_HOURS,
    crash_at,
    done,
    lose,
    lose_attach,
    lose_detach,
    lose_spec,
    refused,
    reset,
    state,
    statuses,
    summary,
    wait_until_idle,
)
from tests.lab import services
from tests.lab.config import SPARE_HOST, SQL
from tests.lab.processes import LabError
from tests.lab.real import hosts
from tests.real.lab import each
from tests.real.test_stuck_moves import with_lists


def fixed(findings):
    return summary(one for one in findings if one["outcome"] == "done")


def test_server_whose_source_crashed_after_the_guest_left_is_put_on_its_host(lab, tmp_path):
    moved, stuck = lab.guests(2)
    with lab.spare_host(), crash_at("_post_live_migration", moved.uuid):
        lab.start_live_migration(moved.uuid)
    wait_until_idle(moved.uuid)
    assert (state(moved.uuid)[2], lab.running_on(moved.uuid)) == ("compute1", [SPARE_HOST])
    lose(lab, stuck.uuid, "stop_instance", "os-stop")
    refused(lab, stuck.uuid, "os-stop")
    findings = with_lists(lab, tmp_path, moved, stuck)
    assert fixed(findings) == sorted([*done("correct_host", moved.uuid), *done("set_state", stuck.uuid)]), findings
    assert statuses(moved.uuid) == ["completed"]
    assert lab.bindings(moved.port) == {SPARE_HOST: "ACTIVE"}
    assert len(lab.attachments(moved.volume)) == 1
    assert list(lab.claims(moved.uuid)) == [lab.node(SPARE_HOST)]
    (folder,) = with_lists(lab, tmp_path, moved)
    lab.follow(folder)
    lab.survive(moved, stuck)


@pytest.mark.extra
def test_host_that_was_edited_by_hand_is_corrected_with_the_port_that_it_took(lab, tmp_path):
    guest = lab.guest()
    SQL.query("UPDATE nova_cell1.instances SET host = %s WHERE uuid = %s", SPARE_HOST, guest.uuid)
    lab.set_port_host(guest.port, SPARE_HOST)  # as the wrong host's cache heal does
    assert not lab.is_writing(guest)
    lab.pass_time(TWO_HOURS, guest.uuid)
    assert summary(lab.run(SERVERS)["findings"]) == [(guest.uuid, "wrong_host", "needs_lists")]
    assert summary(with_lists(lab, tmp_path, guest)) == done("correct_host", guest.uuid)
    lab.survive(guest)


@pytest.mark.extra
def test_guest_that_never_left_is_rolled_back_on_the_word_of_the_hypervisors(lab, tmp_path):
    guest = lab.guest()
    try:
        with lab.copying(guest):
            services.crash("compute1")
            hosts.virsh("compute1", "domjobabort", guest.uuid)
    finally:
        services.start("compute1")
    wait_until_idle(guest.uuid)
    findings = with_lists(lab, tmp_path, guest)
    assert fixed(findings) == done("roll_back_migration", guest.uuid), findings
    for finding in with_lists(lab, tmp_path, guest):
        lab.follow(finding)
    lab.survive(guest)


@pytest.mark.extra
def test_two_guests_of_one_server_leave_its_records_as_they_are(lab, tmp_path):
    guest = lab.guest(local_disk=True)
    with lab.spare_host(), crash_at("_post_live_migration", guest.uuid):
        lab.start_live_migration(guest.uuid)
    wait_until_idle(guest.uuid)
    lab.reboot(guest.uuid)
    findings = with_lists(lab, tmp_path, guest)
    assert (fixed(findings), state(guest.uuid)[2]) == ([], "compute1")
    assert "duplicate_guest" in {one["kind"] for one in findings}


def test_reset_shelve_lost_spec_and_lost_detach_are_repaired(lab):
    shelved, specless, detaching = guests = [lab.guest(local_disk=True), *lab.guests(2)]
    lab.shelve(shelved.uuid), reset(lab, shelved.uuid)
    lose_spec(specless.uuid)
    lab.attach_volume(detaching.uuid, data := lab.new_volume()), lose_detach(lab, detaching.uuid, data)
    refused(lab, shelved.uuid, "unshelve"), refused(lab, specless.uuid, "migrate")
    with pytest.raises(LabError, match="400"):
        lab.detach_volume(detaching.uuid, data)
    lab.pass_time(TWO_HOURS, *(guest.uuid for guest in guests))
    assert summary(lab.run(SERVERS)["findings"]) == sorted(
        [*done("restore_shelved_state", shelved.uuid), *done("rebuild_request_spec", specless.uuid)]
    )
    assert summary(lab.run(VOLUMES)["findings"]) == done("roll_back_detach", detaching.uuid)
    lab.act(shelved.uuid, "unshelve", "ACTIVE")
    lab.survive(*guests)
    assert data in hosts.virsh(SPARE_HOST, "domblklist", detaching.uuid)
    lab.act(detaching.uuid, "os-stop", "SHUTOFF")  # the guest cannot let go of a disk while it runs
    lab.detach_volume(detaching.uuid, data)
    lab.wait_for_volume(data, "available")


@pytest.mark.extra
def test_lost_unshelve_is_ended_only_with_the_lists(lab, tmp_path):
    lost, reset_too = guests = [lab.guest(), lab.guest(local_disk=True)]
    for guest in guests:
        lab.shelve(guest.uuid)
        lose(lab, guest.uuid, "unshelve_instance", "unshelve")
    reset(lab, reset_too.uuid)
    lab.pass_time(TWO_HOURS, lost.uuid, reset_too.uuid)
    assert {one["reason_code"] for one in lab.run(SERVERS)["findings"]} == {"needs_lists"}
    findings = with_lists(lab, tmp_path, *guests)
    assert summary(findings) == sorted(done("restore_shelved_state", lost.uuid, reset_too.uuid)), findings
    each(lambda guest: lab.act(guest.uuid, "unshelve", "ACTIVE"), guests)
    lab.survive(*guests)


@pytest.mark.extra
def test_error_ends_only_for_the_subject_and_not_for_a_rescued_or_suspended_guest(lab, tmp_path):
    _running, stopped, suspended, rescued = guests = lab.guests(4, local_disk=True)
    lab.act(stopped.uuid, "os-stop", "SHUTOFF"), lab.act(suspended.uuid, "suspend", "SUSPENDED")
    lab.act(rescued.uuid, "rescue", "RESCUE", {})
    rescued.other_disks.add(lab.writes(rescued).boot)
    for guest in guests:
        lab.wait_for_actions(guest.uuid), lab.break_server(guest.uuid)
    assert with_lists(lab, tmp_path, *guests) == []
    for guest in guests:
        with_lists(lab, tmp_path, guest, subject=guest.uuid)
    assert [state(guest.uuid)[0] for guest in guests] == ["active", "stopped", "error", "error"]
    lab.act(stopped.uuid, "os-start", "ACTIVE")
    each(lambda guest: lab.reboot(guest.uuid), (suspended, rescued))  # the findings' command
    lab.survive(*guests)


@pytest.mark.extra
def test_volume_whose_attach_was_lost_is_connected_by_its_cure(lab):
    guest = lab.guest()
    lose_attach(lab, guest.uuid, data := lab.new_volume())
    lab.pass_time(TWO_HOURS, guest.uuid)
    assert summary(lab.run(VOLUMES)["findings"]) == [(guest.uuid, "stuck_attach", "needs_person")]
    lab.shelve(guest.uuid), lab.act(guest.uuid, "unshelve", "ACTIVE")
    assert lab.volume_status(data) == "in-use"
    lab.survive(guest)
