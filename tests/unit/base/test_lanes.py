import random
import threading
from contextlib import nullcontext

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.budget import OutOfTimeError
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.lanes import lanes, side_by_side


@pytest.mark.parametrize("seed", range(20))
def test_items_that_share_a_key_stay_in_one_lane_and_in_order(seed):
    rng = random.Random(seed)
    keys = [set(rng.sample(range(80), rng.randrange(3))) for _ in range(40)]
    found = lanes(range(40), keys.__getitem__)
    assert sorted(item for lane in found for item in lane) == list(range(40))
    assert all(lane == sorted(lane) for lane in found)
    of_lanes = [set().union(*(keys[item] for item in lane)) for lane in found]
    assert sum(map(len, of_lanes)) == len(set().union(*of_lanes))
    assert len(found) > 1


def test_error_lets_work_under_way_end_starts_no_more_and_is_not_hidden_by_the_time_limit():
    both, begun = threading.Barrier(2, timeout=30), []

    def work(item):
        begun.append(item)
        both.wait()
        raise item

    late, broken = OutOfTimeError("late"), KeyError("broken")
    with pytest.raises(KeyError):
        side_by_side([[late, "next"], [broken], ["waiting"]], work, 2, nullcontext)
    assert set(begun) == {late, broken}
