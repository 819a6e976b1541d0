"""Tests the engine with a made-up sweep. Its targets are not servers, but sheds that contain junk."""

import json
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.budget import Budget
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.errors import NotCheckedError
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.reasons import Code, Reason, needs_person
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.times import Cutoff, now
from ansible_collections.stacktidy.cleanup.plugins.module_utils._cloud.service import (
    CloudError,
    RefusedError,
    ServiceDownError,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._db.errors import DatabaseError, RowError
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.fix import (
    Change,
    Fix,
    ForbiddenError,
    Stage,
    remote_fix,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.journal import Journal
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.limits import Limits
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.output import despite_errors, to_result
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.runner import Mode, Runner
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.sweep import Step, Sweep
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.tally import Tally
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.target import Candidate
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.verdict import (
    Action,
    Facts,
    Removal,
    Repair,
    Report,
    report,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.guest_holds import Hold

LONG_AGO = now() - timedelta(days=9)
CLEAR, BURN, MEND = (
    Action(name, destroys=name == "burn", undo_note=None, loses=None) for name in ("clear", "burn", "mend")
)
LIMITS = Limits(Cutoff.from_age("1h", "age"), False, True, None, None, None, None, None)


@dataclass(frozen=True)
class Shed:
    id: str
    alive: bool = False
    dead_since: object = LONG_AGO
    project_id: str = "ours"
    unknown: str | None = None
    doubt: str | None = None
    sighting: str | None = None
    hold: Hold | None = None
    type, name, state, cell = "shed", "The shed", "empty", None


class Junk(Sweep):
    step = Step("junk", "junk", "Clear out junk", (CLEAR, BURN, MEND), ("junk",), cloud=False)
    needs_history = True

    def __init__(self, *sheds, **verdict):
        super().__init__([])
        self.sheds = {shed.id: shed for shed in (Shed(one) if isinstance(one, str) else one for one in sheds)}
        self.junk, self.verdict, self.faults, self.writes = set(self.sheds), verdict, {}, []
        self.meanwhile = lambda: None

    def find(self):
        return [Candidate(id_, "junk") for id_ in self.sheds]

    def look_up(self, ids):
        return {id_: self.sheds[id_] for id_ in ids}

    def look_again(self, targets):
        self.meanwhile()
        return super().look_again(targets)

    def judge(self, candidate, shed):
        if shed.id not in self.junk:
            return None
        fix = remote_fix({"shed": shed.id}, partial(self.write, shed.id), *self.verdict.get("stages", ()))
        removal = Removal(Facts("junk", "It is junk.", None), CLEAR, fix, lambda: None, None, True, True, False)
        return removal._replace(**{key: value for key, value in self.verdict.items() if key != "stages"})

    def why_not_destroy(self, shed, facts):
        return Reason(Code.EXCLUDED, "It is a listed building.") if shed.id == "listed" else None

    def write(self, id_):
        if id_ in self.faults:
            raise self.faults[id_]
        self.writes.append(id_)
        self.junk.remove(id_)


def sweep(kind, mode=Mode.FIX, journal=None, **changes):
    limits = replace(LIMITS, **changes)
    tally = Tally(100)
    Runner(kind, limits, journal and Journal(journal, ["cell"]), mode, tally).run(kind.find)
    return to_result(kind, limits, tally, None, 100)


def fates(result):
    return {one["subject"]["id"]: one["reason_code"] or one["outcome"] for one in result.values["findings"]}


def raising(error):
    def work():
        raise error

    return work


def test_finding_names_its_subject_and_is_no_instance():
    result = sweep(Junk("a", Shed("b", doubt="Who knows.")))
    finding = result.values["findings"][0]
    assert finding["id"] == "clear:junk:a"
    assert finding["subject"] == {"type": "shed", "id": "a", "name": "The shed"}
    assert finding["instance_uuid"] is None
    assert result.values["held_instances"] == []


@pytest.mark.parametrize(
    ("limits", "cleared"),
    [
        ({}, ["a", "b"]),
        ({"target_ids": {"b"}}, ["b"]),
        ({"target_ids": set()}, []),
        ({"project_ids": {"theirs"}}, ["b"]),
        ({"cells": ["cell1"]}, []),
        ({"only": {Candidate("a", "junk"): "clear"}}, ["a"]),
        ({"only": {Candidate("a", "junk"): "burn"}}, []),
        ({"only": {}}, []),
    ],
)
def test_scope(limits, cleared):
    kind = Junk("a", Shed("b", project_id="theirs"))
    sweep(kind, **limits)
    assert kind.writes == cleared


def test_age_and_each_obstacle_have_a_code_and_a_way_out():
    def sheds():
        young, undated = Shed("young", dead_since=now()), Shed("undated", dead_since=None)
        return (
            young,
            undated,
            Shed("stranger", unknown="?"),
            Shed("held", hold=Hold("!", (), keeps_rows=True)),
            Shed("doubted", doubt="?"),
        )

    codes = {"young": "too_recent", "undated": "no_age", "stranger": "unknown", "held": "guest_may_run"}
    assert fates(sweep(Junk(*sheds()))) == {**codes, "doubted": "doubt"}
    boldest = sweep(Junk(*sheds()), cutoff=Cutoff.from_age("0", "age"), include_unknown=True, hold_down_hosts=False)
    assert fates(boldest) == {**dict.fromkeys(codes, "done"), "doubted": "doubt"}
    assert fates(sweep(Junk("a", obstacle=Reason(Code.BUSY, "Wait.")))) == {"a": "busy"}


def test_only_a_repair_reaches_a_live_subject():
    live, facts = Shed("a", alive=True, dead_since=None), Facts("junk", "", LONG_AGO)
    boldest = replace(LIMITS, cutoff=Cutoff.from_age("0", "age"), include_unknown=True, hold_down_hosts=False)
    decide = partial(boldest.decide, Candidate("a", "junk"), live)
    assert decide(Removal(facts, CLEAR, None, None, None, False, False, True)) is None
    assert decide(Report(facts, needs_person("Look."), about_live=False)) is None
    assert decide(report("junk", "", needs_person("Look."), LONG_AGO)).outcome == "skipped"
    assert decide(Repair(facts, MEND, None, None, None, True)).outcome == "planned"


def test_erasure_covers_nothing_alive():
    covers = partial(replace(LIMITS, erase=True).covers, Candidate("a", "junk"))
    assert covers(Shed("a"))
    assert not covers(Shed("a", alive=True))


def test_recent_trouble_of_a_live_subject_is_shown_only_when_asked_for():
    asked = Candidate("a", "junk"), Shed("a", alive=True, dead_since=None), report("junk", "", needs_person("!"), now())
    assert LIMITS.decide(*asked) is None
    assert replace(LIMITS, show_recent=True).decide(*asked).reason.code is Code.TOO_RECENT


@pytest.mark.parametrize("verdict", [Report, Removal, Repair, Action])
def test_no_safety_field_has_a_default(verdict):
    assert not verdict._field_defaults


def test_action_cannot_be_declared_without_saying_whether_it_destroys():
    assert Action._field_defaults == {}


@pytest.mark.parametrize(
    "verdict",
    [{"action": Action("smash", destroys=False, undo_note=None, loses=None)}, {"facts": Facts("rubble", "", None)}],
)
def test_action_or_kind_that_the_step_has_not_declared_is_never_applied(verdict):
    junk = Junk("a", **verdict)
    assert sweep(junk).problems
    assert junk.writes == []


@pytest.mark.parametrize(("action", "fate"), [(CLEAR, "done"), (BURN, "excluded")])
def test_engine_asks_before_it_destroys_even_if_the_verdict_names_no_obstacle(action, fate):
    assert fates(sweep(Junk("listed", "plain", action=action))) == {"listed": fate, "plain": "done"}


def test_one_finding_over_the_cap_stops_all():
    kind = Junk("a", "b", "c")
    result = sweep(kind, max_changes=2)
    assert kind.writes == []
    assert not result.changed
    assert result.values["complete"] is False
    assert set(fates(result).values()) == {"over_cap"}
    assert sweep(kind, max_changes=3).values["counts"]["done"] == 3
    assert sweep(Junk("a", counted=False), max_changes=0).changed


@pytest.mark.parametrize("change", ["comes alive", "is cleared", "would burn"])
def test_each_finding_is_judged_again_just_before_its_write(change):
    kind = Junk("a", "b")
    changes = {
        "comes alive": lambda: kind.sheds.update(b=Shed("b", alive=True)),
        "is cleared": lambda: kind.junk.discard("b"),
        "would burn": lambda: kind.verdict.update(action=BURN),
    }
    kind.meanwhile = lambda: kind.writes and changes[change]()
    assert fates(sweep(kind)) == {"a": "done", "b": "changed" if change == "would burn" else "gone"}
    assert kind.writes == ["a"]


@pytest.mark.parametrize("mode", [Mode.CHECK, Mode.FIX])
def test_witness_that_objects_or_cannot_be_asked_prevents_the_write(mode):
    for witness, code in ((lambda: "I still see it.", "witness"), (raising(CloudError("Down.")), "error")):
        kind = Junk("a", witness=witness)
        assert fates(sweep(kind, mode)) == {"a": code}
        assert kind.writes == []


@pytest.mark.parametrize("mode", [Mode.LOOK, Mode.CHECK])
def test_only_a_real_run_writes(mode, tmp_path):
    kind = Junk("a")
    assert fates(sweep(kind, mode, tmp_path / "journal")) == {"a": "planned"}
    assert kind.writes == []
    assert list(tmp_path.iterdir()) == []


def test_journal_is_written_first_or_nothing_is(tmp_path):
    kind = Junk("a")
    kind.faults["a"] = CloudError("No.")
    sweep(kind, journal=tmp_path / "journal")
    entry = json.loads((tmp_path / "journal").read_text())
    assert entry["id"] == "clear:junk:a"
    assert entry["remote"] == {"shed": "a"}
    assert entry["subject"]["type"] == "shed"
    kind = Junk("a")
    result = sweep(kind, journal=tmp_path / "journal/below")
    assert kind.writes == []
    assert fates(result) == {"a": "stopped"}
    assert "Cannot write the journal" in result.problems[0]


def test_stages_run_in_order_and_one_that_fails_says_how_things_stand():
    done = []
    first, last = (Stage(partial(done.append, name), f"Not {name}.") for name in ("swept", "locked"))
    assert fates(sweep(Junk("a", stages=[first, last]))) == {"a": "done"}
    assert done == ["swept", "locked"]
    done.clear()
    result = sweep(Junk("a", "b", stages=[first, Stage(raising(CloudError("No key.")), "It is open."), last]))
    assert done == ["swept", "swept"]
    assert result.changed
    assert result.values["complete"] is True
    assert result.problems[0] == "clear:junk:a: It is open. No key."


@pytest.mark.parametrize(
    ("error", "code", "fails"),
    [
        (CloudError("No."), "error", True),
        (RefusedError("404."), "error", True),
        (ForbiddenError("Ask."), "forbidden", False),
    ],
)
def test_one_bad_item_does_not_block_the_rest(error, code, fails):
    kind = Junk("a", "b", "c")
    kind.faults["b"] = error
    result = sweep(kind)
    assert fates(result) == {"a": "done", "b": code, "c": "done"}
    assert bool(result.problems) == fails
    assert result.values["complete"] is True


def test_batch_is_halved_until_the_bad_item_stands_alone_and_is_journalled_once(tmp_path):
    class InBatches(Junk):
        batch_sizes = {CLEAR: 4}  # noqa: RUF012

        def fix(self, judged):
            def apply():
                if any(shed.id == "c" for shed, _verdict in judged):
                    raise RowError("Locked.")
                return [self.write(shed.id) for shed, _verdict in judged]

            return Fix(lambda: [Change()] * len(judged), apply)

    assert fates(sweep(InBatches(*"abcde"), journal=tmp_path / "j")) == {**dict.fromkeys("abde", "done"), "c": "error"}
    assert len((tmp_path / "j").read_text().splitlines()) == 5


@pytest.mark.parametrize(("error", "third"), [(DatabaseError("Gone."), "stopped"), (KeyError("secret"), "error")])
def test_error_after_two_writes_still_reports_them(error, third):
    kind = Junk(*"abcd")
    kind.faults["c"] = error
    result = sweep(kind)
    assert fates(result) == {"a": "done", "b": "done", "c": third, "d": "stopped"}
    assert result.changed
    assert result.values["complete"] is False


def test_bug_is_told_by_all_its_frames_and_never_by_its_text():
    kind = Junk("a")
    kind.faults["a"] = KeyError("secret")
    result = sweep(kind)
    assert result.changed, "the write may have been made"
    assert "Unexpected KeyError" in result.problems[0]
    assert all(file in result.problems[0] for file in ("runner.py", "fix.py", "test_runner.py"))
    assert "secret" not in str(result)


def test_kind_that_cannot_look_says_so_and_does_not_fail():
    kind = Junk("a")
    kind.find = raising(NotCheckedError("It is dark."))
    result = sweep(kind)
    assert result.problems == []
    assert result.values["not_checked"] == "It is dark."
    assert result.values["complete"] is False
    assert result.warnings == ["Step junk was not checked, so its findings are missing from this result. It is dark."]


@pytest.fixture
def clock(monkeypatch):
    """Give the test a time budget of 100. The test uses up time by lowering the number in the returned list."""
    left = [100]
    monkeypatch.setattr(Budget, "left", property(lambda _self: max(0, left[0])))
    monkeypatch.setattr(Budget, "limited", True)
    return left


def slow_to_judge(clock, count):
    class Slow(Junk):
        def judge(self, candidate, shed):
            clock[0] -= 5
            return super().judge(candidate, shed)

    return Slow(*map(str, range(count)))


def test_sweep_that_cannot_judge_all_in_time_fixes_some_and_says_what_is_left(clock):
    kind = slow_to_judge(clock, 30)
    result = sweep(kind, max_changes=30)
    assert 0 < len(kind.writes) < 30
    assert result.values["left"] == 30 - len(kind.writes)
    assert "The next run goes on" in result.values["stopped"]
    assert not result.values["complete"]
    assert not result.problems


def test_sweep_short_of_time_changes_nothing_while_the_cap_could_still_be_passed(clock):
    kind = slow_to_judge(clock, 30)
    result = sweep(kind, max_changes=29)
    assert not kind.writes
    assert "give it more time" in result.values["stopped"]


def test_fix_that_has_begun_is_finished_although_the_time_is_up(clock):
    done = []
    stages = [Stage(lambda: clock.__setitem__(0, 0), "First."), Stage(lambda: done.append("second"), "Second.")]
    assert sorted(fates(sweep(Junk("a", "b", stages=stages))).values()) == ["done", "out_of_time"]
    assert done == ["second"]


def test_long_list_is_fixed_in_parts_only_if_the_cap_cannot_stop_it(monkeypatch):
    class InParts(Junk):
        in_parts = True

        def find(self):
            for candidate in super().find():
                written_when_found.append(len(self.writes))
                yield candidate

    monkeypatch.setattr(f"{Runner.__module__}._SLICE", 2)
    for cap, expected in ((None, [0, 0, 2, 2, 4]), (5, [0] * 5)):
        written_when_found = []
        assert sweep(InParts(*"abcde"), max_changes=cap).values["counts"]["done"] == 5
        assert written_when_found == expected


def test_sweep_with_a_time_limit_says_at_once_that_the_cap_refuses(clock):
    kind = slow_to_judge(clock, 3000)
    result = sweep(kind, max_changes=5)
    assert result.problems[0].startswith("6 findings would be fixed, 2,994 more candidates are not judged yet, and max")
    assert result.values["stopped"] is None
    clock[0] = 100
    assert "max_changes will refuse them all" in sweep(kind, max_changes=100).values["stopped"]
    assert kind.writes == []


def test_service_that_is_down_stops_the_sweep():
    kind = Junk(*"abc")
    kind.faults["b"] = ServiceDownError("Down.")
    result = sweep(kind)
    assert fates(result) == {"a": "done", "b": "stopped", "c": "stopped"}
    assert result.problems == ["Down."]


def test_result_that_cannot_be_built_still_says_what_was_changed():
    kind, tally = Junk("a"), Tally(100)
    Runner(kind, LIMITS, None, Mode.FIX, tally).run(kind.find)
    result = despite_errors(tally, raising(MemoryError()))
    assert result.changed
    assert result.values["counts"]["done"] == 1
    assert "ran out of memory" in result.problems[0]
