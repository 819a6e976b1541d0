import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._archive import pacing
from ansible_collections.stacktidy.cleanup.plugins.module_utils._archive.pacing import Load, Pacer, backoff
from ansible_collections.stacktidy.cleanup.plugins.module_utils._archive.progress import status_line
from ansible_collections.stacktidy.cleanup.plugins.module_utils._db.throttle import trouble


@pytest.mark.parametrize(
    ("rows", "size", "seconds"), [(25, 8000, 0.002), (25, 8000, 0.02), (900, 8000, 1e-5), (25, 10**6, 1e-5)]
)
def test_batches_settle_within_every_bound(rows, size, seconds):
    pacer = Pacer(ceiling=10_000)
    for _ in range(10):
        load = Load(pacer.trees, pacer.trees * rows, pacer.trees * size)
        pacer.learn(load, load.trees * seconds)
    shares = (load.trees * seconds / pacing.TARGET_SECONDS, load.rows / pacing.MAX_ROWS, load.bytes / pacing.MAX_BYTES)
    assert pacer.admits(load)
    assert 0.5 < max(shares) <= 1


def test_outsize_batch_is_refused_and_a_single_tree_never():
    pacer = Pacer(ceiling=100)
    assert [pacer.admits(load) for load in (Load(2, 10**5, 0), Load(2, 2, 10**9), Load(1, 10**5, 10**9))] == [
        False,
        False,
        True,
    ]


def test_transaction_that_was_admitted_is_admitted_again_after_the_pacer_shrinks():
    pacer, load = Pacer(1000), Load(100, 3000, 0)
    admits = pacer.gate()
    assert admits(load)
    pacer.learn(load, 10)
    assert admits(load)
    assert not pacer.gate()(load)


def test_refused_size_is_halved_and_creeps_back():
    pacer = Pacer(ceiling=100)
    pacer.too_large(40)
    sizes = []
    for _ in range(50):
        sizes.append(pacer.trees)
        pacer.learn(Load(pacer.trees, pacer.trees, 0), 0.001)
    assert sizes[0] == 20
    assert sizes[10] < 40
    assert sizes[-1] == 100


def test_backoff_follows_the_time_under_flow_control():
    assert [backoff(paused, 1) for paused in (0, 0.01, 0.5, 100)] == [0, 0, 1, 5]


def test_status_line():
    assert (
        status_line("cell1", 3000, 12000, "instances", 0, 10)
        == "cell1: 3,000 of 12,000 instances, 300 a second, 0:00:30 left"
    )


def test_cost_that_every_transaction_has_does_not_shrink_a_batch_to_one_tree():
    pacer = Pacer(ceiling=1000)
    for _ in range(20):
        pacer.learn(Load(pacer.trees, pacer.trees * 25, 0), 2.0)
    assert pacer.trees * 25 == pacing.FEW_ROWS


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({}, None),
        ({"Seconds_Behind_Source": 6}, "is 6 s behind, and max_replica_lag is 5 s"),
        ({"Seconds_Behind_Source": None}, "is stopped"),
        ({"Replica_IO_Running": "Connecting"}, "is stopped"),
    ],
)
def test_replica_is_as_far_behind_as_its_worst_channel(changes, why):
    healthy = {"Seconds_Behind_Source": 5, "Replica_IO_Running": "Yes", "Replica_SQL_Running": "Yes"}
    assert trouble([healthy, {**healthy, **changes}], 5) == why
