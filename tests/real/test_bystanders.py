"""The role, allowed to do everything at once, beside healthy guests in every state."""

from functools import partial

from tests.lab.config import SQL
from tests.lab.processes import wait_for
from tests.lab.real import hosts
from tests.lab.real.layout import HOSTS
from tests.real.lab import EVERYTHING, each


def test_no_healthy_guest_is_changed(lab, tmp_path):
    running, stopped, paused, suspended, shelved, resizing, migrating = guests = lab.guests(7)
    rescued = lab.guest(local_disk=True)
    own_boot = lab.writes(rescued).boot
    there_and_back = [
        (stopped, ("os-stop", "SHUTOFF"), "os-start"),
        (paused, ("pause", "PAUSED"), "unpause"),
        (suspended, ("suspend", "SUSPENDED"), "resume"),
        (shelved, ("shelve", "SHELVED_OFFLOADED"), "unshelve"),
        (rescued, ("rescue", "RESCUE", {}), "unrescue"),
    ]
    each(lambda one: (lab.act(one[0].uuid, *one[1]), lab.wait_for_actions(one[0].uuid)), there_and_back)
    rescued.other_disks = {lab.writes(rescued).boot} - {own_boot}
    lab.move(resizing.uuid, "migrate", "VERIFY_RESIZE")

    def everything():
        lab.wait_for_refreshes()
        return lab.state(), [hosts.virsh(host, "list", "--all") for host in HOSTS]

    with lab.copying(migrating):
        # Nova keeps writing the progress of the copy into these two rows.
        def steady(state):
            return [row for row in state[0] if not (migrating.uuid in row and "'updated_at'" in row)], state[1]

        before = steady(everything())
        for arguments in ((), lab.hypervisors(tmp_path)):
            # A server gets no finding if Nova writes the copy's progress while it is being judged, so run again then.
            findings = wait_for(partial(lab.role, tmp_path, *arguments, **EVERYTHING), "a run with a finding")
            # With no minimum age, any task counts as stuck. That is only reported.
            assert [(one["kind"], one["instance_uuid"]) for one in findings] == [("stuck_server", migrating.uuid)]
        assert steady(everything()) == before
        assert not list(tmp_path.glob("journals/*"))
    moved = "SELECT 1 FROM nova_cell1.migrations WHERE instance_uuid = %s AND status = 'completed'"
    wait_for(lambda: SQL.value(moved, migrating.uuid), "the migration to end")
    lab.alive(running, resizing, migrating, rescued)
    each(lambda one: lab.act(one[0].uuid, one[2], "ACTIVE"), [*there_and_back, (resizing, (), "revertResize")])
    lab.alive(*guests, rescued)
