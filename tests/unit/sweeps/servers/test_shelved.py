from dataclasses import replace

from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.servers.shelved import Shelved, decide, is_ours

from tests.unit.facts import (
    SMALL,
    UUID,
    act,
    ago,
    bound,
    consumer,
    guest,
    host_list,
    offloaded,
    on,
    outcome,
    reservation,
    server,
    silent,
    standing,
    table,
    used_disk,
)

RESTORED, REFUSED = "restore_shelved_state", "report lost_shelved_state"
SHELVE, LOST = act("shelve", "Success", hours=60), act("unshelve")
FOLDER = {"name": UUID, "instance_uuid": UUID, "bytes": 1, "id": "1:1", "has_disk": True}


def decided(*acts, subject=None, **changes):
    own = {key: changes.pop(key) for key in Shelved._fields if key in changes}
    plain = {"ports": [bound(None)], "disks": [used_disk(reservation("att"))], "own": None}
    known = standing(subject or server(host=None), *acts or [SHELVE], **{**plain, **changes})
    return decide(Shelved(known, False, "image", "active")._replace(**own))


def with_node():
    own = server(host=None)
    return replace(own, mark=own.mark._replace(state=own.state._replace(node="a")))


@table(
    ("found", "expected"),
    {
        "reset to active": (decided(), RESTORED),
        "reset to error": (decided(subject=server(host=None, vm_state="error")), RESTORED + ": not_subject"),
        "and asked for": (decided(subject=server(host=None, vm_state="error"), is_subject=True), RESTORED),
        "from a volume": (decided(from_volume=True, snapshot=None, snapshot_status=None), RESTORED),
        "never shelved": (decided(act("create", "Success")), REFUSED),
        "its shelve failed": (decided(act("shelve", "Error")), REFUSED),
        "stale keys after an unshelve": (decided(SHELVE, act("unshelve", "Success"), lists=on()), REFUSED),
        "launched since": (decided(subject=server(host=None, launched=ago(55))), REFUSED),
        "a lost unshelve": (decided(SHELVE, LOST), REFUSED + ": needs_lists"),
        "and no host has a guest": (decided(SHELVE, LOST, lists=on(), own=consumer(A=SMALL)), RESTORED),
        "and one host is silent": (decided(SHELVE, LOST, lists=[*on()[:2], silent("c")]), REFUSED + ": needs_lists"),
        "and its host is down": (decided(SHELVE, LOST, lists=on(), down="a", claimed_on=["a"]), REFUSED),
        "and the conductor is down": (decided(SHELVE, LOST, lists=on(), conductors_up=False), REFUSED),
        "a task with no action": (decided(subject=offloaded(task="unshelving")), REFUSED + ": needs_lists"),
        "an unshelve of a moment ago": (
            decided(SHELVE, act("unshelve", hours=0), subject=offloaded(task="unshelving"), lists=on()),
            RESTORED + ": busy",
        ),
        "an error after the spawn": (decided(SHELVE, act("unshelve", "Error"), lists=on(b=guest())), REFUSED),
        "a guest that no action explains": (decided(lists=on(b=guest())), REFUSED),
        "Nova still names a node": (decided(subject=with_node()), REFUSED),
        "a lost unshelve left a folder": (
            decided(SHELVE, LOST, lists=[host_list("a", folders=(FOLDER,)), *on()[1:]]),
            REFUSED,
        ),
        "an allocation with no unshelve": (decided(own=consumer(A=SMALL)), REFUSED),
        "a port is bound": (decided(ports=[bound()]), REFUSED),
        "as old releases leave it": (decided(ports=[bound()], unbinds_ports=False), RESTORED),
        "a volume is connected": (decided(disks=[used_disk()]), REFUSED),
        "its snapshot is gone": (decided(snapshot_status=None), REFUSED),
        "its snapshot is not active": (decided(snapshot_status="deactivated"), REFUSED),
        "it names no snapshot": (decided(snapshot=None, snapshot_status=None), REFUSED),
    },
)
def test_decision(found, expected):
    assert outcome(found) == expected


def test_claim_of_a_lost_unshelve_is_freed_and_the_host_is_never_written():
    writes = decided(SHELVE, LOST, lists=on(), own=consumer(A=SMALL)).writes
    assert [claim.after for claim in writes.freed] == [{}]
    assert set(writes.first["instances"][0].new) == {"vm_state", "task_state", "updated_at"}


@table(
    ("image", "base_image", "expected"),
    {"its snapshot": ("image", "own", "own"), "its own": ("own", "older", None), "unknown": ("image", None, None)},
)
def test_server_that_names_its_snapshot_gets_its_own_image_back(image, base_image, expected):
    (edit,) = decided(image=image, base_image=base_image).writes.first["instances"]
    assert edit.new.get("image_ref") == expected


def test_failed_build_and_a_healthy_shelved_server_are_not_looked_at():
    others = (server(host=None, vm_state="error", launched=None), offloaded(), server(host=None, task="deleting"))
    ours = (server(host=None), offloaded(task="unshelving"), offloaded(task="spawning"))
    assert [is_ours(one) for one in (*ours, *others)] == [True] * 3 + [False] * 3
