from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.guests.advice import (
    folder,
    forgotten,
    running_elsewhere,
    running_twice,
    spare_copy,
)

from tests.unit.facts import HELD, UUID, deleted, guest, host_list, hypervisors, live, table, unknown

(RUNS,) = hypervisors(host_list("b", guest())).guests[UUID]
REMOVE_IT = f"rm -r -- /i/{UUID}"


@table(
    ("instance", "command"),
    {
        "deleted": (deleted(), REMOVE_IT),
        "unknown": (unknown(), REMOVE_IT),
        "after its guest": (deleted()._replace(sighting="!"), REMOVE_IT),
        "left behind": (live(), REMOVE_IT),
        "perhaps alive": (deleted()._replace(doubt="?"), None),
        "guest may run": (deleted()._replace(hold=HELD), None),
    },
)
def test_folder_gets_no_command_while_a_guest_may_use_it(instance, command):
    assert folder(instance, "b", f"/i/{UUID}", has_own_folder=False).command == command


def test_guest_of_a_server_that_may_be_alive_gets_no_command():
    assert forgotten(deleted()._replace(doubt="?"), RUNS).command is None
    assert forgotten(unknown(), RUNS).command == f"virsh destroy {UUID}; virsh undefine --managed-save --nvram {UUID}"


def test_live_servers_uefi_variables_are_kept():
    elsewhere = [
        running_elsewhere(host, RUNS, home_checked=checked)
        for host, checked in (("a", True), ("a", False), (None, False))
    ]
    assert all("--keep-nvram" in one.command for one in (running_twice(RUNS), spare_copy(RUNS), *elsewhere))
