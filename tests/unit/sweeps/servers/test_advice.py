import re

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.reasons import needs_person
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.actions import Timeline
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.servers.advice import (
    cure,
    danger_of_reboot,
    ends_in_a_reboot,
)

from tests.unit.facts import UUID, act, device, move, offloaded, server, table

RESET = f"openstack server set --state error {UUID}"
REVERTING = server(move("reverting", kind="resize"), task="resize_reverting")


def advised(own, state="up", harm=None, danger=None, acts=()):
    """Return what the advice tells the operator to do. Only its words say so, unless it ends in a command."""
    reason = cure(own, state, harm, danger, Timeline(acts))
    deeds = {"restart": "(?<!not )[Rr]estart nova-compute", "SQL": "UPDATE instances", "no reboot": "[Dd]o not reboot"}
    return {name for name, words in deeds.items() if re.search(words, reason.text)} | (
        {"reset"} if reason.command == RESET else set()
    )


@table(
    ("found", "expected"),
    {
        "a restart ends it": (advised(server(task="powering-off")), {"restart"}),
        "a restart skips a server in ERROR": (advised(server(task="powering-off", vm_state="error")), {"reset"}),
        "a restart does not end it": (advised(server(task="suspending")), {"reset"}),
        "deleting": (advised(server(task="deleting")), {"restart"}),
        "deleting, and that would do harm": (advised(server(task="deleting"), harm=needs_person("No.")), set()),
        "soft-deleted": (advised(server(task="restoring", vm_state="soft-delete")), {"SQL"}),
        "migrating": (advised(server(task="migrating")), {"no reboot", "restart"}),
        "a reboot would lose a disk": (advised(server(task="rebooting"), danger="of this"), {"no reboot", "reset"}),
        "shelved, which a reset would hide": (advised(offloaded(task="unshelving"), None), set()),
        "half a revert": (advised(REVERTING, acts=[act("resize"), act("revertResize", None)]), {"SQL"}),
        "after half a confirm": (advised(REVERTING, acts=[act("resize"), act("confirmResize", None)]), set()),
        "host is down": (advised(server(task="deleting"), "down"), set()),
        "no host": (advised(server(vm_state="building", host=None), None), set()),
    },
)
def test_cure(found, expected):
    assert found == expected


@pytest.mark.parametrize(
    ("task", "reboots"),
    [("rebooting", True), ("suspending", True), ("pausing", False), ("soft-deleting", False), (None, False)],
)
def test_which_cures_end_in_a_reboot(task, reboots):
    assert ends_in_a_reboot(server(task=task)) == reboots


@table(
    ("own", "devices", "listed", "dangerous"),
    {
        "healthy": (server(), [device()], ["att"], False),
        "lost attachment": (server(), [device()], [], True),
        "abandoned migration": (server(move("preparing")), [], [], True),
        "disk from before Queens": (server(), [device(None)], ["att"], True),
        "Cinder is down": (server(), [device()], None, True),
        "Cinder is down, and it has no volume": (server(), [], None, False),
    },
)
def test_danger_of_a_reboot(own, devices, listed, dangerous):
    assert bool(danger_of_reboot(own, devices, listed)) == dangerous
