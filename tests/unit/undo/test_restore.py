import itertools

from ansible_collections.stacktidy.cleanup.plugins.module_utils._db.rows import RowChange
from ansible_collections.stacktidy.cleanup.plugins.module_utils._undo.restore import rewind


def test_rewind_reaches_the_start_from_any_point_and_spares_newer_data():
    states = [{"value": number} for number in range(4)] + [None]
    changes = [RowChange("api", "t", before, after) for before, after in itertools.pairwise(states)]
    assert [rewind(state, changes) for state in states] == [states[0]] * 5
    assert rewind({"value": 9}, changes) == {"value": 9}
