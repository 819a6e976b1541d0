from collections import Counter

from ansible_collections.stacktidy.cleanup.plugins.module_utils._report.listing import Listing
from ansible_collections.stacktidy.cleanup.plugins.module_utils._report.names import weight

from tests.lab.findings import finding


def findings():
    yield from (finding(n, step="volumes", code="unknown" if n % 2 else None) for n in range(9000))
    yield finding(9001, step="volumes", project="small")
    yield finding(9002, step="volumes", code="unknown", urgent=True)


def by_outcome(some):
    return Counter(one["outcome"] for one in some for _ in range(weight(one)))


def test_sample_is_small_weighs_the_same_and_has_what_is_rare_or_urgent():
    sample = Listing(findings()).sample
    assert len(sample) == 4002
    assert by_outcome(sample) == by_outcome(findings())
    assert (sample[0]["names"]["server"], sample[-1]["names"]["project"]) == ("web-9002", "small")


def test_file_has_every_planned_finding_and_counts_the_skipped_ones_that_it_leaves_out():
    stored = list(Listing(findings()).to_store(findings()))
    assert stored[0]["urgent"]
    assert Counter(one["outcome"] for one in stored) == {"planned": 4501, "skipped": 1001}
    assert by_outcome(stored) == by_outcome(findings())
