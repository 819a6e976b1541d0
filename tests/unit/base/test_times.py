import random
from datetime import UTC, datetime, timedelta, timezone

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.errors import CleanupError
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.times import (
    Cutoff,
    iso,
    parse_age,
    parse_budget,
    parse_date,
)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("0d", 0),
        ("30d", 2592000),
        ("12 hours", 43200),
        (" 90 Days  ago ", 7776000),
        ("1w", 604800),
        ("5min", 300),
    ],
)
def test_age_is_read(text, seconds):
    assert parse_age(text, "age").total_seconds() == seconds


@pytest.mark.parametrize(
    "text", ["", "30", "3m", "3M", "-1d", "1.5d", "1,000d", "d", "1d12h", "2 months", "999999999999w"]
)
def test_doubtful_age_is_refused(text):
    with pytest.raises(CleanupError, match=r"^age: "):
        parse_age(text, "age")


def test_budget_takes_bare_seconds_and_m():
    assert [parse_budget(text, "budget").total_seconds() for text in ("90", "2m", "1h")] == [90, 120, 3600]


def test_any_offset_gives_the_same_moment():
    rng = random.Random(1)
    for _ in range(300):
        moment = datetime(2020, 1, 1) + timedelta(seconds=rng.randrange(10**8))
        local = moment.replace(tzinfo=UTC).astimezone(timezone(timedelta(minutes=15 * rng.randrange(-48, 56))))
        for text in (local.isoformat(), local.strftime("%Y-%m-%d %H:%M:%S.%f%z"), iso(moment), str(moment)):
            assert parse_date(text, "date") == moment


@pytest.mark.parametrize(
    "text", ["", "2024", "2024-02-30", "01/02/2024", "2024-01-01 12:00 CET", "0001-01-01T00:00+05:00"]
)
def test_doubtful_date_is_refused(text):
    with pytest.raises(CleanupError, match=r"^date: cannot read"):
        parse_date(text, "date")


def test_only_an_age_of_zero_passes_what_has_no_date():
    zero, day = Cutoff.from_age("0", "age"), Cutoff.from_age("1d", "age")
    assert zero.passes(None)
    assert not day.passes(None)
    assert not day.passes(day.moment)
    assert Cutoff.from_date(iso(zero.moment), "before").moment == zero.moment
