"""Accepted findings are left alone."""

import pytest

from tests.database.nova import ago

PROJECT = "0123456789abcdef0123456789abcdef"


def test_accepted_findings_are_left_alone_until_their_last_day_has_passed(nova):
    by_id, by_name, ended, other = (nova.instance(mapped_to=None, display_name=f"web-{n}") for n in range(4))
    accepted = [
        {"id": f"report:mapping:{by_id.upper()}", "reason": "Ticket 1"},
        {"subject": " WEB-1", "kind": "broken mapping", "reason": "Ticket 2", "until": ago(0).date()},
        {"subject": ended, "reason": "Ticket 3", "until": ago(1).date()},
        {"subject": other, "kind": "leaked_port", "reason": "Another kind"},
    ]
    result = nova.converge("instance_mapping_repair", accepted=accepted)
    codes = {finding["instance_uuid"]: finding["reason_code"] for finding in result["findings"]}
    assert codes == {by_id: "accepted", by_name: "accepted", ended: None, other: None}
    assert result["held_instances"] == sorted([by_id, by_name])
    assert [f"subject {ended} ended on" in note for note in result["notes"]] == [True]


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ({"kind": "broken_mapping"}, "give a reason"),
        ({"reason": "r"}, "give an id, a kind or a subject"),
        ({"reason": "r", "kind": "broken_mapping", "subject": None}, "leave none of them empty"),
        ({"reason": "r", "kind": "k", "untill": "2030-01-01"}, "there is no key untill"),
        ({"reason": "r", "kind": "leaked_port", "until": "next week"}, "until: cannot read"),
        ({"reason": "r", "id": "6f2c1f0e-3a59-4d0b-9d6e-0b6f3c7a1e42"}, "as subject"),
        ({"reason": "r", "subject": ["a", "b"]}, "write several entries"),
        ({"reason": "r", "subject": f"{PROJECT}, {PROJECT}"}, "write one entry for each"),
        ({"reason": "r", "subject": "6f2c1f0e-3a59-4d0b"}, "is not one whole id"),
        ({"reason": "r", "subject": "web-*"}, "is not one whole id"),
        ({"reason": "r", "subject": 83}, "Put it in quotes"),
        ({"reason": "r", "kind": "volumes"}, "name of a step, and not a kind of finding, so it would match nothing"),
        ({"reason": "r", "kind": "leaked_ports"}, "Give leaked_port"),
    ],
)
def test_bad_accepted_entry_is_named(nova, entry, why):
    message = nova.fail("instance_mapping_repair", accepted=[entry])["msg"]
    assert message.startswith("accepted, entry 1")
    assert why in message
