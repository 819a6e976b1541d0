"""An age can only become safer on its way to a module."""

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.errors import CleanupError
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.times import iso, now
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.policy import Policy
from ansible_collections.stacktidy.cleanup.plugins.module_utils._steps.ages import Ages

from tests.unit.facts import table


@table(
    ("options", "policy", "applied"),
    {
        "no policy": ({"older_than": "1d"}, {}, {"older_than": "1d"}),
        "longer policy": ({"older_than": "1d"}, {"archive_older_than": "62d"}, {"older_than": "62d"}),
        "shorter policy": ({"older_than": "90d"}, {"archive_older_than": "62d"}, {"older_than": "90d"}),
        "old date": ({"before": "2001-01-01"}, {"archive_older_than": "62d"}, {"before": "2001-01-01"}),
        "discard goes by the purge's age": (
            {"older_than": "0", "discard_older_than": "0"},
            {"purge_older_than": "365d"},
            {"older_than": "0", "discard_older_than": "365d"},
        ),
        "a policy starts no discard": ({"older_than": "0"}, {"purge_older_than": "1d"}, {"older_than": "0"}),
        "a policy gives no age": ({}, {"archive_older_than": "62d"}, {}),
    },
)
def test_policy(options, policy, applied):
    ages, changes = Ages.of(options).obeying(Policy(**policy), "archive_older_than")
    assert ages.as_options() == applied
    assert {one.option for one in changes} == {name for name in applied if applied[name] != options[name]}


def test_recent_date_is_moved_back_to_the_policys_age():
    ages, _changes = Ages.of({"before": iso(now())}).obeying(Policy(purge_older_than="365d"), "purge_older_than")
    assert (now() - ages.cutoff.moment).days == 365


def test_date_overrides_a_span_which_may_be_only_a_default():
    assert Ages.of({"older_than": "0", "before": "2001-01-01"}).cutoff.moment.year == 2001


def test_closed_gate_takes_the_discard_away():
    ages = Ages.of({"older_than": "1d", "discard_older_than": "2d"})
    assert ages.discard_cutoff
    assert ages.without_discard().discard_cutoff is None


@table(
    ("options", "discards", "applied"),
    {
        "no age": ({}, False, {"older_than": "0"}),
        "spans": (
            {"older_than": "62d", "discard_older_than": "1y"},
            True,
            {"older_than": "0", "discard_older_than": "0"},
        ),
        "a plan's date": ({"before": "2001-01-01"}, True, {"before": "2001-01-01", "discard_before": "2001-01-01"}),
        "a plan's date, in the purge": ({"before": "2001-01-01"}, False, {"before": "2001-01-01"}),
    },
)
def test_erasure_waives_spans_and_keeps_to_dates(options, discards, applied):
    assert Ages.of(options).erasing(discards=discards).as_options() == applied


def test_no_age_is_no_cutoff():
    with pytest.raises(CleanupError, match="no age was given"):
        _ = Ages.of({"older_than": None}).cutoff
