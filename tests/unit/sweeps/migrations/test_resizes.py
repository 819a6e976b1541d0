import json

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.actions import Timeline
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.rules import Despite
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.migrations.confirming import (
    LOCK_KEY,
    OUR_LOCK,
    is_our_lock,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.migrations.resizes import (
    decide,
    is_healthy,
    of_overtaken,
)

from tests.unit.facts import (
    SMALL,
    UUID,
    act,
    ago,
    bound,
    consumer,
    device,
    extra,
    flavor,
    guest,
    move,
    on,
    outcome,
    reservation,
    server,
    stalled,
    table,
    used_disk,
)

CONFIRMED, ROLLED_BACK, REFUSED = "confirm_resize", "roll_back_resize", "report stuck_resize"
RESIZE, RESET = act("resize", "Success"), act("resetState", hours=40)
HELD = consumer("m0", A=SMALL)


def resize(status, **more):
    return move(status, kind="resize", **more)


def finished(*acts, status="finished", before=(), ours=False, subject=None, **changes):
    own = server(*before, resize(status), **{"host": "b", **(subject or {})})
    context = f'{{"migration_id": {len(before)}}}'
    plain = {"held": HELD, "extra": extra(resizing=True, context=context)}
    return decide(stalled(own, *acts or [RESIZE], **{**plain, **changes}), locked_by_us=ours)


@table(
    ("found", "expected"),
    {
        "reset to active": (finished(), CONFIRMED),
        "and then stopped": (
            finished(RESIZE, RESET, act("stop", "Success"), subject={"vm_state": "stopped"}),
            CONFIRMED,
        ),
        "and then rescued": (finished(subject={"vm_state": "rescued"}), REFUSED),
        "reset to error": (finished(subject={"vm_state": "error"}), CONFIRMED + ": not_subject"),
        "reset to error, and asked for": (finished(subject={"vm_state": "error"}, is_subject=True), CONFIRMED),
        "locked by its owner": (finished(subject={"locked": True}), CONFIRMED + ": locked"),
        "locked by an earlier run": (finished(subject={"locked": True, "vm_state": "resized"}, ours=True), CONFIRMED),
        "the source is down": (finished(down="a"), CONFIRMED + ": host_down"),
        "the confirm was lost": (finished(RESIZE, act("confirmResize"), status="confirming"), CONFIRMED),
        "the confirm half ran": (finished(RESIZE, act("confirmResize", None), status="confirming"), CONFIRMED),
        "the confirm is running": (
            finished(RESIZE, act("confirmResize", None, hours=0.5), status="confirming"),
            CONFIRMED + ": busy",
        ),
        "a revert half ran": (finished(RESIZE, act("revertResize", None), status="reverting"), REFUSED),
        "and its row was put back by hand": (finished(RESIZE, act("revertResize", None)), REFUSED),
        "and our lock is on it": (finished(RESIZE, act("revertResize", None), ours=True), REFUSED),
        **{
            f"{name} came since": (finished(RESIZE, act(name, "Success")), REFUSED)
            for name in ("rebuild", "shelve", "attach_volume", "detach_volume", "attach_interface")
        },
        "an attach came before": (finished(act("attach_volume", "Success", hours=60), RESIZE), CONFIRMED),
        "its action is gone": (finished(RESET), REFUSED),
        "an older row is open too": (finished(before=[resize("finished")]), REFUSED),
        "the server is on the source": (finished(subject={"host": "a"}), REFUSED),
        "its port is on the source": (finished(ports=[bound("a")]), REFUSED),
        "its guest runs on the source": (finished(lists=on(a=guest())), REFUSED),
        "the source keeps a domain that is off": (finished(lists=on(a=guest(active=False), b=guest())), CONFIRMED),
        "and the destination has none": (finished(lists=on(a=guest(active=False))), REFUSED),
        "and the destination's is off": (finished(lists=on(a=guest(active=False), b=guest(active=False))), CONFIRMED),
        "a reboot failed since": (finished(RESIZE, act("reboot", "Error"), RESET), REFUSED),
        "but the guest runs": (finished(RESIZE, act("reboot", "Error"), lists=on(b=guest())), CONFIRMED),
        "in ERROR, and off": (finished(subject={"vm_state": "error", "running": False}, is_subject=True), REFUSED),
        "the context is another's": (finished(extra=extra(resizing=True, context='{"migration_id": 7}')), REFUSED),
        "the flavors are gone": (finished(extra=extra(context='{"migration_id": 0}')), REFUSED),
        "the allocation is gone": (finished(held=None), REFUSED),
        "between cells": (finished(cross_cell=True), REFUSED),
        "the destination never began": (finished(status="post-migrating"), REFUSED),
    },
)
def test_resize_whose_guest_has_left(found, expected):
    assert outcome(found) == expected


@table(
    ("found", "command"),
    {
        "a volume was attached": (finished(RESIZE, act("attach_volume", "Success")), "shelve"),
        "its guest runs on the source": (finished(lists=on(a=guest())), None),
        "its port is on the source": (finished(ports=[bound("a")]), None),
        "Nova names the source": (finished(subject={"host": "a"}), None),
        "half a revert": (finished(RESIZE, act("revertResize", None)), "resize revert"),
        "after half a confirm": (finished(RESIZE, act("confirmResize", None), act("revertResize", None)), None),
        "and a rebuild since": (finished(RESIZE, act("revertResize", None), act("rebuild", "Success")), None),
        "whose actions are gone": (finished(RESET, status="reverting"), None),
    },
)
def test_no_command_is_given_that_could_delete_the_good_disk(found, command):
    assert found.reason.command == (command and f"openstack server {command} {UUID}")
    assert ("UPDATE" in found.reason.text) == (command == "resize revert")


def test_server_is_never_resized_again_without_the_lock():
    prepare = finished().writes.confirm.prepare
    assert prepare["instances"][0].new.items() >= {"vm_state": "resized", "locked": 1, "locked_by": "admin"}.items()
    assert [edit.new["key"] for edit in prepare["instance_system_metadata"]] == ["locked_reason"]


def test_only_a_repair_that_has_locked_the_server_skips_the_minimum_age():
    assert [Despite.AGE in finished(ours=ours).despite for ours in (False, True)] == [False, True]


def folders(*names, has_disk=True, **guests):
    listed = tuple(
        {"name": name, "instance_uuid": UUID, "bytes": 1, "id": "1:1", "has_disk": has_disk} for name in names
    )
    source, *others = on(**guests)
    return [source._replace(folders=listed), *others]


def crashed(*acts, status="migrating", destination="b", hours=100, **changes):
    plain = {"held": HELD, "own": consumer(B={"VCPU": 4}), "extra": extra(resizing=True)}
    own = server(resize(status, destination=destination), updated=ago(hours))
    return decide(stalled(own, *acts or [act("resize", None)], **{**plain, **changes}), locked_by_us=False)


ON_CEPH = guest(active=False, disks=[{"source": f"vms/{UUID}_disk"}])
SPEC = {"instance_uuid": UUID, "spec": json.dumps({"nova_object.data": {"flavor": flavor(3), "is_bfv": True}})}


@table(
    ("found", "expected"),
    {
        "before the copy": (crashed(status="pre-migrating"), ROLLED_BACK),
        "during the copy, from a volume": (crashed(local_disk=False), ROLLED_BACK),
        "during the copy of a local disk": (crashed(), REFUSED + ": needs_lists"),
        "which is back in its place": (crashed(lists=folders(UUID)), ROLLED_BACK),
        "in a list from before the crash": (crashed(lists=folders(UUID), hours=0.5), REFUSED + ": busy"),
        "which is still renamed": (crashed(lists=folders(f"{UUID}_resize")), REFUSED),
        "and a new folder is there too": (crashed(lists=folders(UUID, f"{UUID}_resize")), REFUSED),
        "whose folder has no disk": (crashed(lists=folders(UUID, has_disk=False)), REFUSED),
        "because the disk is on Ceph": (crashed(lists=folders(UUID, has_disk=False, a=ON_CEPH)), ROLLED_BACK),
        "reset": (crashed(RESIZE, RESET, status="pre-migrating"), REFUSED + ": needs_lists"),
        "reset, and the guest is off": (crashed(RESIZE, RESET, lists=folders(UUID, a=guest(active=False))), REFUSED),
        "reset, and the guest runs": (crashed(RESIZE, RESET, lists=folders(UUID, a=guest())), ROLLED_BACK),
        "the destination has a guest": (crashed(lists=folders(UUID, b=guest())), REFUSED),
        "the destination has the port": (crashed(status="pre-migrating", ports=[bound("b")]), REFUSED),
        "its allocation is elsewhere": (crashed(status="pre-migrating", held=consumer("m0", B=SMALL)), REFUSED),
        "its node has no provider": (crashed(status="pre-migrating", node=None, held=None), REFUSED),
        "no conductor is up": (crashed(local_disk=False, conductors_up=False), ROLLED_BACK + ": host_down"),
        "the destination is down": (crashed(local_disk=False, down="b"), ROLLED_BACK + ": host_down"),
        "and only the allocation names it": (
            crashed(status="pre-migrating", destination=None, claimed_on=["b"], down="b"),
            ROLLED_BACK + ": host_down",
        ),
        "another host is down": (crashed(local_disk=False, down="c"), ROLLED_BACK),
        "with pinned CPUs": (
            crashed(local_disk=False, extra=extra(numa_topology='{"cpu_policy": "dedicated"}')),
            REFUSED,
        ),
        "with PCI devices": (crashed(status="pre-migrating", extra=extra(has_pci_devices=True)), REFUSED),
    },
)
def test_resize_whose_guest_never_left(found, expected):
    assert outcome(found) == expected


def test_folder_is_never_named_back_over_a_disk():
    both = (UUID, f"{UUID}_resize")
    assert crashed(lists=folders(*both, has_disk=False)).reason.command.startswith("mv ")
    assert not crashed(lists=folders(*both)).reason.command


def test_claim_on_the_destination_goes_also_if_the_migrations_allocation_is_gone():
    assert [claim.after for claim in crashed(local_disk=False, held=None, on_other_nodes=["B"]).writes.claims] == [{}]


@pytest.mark.parametrize("destination", ["b", "a"])
def test_rollback_gives_back_the_old_size_and_ends_the_row_last(destination):
    own = consumer(**{destination.upper(): {"VCPU": 4}})
    writes = crashed(status="pre-migrating", destination=destination, own=own, spec=SPEC).writes
    assert {claim.uuid: claim.after for claim in writes.claims} == {UUID: {"A": SMALL}, "m0": {}}
    assert json.loads(writes.spec.after["spec"])["nova_object.data"] == {
        "flavor": flavor(),
        "is_bfv": True,
        "numa_topology": None,
    }
    assert [set(edit.new) for edit in writes.last["instance_extra"]] == [{"migration_context"}, {"flavor"}]
    assert writes.last["migrations"][0].new["status"] == "error"


@table(
    ("later", "acts", "expected"),
    {
        "nothing": ([], [], None),
        "a failed move": ([move("error")], [], None),
        "a live migration back": ([move("completed", "b", "a")], [], "close_migration"),
        "another resize, which waits": ([resize("finished")], [], "close_migration"),
        "an unshelve": ([], [act("unshelve", "Success")], "close_migration"),
        "an unshelve that failed": ([], [act("unshelve", "Error")], None),
    },
)
def test_row_is_ended_once_it_is_overtaken_by(later, acts, expected):
    own = server(resize("finished"), *later)
    assert outcome(of_overtaken(own, own.moves.all[0], Timeline([RESIZE, *acts]), extra())) == expected


@table(
    ("vm_state", "acts", "expected"),
    {
        "waits": ("resized", [RESIZE], True),
        "reset": ("active", [RESIZE], False),
        "put back by hand after half a confirm": ("resized", [RESIZE, act("confirmResize", None)], False),
        "an earlier resize was confirmed": ("resized", [act("confirmResize", "Success", hours=60), RESIZE], True),
    },
)
def test_resize_that_waits_for_its_owner_is_healthy(vm_state, acts, expected):
    own = server(resize("finished"), vm_state=vm_state)
    assert is_healthy(own, own.moves.all[0], Timeline(acts)) == expected


def test_waiting_resize_in_an_old_row_is_never_ended():
    own = server(resize("finished"), move("completed", "b", "a"), vm_state="resized")
    assert outcome(of_overtaken(own, own.moves.all[0], Timeline([RESIZE]), extra(resizing=True))) == REFUSED


@pytest.mark.parametrize(("status", "has_snapshot"), [("finished", True), ("pre-migrating", False)])
def test_ended_row_names_the_ceph_snapshot_that_it_leaves(status, has_snapshot):
    own = server(resize(status), move("completed", "b", "a"))
    found = of_overtaken(own, own.moves.all[0], Timeline([RESIZE]), extra())
    assert ("@nova-resize" in found.facts.evidence) == has_snapshot


@table(
    ("disk", "may_reboot"),
    {
        "connected": (used_disk(), True),
        "only reserved": (used_disk(reservation("att")), False),
        "its attachment is gone": (used_disk(named="gone"), False),
        "on Ceph": (used_disk(reservation("att"))._replace(device=device(driver="rbd")), True),
    },
)
def test_no_reboot_is_advised_once_the_resize_has_disconnected_a_volume(disk, may_reboot):
    assert ("hard-reboot" in crashed(local_disk=False, disks=[disk]).facts.evidence) == may_reboot
    after_reset = crashed(RESIZE, RESET, disks=[disk], lists=folders(UUID, a=guest(active=False)))
    assert ("reboot" in after_reset.reason.command) == may_reboot


def test_rollback_forgets_the_new_flavors_pci_devices():
    fields = {"flavor": flavor(3), "pci_requests": {"nova_object.data": {"requests": [{"count": 1}]}}}
    found = crashed(status="pre-migrating", spec={**SPEC, "spec": json.dumps({"nova_object.data": fields})})
    restored = json.loads(found.writes.spec.after["spec"])["nova_object.data"]
    assert restored["pci_requests"]["nova_object.data"]["requests"] == []


@table(
    ("reason", "acts", "expected"),
    {
        "ours": (OUR_LOCK, [], True),
        "after a lock that was ended": (OUR_LOCK, [act("lock"), act("unlock")], True),
        "an admin's, over ours": (OUR_LOCK, [act("lock")], False),
        "another reason": ("Ticket 1", [], False),
    },
)
def test_whose_lock_it_is(reason, acts, expected):
    assert is_our_lock({LOCK_KEY: reason}, Timeline(acts)) == expected
