"""The rule for whether a deleted server's guest is gone."""

import random
from datetime import datetime, timedelta

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.guest_rule import (
    Ending,
    History,
    HostFacts,
    PastMove,
    doubt,
)

DELETED, SECOND, DAY = datetime(2025, 6, 1), timedelta(seconds=1), timedelta(days=1)
NOW = DELETED + 400 * DAY
GONE, ROWS_MAY_GO, ALL_STAYS = "gone", "only the rows may go", "all stays"

RAN = Ending("own", launched=True, terminated_at=DELETED, deleted_at=DELETED, updated_at=DELETED)
BY_HOST = RAN._replace(history=History(True, True, DELETED - SECOND, terminated=True))
LOCALLY = RAN._replace(power_state=1, history=History(True, True, DELETED))
BY_SQL = RAN._replace(power_state=1, findable=False, terminated_at=None, history=History(True, True))
IN_BUILD = LOCALLY._replace(power_state=0, launched=False)
TOUCHED = LOCALLY._replace(cleaned=True, updated_at=DELETED + DAY)
UP = HostFacts({"own", "other"}, {"own", "other"}, {}, set())
DOWN = UP._replace(reaping=set())


def fate(ending, hosts=UP, now=NOW, named=()):
    found = doubt(ending, hosts, now, named)
    return GONE if not found else ALL_STAYS if found.keeps_rows else ROWS_MAY_GO


def moved(*moves, ending=BY_HOST):
    return ending._replace(moves=[PastMove(*move) for move in moves])


def answered(*hosts, when=DELETED):
    return DOWN._replace(answered=dict.fromkeys(hosts, when))


