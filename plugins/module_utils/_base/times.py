"""Ages, dates and cut-offs. Every datetime is naive UTC, as in Nova's databases."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from .errors import CleanupError

_UNITS = {
    1: ("s", "sec", "secs", "second", "seconds"),
    60: ("min", "mins", "minute", "minutes"),
    3600: ("h", "hr", "hrs", "hour", "hours"),
    86400: ("d", "day", "days"),
    604800: ("w", "week", "weeks"),
}
_SECONDS = {name: seconds for seconds, names in _UNITS.items() for name in names}
_SPAN = re.compile(r"([0-9]{1,12})\s*([a-z]*)(?:\s+ago)?")
_DATE = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(?:[.,]\d+)?\s*(?:Z|UTC|([+-]\d\d):?(\d\d)?)?)?", re.IGNORECASE
)
_LONGEST = timedelta(days=36500)


@dataclass
class _Clock:
    ahead: timedelta = timedelta()
    """How far this host's clock is ahead of the slowest database's."""


_CLOCK = _Clock()


def now() -> datetime:
    """Return the time on the earliest clock that we know, so that a wrong clock makes nothing look older."""
    return datetime.now(timezone.utc).replace(tzinfo=None) - _CLOCK.ahead


def set_back(seconds: float) -> None:
    """Note that a database's clock is this far behind ours."""
    _CLOCK.ahead = max(_CLOCK.ahead, timedelta(seconds=seconds))


def iso(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds") + "Z"


def parse_age(text: str, option: str) -> timedelta:
    """Read `30d`, `12 hours`, `90 days ago` or `0`."""
    # "3m" could mean three months. Reading it as three minutes would purge nearly everything.
    return _parse_span(text, option, _SECONDS, "30d, 12h, 30min or 45s (not m, which could be months), or 0")


def longer_age(one: str, other: str) -> str:
    return max(one, other, key=lambda text: parse_age(text, "age"))


def parse_budget(text: str, option: str) -> timedelta:
    """Read a time limit. A number without a unit means seconds, and `m` means minutes."""
    return _parse_span(text, option, {**_SECONDS, "": 1, "m": 60}, "2h, 30min or 45s, or 0 for no limit")


def _parse_span(text: str, option: str, units: dict[str, int], examples: str) -> timedelta:
    words = text.strip().lower()
    if words == "0":
        return timedelta()
    match = _SPAN.fullmatch(words)
    if not match or match[2] not in units:
        raise CleanupError(f"{option}: cannot read {text!r}. Give a whole number and a unit, such as {examples}.")
    seconds = int(match[1]) * units[match[2]]
    if seconds > _LONGEST.total_seconds():
        raise CleanupError(f"{option}: {text!r} is more than 100 years, so it cannot be used. Give a shorter time.")
    return timedelta(seconds=seconds)


def parse_date(text: str, what: str) -> datetime:
    """Read an ISO 8601 date, to the second. The date is in UTC unless it has an offset."""
    unreadable = CleanupError(
        f"{what}: cannot read {text!r}. Give an ISO 8601 date, such as 2025-01-31 or 2025-01-31T12:00:00+02:00."
    )
    match = _DATE.fullmatch(text.strip())
    if not match:
        raise unreadable
    day, clock, hours, minutes = match.groups()
    try:
        moment = datetime.fromisoformat(f"{day}T{clock or '00:00'}{hours or '+00'}:{minutes or '00'}")
        return moment.astimezone(timezone.utc).replace(tzinfo=None)
    except (ValueError, OverflowError):
        raise unreadable from None


def first_date_sql(*columns: str) -> str:
    """Return SQL for the first of these columns that has a date. 0000-00-00 is no date, and would look very old."""
    return f"COALESCE({''.join(f'IF({column} = 0, NULL, {column}), ' for column in columns)}NULL)"


def _next_second() -> datetime:
    return now().replace(microsecond=0) + timedelta(seconds=1)


@dataclass(frozen=True)
class Cutoff:
    """Anything dated before `moment` is old enough. With an age of 0, things without a date are old enough too."""

    moment: datetime
    everything: bool = False

    @classmethod
    def from_age(cls, text: str, option: str) -> Cutoff:
        age = parse_age(text, option)
        return cls((now() - age).replace(microsecond=0)) if age else cls(_next_second(), everything=True)

    @classmethod
    def from_date(cls, text: str, option: str) -> Cutoff:
        moment = parse_date(text, option)
        if moment > _next_second() + _CLOCK.ahead:
            raise CleanupError(
                f"{option}: {iso(moment)} is in the future, so it cannot be a cut-off. Give a past date."
            )
        return cls(min(moment, _next_second()))

    def passes(self, moment: datetime | None) -> bool:
        return self.everything or (moment is not None and moment < self.moment)

    def sql(self, date: str) -> str:
        """Return SQL that applies the same test as `passes` to the SQL expression `date`."""
        return "TRUE" if self.everything else f"{date} < '{self.moment.isoformat(' ', 'seconds')}'"
