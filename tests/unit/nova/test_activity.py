from datetime import datetime, timedelta

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.activity import (
    Activity,
    ServerAction,
    end_of,
    mid_resize,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.instance import BUILDING, Instance

from tests.unit.facts import CELL, CELL0, OTHER_CELL, UUID, ago, live, table


def at(seconds):
    return None if seconds is None else datetime(2024, 1, 1) + timedelta(seconds=seconds)


@table(
    ("instance", "moves", "busy"),
    {
        "idle": (live(), [], None),
        "has no row yet": (Instance(UUID, BUILDING), [], "building"),
        "building": (live(vm_state="building", task_state="spawning", updated_at=ago(1)), [], "building"),
        "has a task": (live(task_state="image_uploading", updated_at=ago(23)), [], "image_uploading"),
        "has a task and no date": (live(task_state="rebooting", updated_at=None), [], "rebooting"),
        "stuck": (live(task_state="rebooting", updated_at=ago(25)), [], None),
        "resized": (live(vm_state="resized", updated_at=ago(1)), [], "resizing"),
        "on the move": (live(), [ago(0)], "migrating"),
        "its move was abandoned": (live(), [ago(2), None], None),
    },
)
def test_busy_with(instance, moves, busy):
    assert Activity.of(instance, moves).busy_with == busy


@pytest.mark.parametrize(("hours", "ended", "busy"), [(0, None, True), (0, ago(0), False), (2, None, False)])
def test_action_with_no_task_counts_for_an_hour(hours, ended, busy):
    assert bool(Activity.of(live(), [], [ServerAction("attach_interface", ago(hours), None, ended)]).busy_with) == busy


def test_server_has_two_of_everything_during_a_resize_but_never_in_cell0():
    assert mid_resize(live(hidden=True))
    assert mid_resize(live()._replace(live_cells=(CELL, OTHER_CELL)))
    assert not mid_resize(live()._replace(live_cells=(CELL0, CELL)))


@pytest.mark.parametrize(
    ("events", "ended"),
    [
        ([], None),
        ([("schedule", 0, 1), ("build", 1, 5)], 5),
        ([("schedule", 0, 3), ("build", 1, None)], None),
        ([("build", 1, 9), ("build", 6, None)], 9),  # rescheduled, and Nova wrote the second end into the first event
        ([("build", 1, None), ("build", 6, 9)], 9),
        ([("build", 1, 5), ("build", 6, None)], None),  # rescheduled, and still building
    ],
)
def test_end_of_an_action(events, ended):
    assert end_of([(name, at(start), at(end)) for name, start, end in events]) == at(ended)
