"""Which findings an accepted entry matches, and which entries are refused."""

from datetime import date

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.errors import CleanupError
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.accepted import (
    Accepted,
    expired_notes,
    parse,
    unused_notes,
)

from tests.unit.facts import OTHER, UUID, table

TODAY = date(2026, 1, 10)
FINDING = (f"release_volume:att:{UUID}", "leaked_attachment", [UUID, "Web", "host:compute1"])


def entries(*given):
    return parse([{"reason": "Ticket 1", **one} for one in given], "accepted")


@table(
    ("entry", "matches"),
    {
        "id": ({"id": FINDING[0]}, True),
        "id of the same finding with another action": ({"id": f"delete_volume:att:{UUID}"}, True),
        "id of another resource": ({"id": f"release_volume:other:{UUID}"}, False),
        "kind as a person types it": ({"kind": "Leaked attachment"}, True),
        "server in capitals, with its type": ({"subject": f"server: {UUID.upper()}"}, True),
        "server without dashes": ({"subject": UUID.replace("-", "")}, True),
        "name": ({"subject": "web"}, True),
        "full name of the host": ({"subject": "compute1.example.org"}, True),
        "another server": ({"subject": OTHER}, False),
        "right server, wrong kind": ({"subject": UUID, "kind": "leaked_port"}, False),
        "on its last day": ({"subject": UUID, "until": "2026-01-10"}, True),
        "after its last day": ({"subject": UUID, "until": "2026-01-09"}, False),
    },
)
def test_match(entry, matches):
    accepted = Accepted(entries(entry), TODAY)
    assert bool(accepted.match(*FINDING)) == bool(accepted.used) == matches


@table(
    "entry",
    {
        "no selector": {},
        "empty selector": {"kind": "leaked_port", "subject": None},
        "no reason": {"subject": UUID, "reason": " "},
        "unknown key": {"subject": UUID, "untill": "2026-01-01"},
        "list": {"subject": [UUID, OTHER]},
        "two ids": {"subject": f"{UUID}, {OTHER}"},
        "number": {"subject": 123},
        "cut id": {"subject": UUID[:-3]},
        "pattern": {"subject": "web*"},
        "server as the id": {"id": UUID},
        "step as the kind": {"kind": "volumes"},
    },
)
def test_entry_that_would_protect_nothing_is_refused(entry):
    with pytest.raises(CleanupError, match=r"^accepted, entry 2: "):
        entries({"subject": UUID}, entry)


def test_each_entry_that_did_nothing_gets_one_note():
    used, _unused, _ended = listed = entries(
        {"subject": UUID}, {"subject": "db"}, {"subject": "x", "until": "2020-01-01"}
    )
    (unused,) = unused_notes(listed, {used.label}, TODAY, "accepted", every_step=True)
    (ended,) = expired_notes(listed, TODAY, "accepted")
    assert "subject db" in unused
    assert "subject x" in ended
