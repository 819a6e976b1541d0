from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.exclusions import EXCLUDED_REASON
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.instance import (
    ARCHIVED,
    BUILDING,
    UNKNOWN,
    Instance,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.mappings.orphaned import OrphanedRows, decide

from tests.unit.facts import HELD, UUID, ago, deleted, live, mapping, outcome, table, unknown

IN_SHADOW = deleted()._replace(state=ARCHIVED)
PURGED = "purge_mapping"


def rowless(state=UNKNOWN, **changes):
    return Instance(UUID, state, None, mapping(**changes))


@table(
    ("rows", "expected"),
    {
        "archived": (OrphanedRows(IN_SHADOW), PURGED),
        "purged": (OrphanedRows(rowless(ARCHIVED, queued_for_delete=True)), PURGED),
        "alive": (OrphanedRows(live()), None),
        "building": (OrphanedRows(rowless(BUILDING, cell=None)), None),
        "not yet archived": (OrphanedRows(deleted()), None),
        "has no rows there": (OrphanedRows(unknown()), None),
        "unarchived": (OrphanedRows(IN_SHADOW._replace(mapping=mapping(unarchived=True, created_at=ago(1)))), None),
        "guest may run": (OrphanedRows(IN_SHADOW._replace(hold=HELD)), f"{PURGED}: guest_may_run"),
        "host has had its chance": (OrphanedRows(IN_SHADOW._replace(hold=HELD._replace(keeps_rows=False))), PURGED),
        "accepted": (OrphanedRows(IN_SHADOW, accepted=True), f"{PURGED}: accepted"),
        "held": (OrphanedRows(IN_SHADOW, excluded=EXCLUDED_REASON), f"{PURGED}: excluded"),
    },
)
def test_decision(rows, expected):
    assert outcome(decide(rows, hold_down_hosts=True)) == expected


@table(
    ("rows", "proven"),
    {
        "only a mapping": (OrphanedRows(rowless()), False),
        "deleted before its cell": (OrphanedRows(rowless(cell=None, queued_for_delete=True)), True),
        "the same, a moment ago": (OrphanedRows(rowless(cell=None, queued_for_delete=True, created_at=ago(0))), False),
        "only a request spec": (OrphanedRows(unknown(), unmapped=True), True),
    },
)
def test_unknown_server_goes_by_default_only_with_proof_and_otherwise_counts_against_the_cap(rows, proven):
    found = decide(rows, hold_down_hosts=True)
    assert (found.proven, found.counted) == (proven, not proven)
