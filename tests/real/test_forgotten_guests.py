"""A guest that outlives its server keeps all that it uses, until Nova or the operator has destroyed it."""

import pytest

from tests.database.nova import held
from tests.lab import services
from tests.lab.config import NOVA_CONF, SPARE_HOST, SQL, config_file
from tests.lab.paths import ETC
from tests.lab.processes import LabError, wait_for
from tests.lab.real import hosts
from tests.real.lab import EVERYTHING


def assert_kept(lab, guest, on, **options):
    """The volume stays with the forgotten guest, so no second guest can boot from it."""
    findings = lab.run("shelved_volume_cleanup", **options)["findings"]
    assert [one["reason_code"] for one in findings if one["instance_uuid"] == guest.uuid] == ["guest_may_run"]
    with pytest.raises(LabError, match="400"):
        lab.boot(guest.volume)
    lab.alive(guest, on=on)


def assert_rows_kept(lab, guest, **options):
    assert guest.uuid in held(lab.run("archive_deleted", **options))


def restart(host, *settings):
    services.crash(host)
    services.start(host, *settings)


def assert_nova_destroys(lab, guest, host):
    restart(host)
    wait_for(lambda: guest.uuid not in hosts.guests(host, "--all"), "Nova to destroy the forgotten guest")


def assert_freed(lab, guest, folder):
    lab.role(folder, *lab.hypervisors(folder))
    assert lab.ports_of(guest.uuid) == []
    # The old port is still plugged into a host's switch, so a boot with it there would get no event from Neutron.
    lab.call("neutron", "DELETE", f"/ports/{guest.port}")
    lab.successor(guest, lab.new_port())


def test_guest_of_a_local_delete_is_left_alone_however_long_ago_and_whatever_cleaned_says(lab, tmp_path):
    guest = lab.guest()
    lab.shelve(guest.uuid), lab.act(guest.uuid, "unshelve", "ACTIVE"), lab.wait_for_actions(guest.uuid)
    cleaned = "SELECT cleaned FROM nova_cell1.instances WHERE uuid = %s"
    assert SQL.value(cleaned, guest.uuid)
    with services.frozen("compute1"), lab.host_down("compute1"):
        lab.delete(guest.uuid, leaking=["volumes", "ports"])
        lab.pass_time(2 / 24, guest.uuid)
    assert_kept(lab, guest, "compute1")

    lab.pass_time(63, guest.uuid)
    assert {one["outcome"] for one in lab.role(tmp_path, **EVERYTHING)} == {"skipped"}
    assert_rows_kept(lab, guest)
    assert_kept(lab, guest, "compute1")

    # This host removes a forgotten guest's files and marks its row, but destroys nothing.
    SQL.query("UPDATE nova_cell1.instances SET cleaned = 0")
    restart("compute1", *config_file("no-reaping"))
    wait_for(lambda: SQL.value(cleaned, guest.uuid), "the host to remove the files")
    lab.pass_time(2 / 24, guest.uuid)
    assert_kept(lab, guest, "compute1")
    assert_rows_kept(lab, guest, nova_config=[NOVA_CONF, ETC / "no-reaping.conf"])

    assert_nova_destroys(lab, guest, "compute1")
    assert_freed(lab, guest, tmp_path)


def test_guest_that_moved_after_its_source_crashed_is_left_alone_when_the_source_is_back(lab, tmp_path):
    guest = lab.guest()
    try:
        with lab.copying(guest):
            wait_for(lambda: SQL.value("SELECT status FROM nova_cell1.migrations") == "running", "Nova to see the copy")
            services.crash("compute1")
        wait_for(lambda: lab.running_on(guest.uuid) == [SPARE_HOST], "libvirt to finish the move")
        with services.frozen(SPARE_HOST), lab.host_down(SPARE_HOST):
            with lab.host_down("compute1"):
                lab.delete(guest.uuid, wait=False)
            services.start("compute1")
            lab.pass_time(63, guest.uuid)
            findings = lab.role(tmp_path, **EVERYTHING)
    finally:
        services.start("compute1")
    (volume,) = (one for one in findings if one["kind"] == "leaked_attachment")
    assert volume["reason_code"] == "guest_may_run"
    assert SPARE_HOST in volume["reason"]
    with pytest.raises(LabError, match="400"):
        lab.boot(guest.volume)
    assert_rows_kept(lab, guest)
    # Nova's own delete has freed the port, so the guest has no address left to check.
    last = lab.consoles.lines(guest.uuid)[-1]
    wait_for(lambda: (lab.consoles.lines(guest.uuid)[-1].counter or 0) > last.counter, "the guest to write")

    assert_nova_destroys(lab, guest, SPARE_HOST)
    assert_freed(lab, guest, tmp_path)


@pytest.mark.extra
def test_step_guests_finds_what_nova_made_and_its_commands_work(lab, tmp_path):
    forgotten, missing, healthy = lab.guests(3)
    with services.frozen("compute1"), lab.host_down("compute1"):
        lab.delete(forgotten.uuid, leaking=["volumes", "ports"])
        hosts.virsh("compute1", f"destroy {missing.uuid}; undefine {missing.uuid}")
    SQL.query("UPDATE nova_cell1.instances SET vm_state = 'active' WHERE uuid = %s", missing.uuid)
    lab.pass_time(0.01, forgotten.uuid, missing.uuid, healthy.uuid)
    findings = {one["kind"]: one for one in lab.role(tmp_path, *lab.hypervisors(tmp_path), **EVERYTHING)}
    assert findings["missing_guest"]["instance_uuid"] == missing.uuid
    assert findings["leaked_attachment"]["reason_code"] == "guest_exists"
    assert healthy.uuid not in {one["instance_uuid"] for one in findings.values()}
    lab.alive(forgotten, healthy, on="compute1")

    lab.follow(findings["forgotten_guest"])
    lab.reboot(missing.uuid)
    assert_freed(lab, forgotten, tmp_path)
    lab.alive(missing, healthy)
