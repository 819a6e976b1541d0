from datetime import datetime, timedelta

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.times import iso
from ansible_collections.stacktidy.cleanup.plugins.module_utils._cloud.attachments import Attachment
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.activity import ServerAction
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.volumes.leaks import (
    DeleteFacts,
    LeakedVolume,
    decide,
    is_gone,
    other_user,
    went_with_server,
)

from tests.unit.facts import HELD, OTHER, ago, attachment, deleted, live, outcome, reservation, table, unknown, volume


def at(seconds):
    return None if seconds is None else datetime(2024, 1, 1) + timedelta(seconds=seconds)


def action(name, requested, began, ended):
    return ServerAction(name, at(requested), at(began), at(ended))


PLAIN = LeakedVolume(deleted(), volume(), attachment())
MEANT = DeleteFacts(None, True, ago(100), 1, False)
THEIRS = attachment("theirs", of=OTHER)
RELEASED, DESTROYED, REPORTED = "release_volume", "delete_volume", "report leaked_attachment"


@table(
    ("changes", "expected"),
    {
        "plain": ({}, RELEASED),
        "of another Nova": ({"foreign": "Whose is it?"}, REPORTED),
        "in error": ({"volume": volume(status="error")}, REPORTED),
        "a detach has failed": ({"volume": volume(status="error_detaching")}, RELEASED),
        "being backed up": ({"volume": volume(status="backing-up")}, f"{RELEASED}: busy"),
        "being migrated": ({"volume": volume(migration_status="migrating")}, f"{RELEASED}: busy"),
        "guest may run": ({"guest": HELD.reason}, f"{RELEASED}: guest_may_run"),
        "backend is down": ({"dead_backend": "old@lvm"}, f"{RELEASED}: backend_down"),
        "a reservation needs no backend": ({"own": reservation(), "dead_backend": "old@lvm"}, RELEASED),
        "a delete needs it": (
            {"own": reservation(), "dead_backend": "x", "deleting": MEANT},
            f"{DESTROYED}: backend_down",
        ),
        "a live server shares it": ({"others": [THEIRS], "maybe_alive": [THEIRS]}, REPORTED),
        "a dead server shares it": ({"others": [THEIRS]}, RELEASED),
        "a live server has lost its attachment": ({"recorded": {OTHER: "b"}}, REPORTED),
        "a shelved server names it": ({"recorded": {OTHER: ""}}, RELEASED),
    },
)
def test_release(changes, expected):
    assert outcome(decide(PLAIN._replace(**changes))) == expected


@table(
    ("deleting", "changes", "expected"),
    {
        "meant to go": ({}, {}, DESTROYED),
        "held": ({"protected": "it is held"}, {}, RELEASED),
        "not meant to go": ({"meant_to_go": False}, {}, RELEASED),
        "was shared before this run": ({"attachments_at_first": 2}, {}, RELEASED),
        "has another attachment": ({}, {"others": [THEIRS]}, RELEASED),
        "a shelved server names it": ({}, {"recorded": {OTHER: ""}}, RELEASED),
        "has snapshots": ({"has_snapshots": True}, {}, RELEASED),
        "is in a group": ({}, {"volume": volume(group_id="g")}, RELEASED),
        "its state was reset": ({}, {"volume": volume(status="available")}, RELEASED),
        "changed after the delete": ({}, {"volume": volume(updated_at=iso(ago(99)))}, RELEASED),
        "no date of the delete": ({"went": None}, {}, RELEASED),
        "given to another project": ({}, {"volume": volume("other")}, RELEASED),
    },
)
def test_delete(deleting, changes, expected):
    assert outcome(decide(PLAIN._replace(deleting=MEANT._replace(**deleting), **changes))) == expected


@table(
    ("instance", "on_its_host", "holds", "gone"),
    {
        "deleted": (deleted(), None, True, True),
        "not a suspect": (None, None, False, False),
        "alive": (live(), None, False, False),
        "unknown": (unknown(), None, False, False),
        "doubted": (deleted()._replace(doubt="?"), None, False, False),
        "seen": (deleted()._replace(sighting="!"), None, False, False),
        "held": (deleted()._replace(hold=HELD), None, True, False),
        "hold is waived": (deleted()._replace(hold=HELD), None, False, True),
        "held by its attachment's host": (deleted(), HELD.reason, True, False),
    },
)
def test_other_user_is_gone_only_with_proof(instance, on_its_host, holds, gone):
    assert is_gone(instance, on_its_host, hold_down_hosts=holds) == gone


@pytest.mark.parametrize(
    ("removed", "actions", "expected"),
    [
        (1000, [action("delete", 900, 900, 1000)], True),
        (901, [action("delete", 900, 900, 1000)], True),
        (899, [action("delete", 900, 900, 1000)], False),
        (901, [action("detach_volume", 899, 899, 902), action("delete", 900, 900, 1000)], False),
        (901, [action("detach_volume", 899, 899, None), action("delete", 900, 900, 1000)], False),
        (901, [action("detach_volume", 800, 800, 802), action("delete", 900, 900, 1000)], True),
        (990, [], True),
        (900, [], False),
    ],
)
def test_record_went_with_its_server(removed, actions, expected):
    assert went_with_server(at(removed), at(1000), actions) is expected


@pytest.mark.parametrize(
    ("own", "others", "recorded", "multiattach", "shared"),
    [
        ((True, "a"), [], {}, False, False),
        ((True, "a"), [(True, "b")], {"live": "b"}, True, False),
        ((True, "a"), [(True, "b")], {"live": "b"}, False, True),  # the driver may remove the only export
        ((True, "a"), [(True, "A.example.org")], {}, True, True),
        ((True, None), [(True, "b")], {"live": "b"}, True, True),
        ((True, "a"), [(True, None)], {}, True, True),
        ((True, "a"), [(True, "b")], {"live": "a"}, True, True),  # the live server has moved, and Cinder was not told
        ((True, "a"), [(False, None)], {}, False, False),
        ((False, None), [(True, "a")], {"live": "a"}, False, False),  # the backend is not called
        ((False, None), [], {"live": "a"}, False, True),  # the volume would become available
    ],
)
def test_attachment_that_a_live_server_may_depend_on(own, others, recorded, multiattach, shared):
    def attachment(server, connected, host):
        return Attachment(server, "volume", server, "attached" if connected else "reserved", host)

    theirs = [attachment("live", *other) for other in others]
    assert bool(other_user(attachment("dead", *own), theirs, recorded, multiattach=multiattach)) == shared
