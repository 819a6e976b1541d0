from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.guests.comparison import (
    Comparison,
    GuestMove,
    LiveHost,
)

from tests.unit.facts import UUID, ago, deleted, guest, host_list, hypervisors, live, silent, table, unknown

OFF = guest(active=False)
HOME, A_EMPTY, B_RUNS = host_list("a", guest()), host_list("a"), host_list("b", guest())


def with_folders(name, *guests, folders=(UUID,), storage=None):
    storage = storage or name
    listed = [{"name": one, "instance_uuid": UUID, "bytes": 1, "id": f"{storage}1:{storage}2"} for one in folders]
    return host_list(name, *guests, folders=listed, storage=storage)


def reports(instance, *lists, moves=()):
    own = instance.row
    alive = {UUID: LiveHost(own.host or "", own.vm_state == "active")} if instance.alive else {}
    comparison = Comparison(hypervisors(*lists), alive)
    return list(filter(None, (comparison.judge(one, instance, moves) for one in comparison.candidates)))


@table(
    ("found", "kinds"),
    {
        "healthy": (reports(live(), with_folders("a", guest()), host_list("b")), []),
        "forgotten": (reports(deleted(), with_folders("a", guest())), ["forgotten_guest", "forgotten_folder"]),
        "deleted after the lists": (reports(deleted(deleted_at=ago(0)), HOME), []),
        "purged": (reports(unknown(), with_folders("a", guest())), ["forgotten_guest", "forgotten_folder"]),
        "not Nova's": (reports(unknown(), with_folders("a", guest(made_by_nova=False))), []),
        "on another Nova's host": (reports(unknown(), with_folders("far", guest())), []),
        "missing": (reports(live(), A_EMPTY), ["missing_guest"]),
        "stopped, with no guest": (reports(live(vm_state="stopped"), A_EMPTY), []),
        "its host is silent": (reports(live(), silent("a")), []),
        "runs elsewhere": (reports(live(), A_EMPTY, B_RUNS), ["misplaced_guest"]),
        "runs twice": (reports(live(), HOME, B_RUNS), ["duplicate_guest"]),
        "runs though shelved": (reports(live(host=None, vm_state="shelved_offloaded"), B_RUNS), ["misplaced_guest"]),
        "old copy": (reports(live(), HOME, host_list("b", OFF)), ["misplaced_guest"]),
        "old copy after an evacuation": (
            reports(live(), HOME, host_list("b", OFF), moves=[GuestMove("done", "evacuation", "b", ago(9))]),
            [],
        ),
        "has a task": (reports(live(task_state="migrating", updated_at=ago(5)), HOME, B_RUNS), []),
        "is stuck": (reports(live(task_state="migrating"), HOME, B_RUNS), ["duplicate_guest"]),
        "waits for a confirm": (reports(live(vm_state="resized"), HOME, host_list("b", OFF)), []),
        "moved after the lists": (reports(live(), HOME, B_RUNS, moves=[GuestMove("completed", None, "b", ago(0))]), []),
        "folder on a host that it left": (
            reports(live(), with_folders("a", guest()), with_folders("b")),
            ["stale_folder"],
        ),
        "folder on shared storage": (reports(live(), with_folders("a", guest()), with_folders("b", storage="a")), []),
        "its only folder is elsewhere": (reports(live(), HOME, with_folders("b")), []),
        "folder of a resize": (reports(live(), with_folders("a", guest(), folders=[UUID, f"{UUID}_resize"])), []),
        "folder of a failed delete": (
            reports(live(), with_folders("a", guest(), folders=[UUID, f"{UUID}_del"])),
            ["stale_folder"],
        ),
    },
)
def test_findings(found, kinds):
    assert [one.facts.kind for one in found] == kinds
