"""Tests the pure rules by which sweeps tell a leftover from a similar resource that a live server uses."""

import itertools
import random
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._cloud.attachments import Attachment
from ansible_collections.stacktidy.cleanup.plugins.module_utils._db.rows import RowChange
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.sight import hidden
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.activity import ServerAction, end_of
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.block_devices import disagreement
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.ports.cache_entry import (
    host_settings,
    with_entry,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.ports.origin import (
    Origin,
    origin,
    origin_without_create,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.volumes.leaks import (
    other_user,
    went_with_server,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._undo.restore import rewind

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
    ("recorded", "attached", "kind"),
    [
        (["a"], {"a"}, None),
        ([None], {"a"}, None),
        ([], set(), None),
        (["a"], set(), "missing_attachment"),
        (["a"], {"b"}, "missing_attachment"),
        ([], {"a"}, "missing_block_device"),
        (["a"], {"a", "b"}, "missing_block_device"),
        (["a", None], {"a"}, "missing_attachment"),
    ],
)
def test_disagreement_with_cinder(recorded, attached, kind):
    assert (disagreement(recorded, attached) or [None])[0] == kind


def test_lost_entry_goes_back_to_its_place():
    entries = with_entry([{"id": "a"}, {"id": "c"}, {"id": "unordered"}], {"id": "b"}, {"a": 1, "b": 2, "c": 3})
    assert [entry["id"] for entry in entries] == ["a", "b", "c", "unordered"]


def test_rewind_reaches_the_start_from_any_point_and_spares_newer_data():
    states = [{"value": number} for number in range(4)] + [None]
    changes = [RowChange("api", "t", before, after) for before, after in itertools.pairwise(states)]
    assert [rewind(state, changes) for state in states] == [states[0]] * 5
    assert rewind({"value": 9}, changes) == {"value": 9}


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


@pytest.mark.parametrize(
    ("service_version", "metas", "known"),
    [
        (67, [], True),
        (66, [], False),
        (66, [{"dhcp_server": "10.0.0.1"}], False),
        (66, [{"enable_dhcp": True}], True),
        (66, [{"enable_dhcp": True, "dhcp_server": "10.0.0.1"}], False),  # we write both if we are not sure
        (66, [{"enable_dhcp": True}, {"dhcp_server": "10.0.0.1"}], False),  # our 1.0.0 wrote the first entry
    ],
)
def test_host_is_taken_to_know_enable_dhcp_only_with_evidence(service_version, metas, known):
    neighbours = [{"network": {"subnets": [{"meta": meta}]}} for meta in metas]
    config = SimpleNamespace(get=lambda _section, _name: None)
    assert host_settings(config, neighbours, service_version).knows_enable_dhcp == known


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


@pytest.mark.parametrize(
    ("sample", "shown", "missing"),
    [
        ({}, "", None),
        ({"one": "ab"}, "", "a"),
        ({"one": "ab"}, "b", None),
        ({"one": "a", "two": "b"}, "b", None),
        ({"one": "a", "two": "b", "three": "c"}, "a", "b"),
    ],
)
def test_service_must_show_something_of_at_least_half_of_the_projects(sample, shown, missing):
    assert hidden(sample, (), shown.__contains__) == hidden(sample, set(shown), lambda _id: None) == missing
