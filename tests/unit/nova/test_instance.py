from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.instance import (
    ARCHIVED,
    BUILDING,
    DELETED,
    LIVE,
    UNKNOWN,
    CellEnd,
    Instance,
    cell_to_check,
    doubt,
    judged,
)

from tests.unit.facts import CELL, OTHER_CELL, UUID, ago, deleted, live, mapping, row, table, unknown

GONE, QUEUED = deleted().row, mapping(queued_for_delete=True)


@table(
    ("building", "rows", "mapped", "state"),
    {
        "alive": (False, [row()], mapping(), LIVE),
        "alive, whatever the mapping says": (False, [row()], QUEUED, LIVE),
        "alive with a stale request": (True, [row()], None, LIVE),
        "deleted here and alive there": (False, [GONE, row(cell=OTHER_CELL)], QUEUED, LIVE),
        "soft-deleted": (False, [row(vm_state="soft-delete")], QUEUED, LIVE),
        "building": (True, [], mapping(cell=None), BUILDING),
        "building, with a deleted row": (True, [GONE], QUEUED, BUILDING),
        "deleted": (False, [GONE], QUEUED, DELETED),
        "only a marked mapping": (False, [], QUEUED, ARCHIVED),
        "only a mapping": (False, [], mapping(), UNKNOWN),
        "marked, with no cell": (False, [], mapping(cell=None, queued_for_delete=True), UNKNOWN),
        "nothing": (False, [], None, UNKNOWN),
    },
)
def test_state(building, rows, mapped, state):
    instance = judged(UUID, building, rows, mapped)
    assert instance.state == state
    assert instance.alive == (state in (LIVE, BUILDING))
    assert bool(instance.unknown) == (state == UNKNOWN)


def test_of_two_live_rows_the_mapped_one_counts():
    instance = judged(UUID, False, [row(), row(cell=OTHER_CELL)], mapping(cell=OTHER_CELL))
    assert (instance.cell, instance.live_cells) == (OTHER_CELL, (CELL, OTHER_CELL))


@table(
    ("instance", "cell"),
    {
        "has its row there": (deleted(), None),
        "alive": (live(cell=OTHER_CELL), None),
        "no mapping": (unknown(), None),
        "no row": (Instance(UUID, UNKNOWN, None, mapping()), CELL),
        "only an old copy elsewhere": (deleted(cell=OTHER_CELL), CELL),
    },
)
def test_cell_that_lacks_its_server_is_checked(instance, cell):
    assert cell_to_check(instance) is cell


@table(
    ("mapped", "end", "doubted"),
    {
        "has a newer server": (mapping(), CellEnd(ago(1), True), False),
        "has only older ones": (mapping(), CellEnd(ago(999), False), True),
        "is empty": (mapping(), CellEnd(None, True), True),
        "marked, and lacks no other": (QUEUED, CellEnd(None, False), False),
        "marked, perhaps soft-deleted": (QUEUED, CellEnd(ago(999), True), True),
    },
)
def test_empty_or_outdated_database_proves_no_delete(mapped, end, doubted):
    assert bool(doubt(mapped, CELL, end)) == doubted


def test_age_of_a_row_that_was_deleted_by_hand_counts_from_its_last_update():
    assert deleted(deleted_at=None, updated_at=ago(3)).dead_since == ago(3)
    assert live(deleted_at=ago(3)).dead_since is None
