from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.migrations import End
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.whereabouts import Elsewhere
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.migrations.rollback import RollbackDisk
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.servers.host import NamedNode, Placing, decide

from tests.unit.facts import (
    OTHER,
    SMALL,
    act,
    attachment,
    bound,
    consumer,
    device,
    extra,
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

CORRECTED, REFUSED = "correct_host", "report wrong_host"
NODES = [NamedNode(1, "A", "a", "a"), NamedNode(2, "B", "b", "b")]
ON_B, BOTH = on(b=guest()), [attachment("old"), attachment(host="b")]
STILL_MIGRATING = server(move("error"), task="migrating")
DEAD_BACKEND = RollbackDisk(*used_disk(*BOTH)[:2], {}, "ceph@rbd")


def with_bandwidth(left):
    return left._replace(port=port(host_id=left.port["binding:host_id"], profile={"allocation": {"group": "card"}}))


def decided(subject=None, *acts, lists=ON_B, nodes=NODES, compute_id=None, evacuated_from=(), held=None, **changes):
    """By default the source crashed after the guest had left, so the disk and the allocation are on b."""
    subject = subject or server(move("error"))
    plain = {"ports": [bound("a", "b")], "disks": [used_disk(*BOTH)], "own": consumer(B=SMALL), "provider": "B"}
    known = standing(subject, *acts, lists=lists, **{**plain, **changes})
    doubt = Elsewhere("", End("b", None), subject.moves.all[-1]) if subject.moves.all else None
    return decide(Placing(known, nodes, compute_id, True, doubt, held, evacuated_from))


def at_home(subject=None, **changes):
    return decided(
        subject or server(), **{"lists": on(a=guest()), "ports": [bound()], "disks": [used_disk()], **changes}
    )


@table(
    ("found", "expected"),
    {
        "the source crashed": (decided(), CORRECTED),
        "and is still down": (decided(server(move("running"), task="migrating"), down="a"), CORRECTED),
        "its last part may be running": (
            decided(server(move("running", hours=0.5), task="migrating"), lists=ON_B),
            None,
        ),
        "without lists, step migrations reports it": (decided(lists=()), None),
        "two guests": (decided(lists=on(a=guest(), b=guest())), None),
        "a domain that is off stays on the source": (decided(lists=on(a=guest(active=False), b=guest())), None),
        "the guest is paused": (decided(lists=on(b=guest(state="paused"))), None),
        "Nova has stopped it": (decided(server(move("error"), vm_state="stopped")), REFUSED),
        "in ERROR": (decided(server(move("error"), vm_state="error")), REFUSED),
        "with another task": (decided(server(move("error"), task="rebooting")), None),
        "with NUMA": (decided(extra=extra(numa_topology="{}")), REFUSED),
        "with a PCI device": (decided(extra=extra(has_pci_devices=True)), REFUSED),
        "an open resize": (decided(server(move("post-migrating", kind="resize"))), None),
        "an open evacuation": (decided(server(move("pre-migrating", kind="evacuation"))), None),
        "that host would destroy it": (decided(evacuated_from=["b"]), REFUSED),
        "the mapping names the source's attachment": (decided(disks=[used_disk(*BOTH, named="old")]), REFUSED),
        "a neighbour shares the volume on the source": (
            decided(disks=[used_disk(*BOTH, others=[attachment("n", of=OTHER)])]),
            REFUSED,
        ),
        "the volume is busy": (decided(disks=[used_disk(*BOTH, status="backing-up")]), CORRECTED + ": volume_state"),
        "its backend is down": (decided(disks=[DEAD_BACKEND]), CORRECTED + ": backend_down"),
        "a task that no migration explains": (decided(server(task="migrating")), None),
        "the task of a newer migration": (decided(server(move("error"), move("queued"), task="migrating")), None),
        "the task of its own request": (decided(STILL_MIGRATING, act("live-migration")), CORRECTED),
        "the task of a request that has no row yet": (
            decided(STILL_MIGRATING, act("live-migration"), act("live-migration", hours=2)),
            None,
        ),
        "a port with guaranteed bandwidth": (at_home(ports=[with_bandwidth(bound("b"))]), REFUSED),
        "which has a binding on the right host": (decided(ports=[with_bandwidth(bound("a", "b"))]), CORRECTED),
        "the right host is down": (decided(down="b"), REFUSED + ": host_down"),
        "the right host is in another cell": (decided(nodes=NODES[:1]), REFUSED + ": host_down"),
        "an earlier run stopped after the row": (decided(server(move("error"), host="b")), CORRECTED),
        "and after the port": (decided(server(move("error"), host="b"), ports=[bound("b")]), CORRECTED),
        "and before the status": (decided(server(move("running"), host="b"), ports=[bound("b")], disks=[]), CORRECTED),
        "Nova has left nothing": (decided(server(move("error"), host="b"), ports=[bound("b")], disks=[]), None),
        "healthy": (at_home(compute_id=1), None),
        "no compute_id yet": (at_home(), None),
        "another node's compute_id": (at_home(compute_id=2), CORRECTED),
        "and no lists": (at_home(compute_id=2, lists=()), REFUSED + ": needs_lists"),
        "its node was renamed": (at_home(nodes=[NamedNode(1, "A", "a", "a.example.org")]), CORRECTED),
        "another host took its port": (at_home(ports=[bound("b")]), CORRECTED),
        "its port is on a host that is not Nova's": (at_home(ports=[bound("switch")]), None),
        "its host has no service": (at_home(server(host="gone"), lists=()), REFUSED + ": needs_lists"),
        "and no host has a guest": (at_home(server(host="gone"), lists=on()), REFUSED),
    },
)
def test_decision(found, expected):
    assert outcome(found) == expected


def test_last_part_of_a_live_migration_gets_an_hour():
    subject = server(move("running", hours=0.9), task="migrating")
    known = standing(server(task="migrating"), lists=ON_B, disks=[])._replace(server=subject)
    assert outcome(decide(Placing(known, NODES))) == CORRECTED + ": busy"


def test_everything_goes_to_the_guests_host():
    writes = decided(held=consumer("m0", A=SMALL)).writes
    (row,) = writes.first["instances"]
    assert row.new.items() >= {"host": "b", "node": "b", "compute_id": 2, "task_state": None}.items()
    assert (len(writes.rebind), [left.spare for left in writes.tidy]) == (1, [["a"]])
    assert [one.id for one in writes.release] == ["old"]
    assert {claim.uuid: claim.after for claim in writes.claims} == {"m0": {}}
    assert writes.last["migrations"][0].new["status"] == "completed"


@table(
    ("own", "after"),
    {
        "on the wrong node": ({"A": SMALL}, [{"B": SMALL}]),
        "on both": ({"A": SMALL, "B": SMALL}, [{"B": SMALL}]),
        "on several providers": ({"A": SMALL, "gpu": {"VGPU": 1}}, []),
    },
)
def test_allocation(own, after):
    found = decided(server(), own=consumer(**own), on_other_nodes=["A", "gpu"])
    assert [claim.after for claim in found.writes.claims] == after


def test_disks_and_allocation_of_a_guest_that_never_left_stay_for_the_rollback():
    found = at_home(server(move("error")), ports=[bound("b", "a")], disks=[used_disk(*BOTH)])
    assert (len(found.writes.rebind), found.writes.release, found.writes.claims, found.writes.last) == (1, [], [], {})


def test_context_of_a_failed_evacuation_goes_once_the_server_is_on_its_destination():
    failed = server(move("error", kind="evacuation"))
    (edit,) = decided(failed, extra=extra(resizing=True)).writes.first["instance_extra"]
    assert edit.new == {"migration_context": None}


def test_operator_hears_of_the_devices_that_stay_on_the_old_host():
    assert "Flush them" in decided().facts.evidence
    assert "Flush them" not in decided(disks=[used_disk(*BOTH)._replace(device=device(driver="rbd"))]).facts.evidence
