import random
from datetime import datetime, timedelta

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.times import iso
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.activity import ServerAction
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.ports.origin import (
    Origin,
    PortHistory,
    origin,
    origin_without_create,
)

from tests.unit.facts import UUID, live, port, table

SKEW = timedelta(seconds=2)


def at(seconds):
    return None if seconds is None else datetime(2024, 1, 1) + timedelta(seconds=seconds)


def action(name, requested, began, ended):
    return ServerAction(name, at(requested), at(began), at(ended))


@pytest.mark.parametrize(
    ("created", "named", "plugged", "expected"),
    [
        (97, False, 110, Origin.USER),
        (98, False, 110, Origin.DOUBT),
        (103, False, 110, Origin.DOUBT),
        (105, False, 110, Origin.NOVA),
        (105, True, 110, Origin.LIKELY_NOVA),
        (122, False, None, Origin.DOUBT),
        (123, False, 501, Origin.USER),
        (123, False, None, Origin.DOUBT),  # Nova may have attached it with no action
        (300, False, 301, Origin.DOUBT),  # the same, and plugged in when no recorded action ran
        (97, False, 301, Origin.USER),
        (105, False, 501, Origin.USER),  # made during the build, and plugged in later
        (500, False, 501, Origin.LIKELY_NOVA),
        (500, True, 501, Origin.DOUBT),
        (None, False, 110, Origin.DOUBT),
    ],
)
def test_origin_of_a_port(created, named, plugged, expected):
    actions = [action("create", 100, 104, 120), action("attach_interface", 500, 500, 503)]
    assert origin(at(created), named, at(plugged), actions, SKEW) is expected


def test_actions_in_quick_succession_cast_no_doubt_on_novas_ports():
    actions = [action("create", 0, 0, 2), action("attach_interface", 2, 2, 3), action("attach_interface", 4, 4, 5)]
    for second in range(6):
        assert origin(at(second), False, at(second), actions, SKEW) is Origin.LIKELY_NOVA
    assert origin(at(3), False, at(4), actions, SKEW) is Origin.DOUBT


def test_within_the_skew_no_users_port_is_novas_and_no_nova_port_is_the_users():
    rng = random.Random(1)
    for _ in range(5000):
        requested = rng.uniform(0, 10)
        began = requested + rng.uniform(0, 3)
        ended = began + rng.uniform(0, 10)
        actions = [action("create", int(requested), int(began), int(ended))]
        drift, users, novas = rng.uniform(-2, 2), requested - rng.uniform(0, 5), rng.uniform(began, ended)
        assert origin(at((users + drift) // 1), False, None, actions, SKEW) is not Origin.NOVA
        assert origin(at((novas + drift) // 1), False, None, actions, SKEW) is not Origin.USER


@pytest.mark.parametrize(
    ("created", "named", "launched", "expected"),
    [
        (97, False, 120, Origin.USER),
        (99, False, 120, Origin.DOUBT),
        (110, False, 120, Origin.LIKELY_NOVA),
        (110, True, 120, Origin.DOUBT),
        (121, False, 120, Origin.DOUBT),
        (110, False, 9000, Origin.DOUBT),  # a rebuild has set a new launch time
        (110, False, None, Origin.DOUBT),
    ],
)
def test_origin_of_a_port_whose_servers_actions_were_trimmed(created, named, launched, expected):
    assert origin_without_create(at(created), named, at(100), at(launched), SKEW) is expected


def test_old_attach_whose_events_were_trimmed_proves_nothing():
    assert origin(at(900), False, at(901), [action("attach_interface", 500, None, None)], SKEW) is Origin.DOUBT


@table(
    ("actions", "created", "expected"),
    {
        "made by the build": ([action("create", 100, 104, 120)], 110, Origin.NOVA),
        "create was trimmed": ([], 110, Origin.LIKELY_NOVA),
        "create was trimmed, older than the server": ([], 50, Origin.USER),
        "only its attach is left": ([action("attach_interface", 100, 104, 120)], 110, Origin.NOVA),
    },
)
def test_history_falls_back_on_what_is_left(actions, created, expected):
    history = PortHistory({UUID: actions}, {UUID: [(4, "port", at(111))]}, {UUID: at(120)}, SKEW)
    assert history.origin(live(created_at=at(100)), port(created_at=iso(at(created)))) is expected
    assert history.plug_order(live()) == {"port": 4}