CASES = {
    "the host deleted it": (BY_HOST, DOWN, GONE),
    "the host deleted it, and the row got another id": (BY_HOST._replace(findable=False), DOWN, GONE),
    "the host deleted it during its build": (BY_HOST._replace(launched=False), DOWN, GONE),
    "at the host's restart, or in a reclaim": (RAN._replace(history=History(True, True, DELETED - DAY)), DOWN, GONE),
    "its events were purged": (RAN._replace(history=History(True, False, DELETED)), DOWN, GONE),
    "its history was purged": (RAN, DOWN, GONE),
    "its history was purged, and it never launched": (RAN._replace(launched=False, cleaned=True), DOWN, GONE),
    "it never had a host": (Ending(deleted_at=DELETED), DOWN, GONE),
    "it was offloaded": (Ending(launched=True, shelved=True), DOWN, GONE),
    "it was offloaded, and booted from a volume": (Ending(power_state=4, launched=True), DOWN, GONE),
    "it was stopped, and SQL cleared its host": (Ending(power_state=4, launched=True, has_node=True), UP, ALL_STAYS),
    "deleted locally": (LOCALLY, UP, ALL_STAYS),
    "deleted locally, once shelved or moved": (LOCALLY._replace(cleaned=True), UP, ALL_STAYS),
    "deleted locally, with no power state": (LOCALLY._replace(power_state=0), UP, ALL_STAYS),
    "deleted locally, and then its history was purged": (LOCALLY._replace(history=History()), UP, ALL_STAYS),
    "the host got the delete after the API had made it": (BY_HOST._replace(power_state=1), UP, ALL_STAYS),
    "deleted locally in its build": (IN_BUILD, UP, ALL_STAYS),
    "the same on Nova 15": (IN_BUILD._replace(history=History(True, True)), UP, ALL_STAYS),
    "the same with no events": (IN_BUILD._replace(history=History(True, False, DELETED)), UP, ALL_STAYS),
    "the same with no history": (IN_BUILD._replace(history=History()), UP, ALL_STAYS),
    "the same, files removed": (TOUCHED._replace(power_state=0, launched=False, history=History()), UP, ROWS_MAY_GO),
    "deleted by SQL": (BY_SQL, UP, ALL_STAYS),
    "by SQL that cleared the power state": (BY_SQL._replace(power_state=0, history=History()), UP, ALL_STAYS),
    "by SQL that copies Nova's row": (RAN._replace(history=History(True, True)), UP, ALL_STAYS),
    "by SQL that cleared the host": (BY_SQL._replace(host=None), answered("own"), ALL_STAYS),
    "the same, and all hosts answered": (BY_SQL._replace(host=None), answered("own", "other"), GONE),
    "the same, with its first host known": (BY_SQL._replace(host=None, launched_on="own"), answered("own"), GONE),
    "the host has had its chance": (TOUCHED, UP, ROWS_MAY_GO),
    "the host has only just marked the row": (TOUCHED._replace(updated_at=NOW - 60 * SECOND), UP, ALL_STAYS),
    "the host is not known to be up": (TOUCHED, DOWN, ALL_STAYS),
    "the host can never find the row": (TOUCHED._replace(findable=False), UP, ALL_STAYS),
    "the host failed to remove the files": (TOUCHED._replace(cleaned=False), UP, ALL_STAYS),
    "the host answered without it": (LOCALLY, answered("own"), GONE),
    "the host answered before the delete": (LOCALLY, answered("own", when=DELETED - SECOND), ALL_STAYS),
    "another host answered": (LOCALLY, answered("other"), ALL_STAYS),
    "the host's service is deleted": (LOCALLY, UP._replace(with_service={"other"}), GONE),
    "the host was asked and is silent": (BY_HOST, UP._replace(silent={"own"}), ALL_STAYS),
    **{
        f"a move is {status}": (moved((status, "own", "other")), UP, ALL_STAYS)
        for status in ("error", "failed", "running", "preparing", "finished", None)
    },
    **{
        f"a move is {status}": (moved((status, "other", "own")), DOWN, GONE)
        for status in ("completed", "confirmed", "reverted", "cancelled")
    },
    "a move is completed, and Nova still names its source": (moved(("completed", "own", "other")), UP, ALL_STAYS),
    "the same, but an unshelve has brought it back": (
        moved(("completed", "own", "other", DELETED - DAY), ending=BY_HOST._replace(launched_at=DELETED - SECOND)),
        DOWN,
        GONE,
    ),
    "it moved away and back": (moved(("completed", "own", "other"), ("completed", "other", "own")), DOWN, GONE),
    "a move found no host, and later it was unshelved elsewhere": (moved(("error", "other", None)), DOWN, GONE),
    "an evacuation's source has not finished": (moved(("done", "other", "own")), UP, ALL_STAYS),
    "a move failed before it had a host": (moved(("error", "own", None)), DOWN, GONE),
    "a move failed, and only its source answered": (moved(("error", "own", "other")), answered("own"), ALL_STAYS),
    "a move failed, and the other host answered": (moved(("error", "own", "other")), answered("other"), GONE),
    "a move failed, and one of the two marked the row": (
        moved(("error", "own", "other"), ending=TOUCHED),
        UP,
        ALL_STAYS,
    ),
    "a later move left that host cleanly": (moved(("error", "own", "other"), ("completed", "other", "own")), UP, GONE),
    "a later move was cancelled": (moved(("error", "own", "other"), ("cancelled", "own", "other")), UP, ALL_STAYS),
}


@pytest.mark.parametrize(("ending", "hosts", "expected"), CASES.values(), ids=CASES)
def test_rule(ending, hosts, expected):
    assert fate(ending, hosts) == expected


def test_host_that_a_service_names_must_answer_too():
    assert fate(BY_HOST, named=["other"]) == ALL_STAYS
    assert fate(BY_HOST, answered("other"), named=["other"]) == GONE


def test_neither_time_nor_cleaned_nor_a_heartbeat_ever_proves_that_a_launched_guest_is_gone():
    rng = random.Random(3)
    for ending, hosts, expected in (case for case in CASES.values() if case[0].launched):
        for _ in range(20):
            later = ending._replace(cleaned=rng.random() < 0.5, updated_at=DELETED + rng.randrange(400) * DAY)
            facts = hosts._replace(reaping=set(rng.sample(["own", "other"], rng.randrange(3))))
            assert (fate(later, facts, NOW + rng.randrange(9999) * DAY) == GONE) == (expected == GONE)
