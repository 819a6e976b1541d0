import json

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.actions import Timeline
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.servers.state import decide, is_ours

from tests.unit.facts import (
    UUID,
    act,
    attachment,
    bound,
    extra,
    flavor,
    guest,
    move,
    on,
    outcome,
    port,
    server,
    standing,
    table,
    used_disk,
)

RUNS, OFF, REFUSED = on(a=guest()), on(a=guest(active=False)), "report server_in_error"
RESCUE_DISK = guest(disks=[{"source": f"/i/{UUID}/disk.rescue"}])
FAILED_RESIZE = [move("error", kind="resize")]
NEW_SIZE = {"id": 1, "spec": json.dumps({"nova_object.data": {"flavor": flavor(3)}})}


def in_error(*acts, moves=(), lists=RUNS, spec=None, **changes):
    return decide(standing(server(*moves, vm_state="error"), *acts, lists=lists, **changes), spec)


def stale(*acts, lists=RUNS, **changes):
    return decide(standing(server(task="rebooting_hard"), *acts or [act("reboot")], lists=lists, **changes))


@table(
    ("subject", "acts", "is_subject", "expected"),
    {
        "a reboot": (server(task="rebooting"), [], False, True),
        "a start": (server(vm_state="stopped", task="powering-on"), [], False, True),
        **{task: (server(task=task), [], True, False) for task in ("image_uploading", "resize_migrating", "deleting")},
        "a reboot of a rescued server": (server(vm_state="rescued", task="rebooting_hard"), [], True, False),
        "ERROR": (server(vm_state="error"), [], False, False),
        "ERROR, as the subject": (server(vm_state="error"), [], True, True),
        "ERROR during an upload": (server(vm_state="error", task="image_uploading"), [], True, False),
        "a failed build": (server(vm_state="error", launched=None), [], True, False),
        "a failed delete": (server(vm_state="error"), [act("delete", "Error"), act("resetState")], True, False),
        "restored long ago": (server(vm_state="error"), [act("delete"), act("restore")], True, True),
    },
)
def test_which_servers_are_looked_at(subject, acts, is_subject, expected):
    assert is_ours(subject, Timeline(acts), is_subject=is_subject) == expected


@table(
    ("found", "expected"),
    {
        "a lost reboot": (stale(), "set_state"),
        "asked for a moment ago": (stale(act("reboot", hours=0.1)), "set_state: busy"),
        "begun half an hour ago": (stale(act("reboot", None, hours=0.5)), "set_state: busy"),
        "without lists, step stuck_servers reports it": (stale(lists=()), None),
        "ERROR": (in_error(), "set_state"),
        "no lists": (in_error(lists=()), REFUSED + ": needs_lists"),
        "no guest": (in_error(lists=on()), REFUSED),
        "a guest elsewhere": (in_error(lists=on(b=guest())), REFUSED),
        "two guests": (in_error(lists=on(a=guest(), b=guest(active=False))), REFUSED),
        "paused": (in_error(lists=on(a=guest(state="paused"))), REFUSED),
        "suspended": (in_error(lists=on(a=guest(active=False, saved=True))), REFUSED),
        "on a rescue disk": (in_error(lists=on(a=RESCUE_DISK)), REFUSED),
        "rescued": (in_error(act("rescue", "Success")), REFUSED),
        "its unrescue failed": (in_error(act("rescue", "Success"), act("unrescue", "Error")), REFUSED),
        "unrescued": (in_error(act("rescue", "Success"), act("unrescue", "Success")), "set_state"),
        "a failed rebuild": (in_error(act("rebuild", "Error")), REFUSED),
        "and a reboot since": (in_error(act("rebuild", "Error"), act("reboot", "Success")), "set_state"),
        "shelved, and not offloaded": (in_error(act("shelve", "Success"), lists=OFF), REFUSED),
        "a failed unshelve": (in_error(act("unshelve", "Error")), REFUSED),
        "unshelved": (in_error(act("shelve", "Success"), act("unshelve", "Success")), "set_state"),
        "an open migration": (in_error(moves=[move("finished", kind="resize")]), REFUSED),
        "off after a failed resize": (in_error(moves=[move("error", kind="resize")], lists=OFF), REFUSED),
        "running after a failed resize": (in_error(moves=[move("error", kind="resize")]), "set_state"),
        "off after a failed live migration": (in_error(moves=[move("error")], lists=OFF), "set_state"),
        "with its flavor in the spec": (in_error(moves=FAILED_RESIZE, spec=NEW_SIZE), "set_state"),
        "and PCI devices": (in_error(moves=FAILED_RESIZE, spec=NEW_SIZE, extra=extra(has_pci_devices=True)), REFUSED),
        "PCI devices and no resize": (in_error(spec=NEW_SIZE, extra=extra(has_pci_devices=True)), "set_state"),
        "its port's binding has failed": (
            in_error(ports=[bound()._replace(port=port(vif_type="binding_failed"))]),
            REFUSED,
        ),
        "its port is elsewhere": (in_error(ports=[bound("b")]), REFUSED),
        "its volume is elsewhere": (in_error(disks=[used_disk(attachment(host="b"))]), REFUSED),
        "its volume is there too": (in_error(disks=[used_disk(attachment(), attachment("x", "b"))]), REFUSED),
        "it has no allocation": (in_error(own=None), REFUSED),
        "its allocation is elsewhere too": (in_error(on_other_nodes=["B"]), REFUSED),
    },
)
def test_decision(found, expected):
    assert outcome(found) == expected


@pytest.mark.parametrize(("lists", "vm_state", "power_state"), [(RUNS, "active", 1), (OFF, "stopped", 4)])
def test_state_is_the_guests_own(lists, vm_state, power_state):
    (edit,) = stale(lists=lists).writes.first["instances"]
    assert edit.new.items() >= {"vm_state": vm_state, "task_state": None, "power_state": power_state}.items()


def test_failed_resize_leaves_neither_its_flavor_nor_its_context():
    writes = in_error(moves=FAILED_RESIZE, spec=NEW_SIZE, extra=extra(resizing=True)).writes
    context, flavors = writes.first["instance_extra"]
    assert context.new == {"migration_context": None}
    assert json.loads(flavors.new["flavor"])["new"] is None
    assert json.loads(writes.spec.after["spec"])["nova_object.data"]["flavor"] == flavor()


def test_records_of_a_resize_that_took_the_server_to_its_host_stay():
    arrived = [move("error", "b", "a", kind="resize")]
    assert list(in_error(moves=arrived, extra=extra(resizing=True)).writes.first) == ["instances"]


def test_no_reboot_is_advised_after_an_offload_that_may_have_deleted_the_disks():
    assert not in_error(act("shelve", None), lists=on()).reason.command
    assert outcome(in_error(act("shelve", "Error"))) == "set_state"


def test_no_reboot_is_advised_while_a_volume_disagrees():
    assert in_error(lists=on()).reason.command
    assert not in_error(lists=on(), disks=[used_disk(attachment(host="b"))]).reason.command


def test_no_reboot_is_advised_while_another_host_has_a_guest():
    assert not in_error(lists=on(b=guest())).reason.command


def test_rebuild_is_advised_only_if_the_last_one_has_touched_the_disk():
    assert "rebuild" in in_error(act("rebuild", "Error"), act("resetState")).reason.command
    assert not in_error(act("rebuild", rebuild_server="Error")).reason.command
