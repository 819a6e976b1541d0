from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.actions import Timeline
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.volumes.disk_facts import DiskFacts
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.volumes.halfway import decide

from tests.unit.facts import (
    OTHER,
    act,
    ago,
    attached,
    attachment,
    device,
    iso,
    offloaded,
    outcome,
    reservation,
    server,
    table,
)

DETACH = act("detach_volume")


def detaching(*acts, own=None, driver="iscsi", unrecorded=(), swap=None, **changes):
    volume = attached(own or attachment(), **{"status": "detaching", **changes})
    return decide(DiskFacts(server(), volume, [device(driver=driver)], unrecorded, swap), Timeline(acts or [DETACH]))


def reserved(subject=None, **changes):
    facts = DiskFacts(
        subject or server(), attached(reservation("att"), status="reserved"), [device(driver=None, **changes)]
    )
    return decide(facts, Timeline())


@table(
    ("found", "expected"),
    {
        "a lost detach": (detaching(), "roll_back_detach"),
        "one of a moment ago": (detaching(act("detach_volume", hours=0)), "roll_back_detach: busy"),
        "one that failed on its host": (detaching(act("detach_volume", "Error")), "report stuck_detach"),
        "one that stopped there": (detaching(act("detach_volume", None)), "report stuck_detach"),
        "one that is running there": (detaching(act("detach_volume", None, hours=0.5)), None),
        "on Ceph, which has no LUN": (detaching(act("detach_volume", "Error"), driver="rbd"), "roll_back_detach"),
        "another volume's": (detaching(act("detach_volume", "Success"), driver="rbd"), "report stuck_detach"),
        "after a swap that never ended": (detaching(swap=ago(60)), "report stuck_detach"),
        "which was before its attach": (detaching(swap=ago(200)), "roll_back_detach"),
        "beside a swap's new volume": (detaching(unrecorded=["new"]), "report stuck_detach"),
        "in use": (detaching(status="in-use"), None),
        "migrating": (detaching(migration_status="migrating"), None),
        "a swap is copying": (detaching(DETACH, act("swap_volume", None)), None),
        "an attach came since": (detaching(DETACH, act("attach_volume", "Success")), "report stuck_detach"),
        "another server may be detaching it": (detaching(others=[attachment("n", of=OTHER)]), "report stuck_detach"),
        "and has only just begun": (detaching(others=[attachment("n", of=OTHER)], updated_at=iso(ago(0))), None),
        "its attachment is going": (detaching(own=attachment(status="detaching")), None),
        "a lost attach": (reserved(), "report stuck_attach"),
        "one that may be running": (reserved(hours=0.5), None),
        "on a shelved server": (reserved(offloaded()), None),
        "on a server that never ran": (reserved(server(launched=None)), None),
    },
)
def test_decision(found, expected):
    assert outcome(found) == expected
