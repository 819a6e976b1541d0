"""The engine with several workers."""

import json
import threading
import time

from ansible_collections.stacktidy.cleanup.plugins.module_utils._cloud.pace import PACE
from ansible_collections.stacktidy.cleanup.plugins.module_utils._cloud.service import ServiceDownError
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.verdict import Repair

from tests.unit.engine.test_runner import LONG_AGO, MEND, Junk, Shed, fates, sweep


class Street(Junk):
    """The sheds whose names start with the same letter share a wall."""

    workers = 4

    def __init__(self, *sheds):
        super().__init__(*sheds)
        self.busy, self.together, self.lock = set(), [], threading.Lock()
        self.during = lambda _id: time.sleep(0.002)

    def judge(self, candidate, shed):
        if not (found := super().judge(candidate, shed)):
            return None
        facts = found.facts._replace(changes=[shed.id[0]], since=LONG_AGO)
        return Repair(facts, MEND, found.fix, found.witness, None, True) if shed.alive else found._replace(facts=facts)

    def write(self, id_):
        with self.lock:
            self.busy.add(id_)
            self.together.append(set(self.busy))
        try:
            self.during(id_)
            super().write(id_)
        finally:
            self.busy.discard(id_)


def test_workers_run_at_once():
    street, all_four = Street("a1", "b1", "c1", "d1"), threading.Barrier(4, timeout=30)
    street.during = lambda _id: all_four.wait()
    assert set(fates(sweep(street)).values()) == {"done"}


def test_shared_things_keep_their_order_live_ones_are_alone_and_the_journal_has_each_once(tmp_path):
    dead, live = [f"{wall}{n}" for n in range(8) for wall in "abcdef"], ["x1", "y1", "z1"]
    street = Street(*dead, *(Shed(id_, alive=True, dead_since=None) for id_ in live))
    assert sweep(street, journal=tmp_path / "journal").values["counts"]["done"] == 51
    for wall in "abcdef":
        assert [id_ for id_ in street.writes if id_[0] == wall] == [id_ for id_ in dead if id_[0] == wall]
    assert all(len({id_[0] for id_ in ids}) == len(ids) <= 4 for ids in street.together)
    assert all(len(ids) == 1 for ids in street.together if ids & set(live))
    entries = map(json.loads, (tmp_path / "journal").read_text().splitlines())
    assert sorted(entry["subject"]["id"] for entry in entries) == sorted([*dead, *live])


def test_one_over_the_cap_stops_all():
    street = Street(*"abcdefghi")
    assert sweep(street, max_changes=8).problems
    assert street.writes == []


def test_service_that_is_down_stops_the_workers_and_the_result_says_what_was_done():
    street = Street(*(f"{wall}{n}" for n in range(20) for wall in "abcd"))
    street.faults["a2"] = ServiceDownError("Down.")
    result = sweep(street)
    assert result.problems == ["Down."]
    assert sorted(id_ for id_, fate in fates(result).items() if fate == "done") == sorted(street.writes)
    assert "a3" not in street.writes


def test_fix_that_must_wait_for_a_busy_service_waits_before_it_is_judged_again(monkeypatch):
    street = Street(*"abcdefgh")
    monkeypatch.setattr(PACE, "allowed", 1)
    street.during = lambda _id: time.sleep(0.005)
    assert set(fates(sweep(street)).values()) == {"done"}
    assert {len(ids) for ids in street.together} == {1}
