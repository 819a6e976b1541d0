"""How old something must be for a step to touch it, and to destroy it. It does no I/O.

The role works these ages out in `_role/calls.py`. After that they can only become safer: through `obeying`, and
through `without_discard` when the purge gate is closed.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .._base.errors import CleanupError
from .._base.times import Cutoff, iso, longer_age
from .._nova.policy import PURGE_AGE, Policy, PolicyChange

MAIN, DISCARD = ("older_than", "before"), ("discard_older_than", "discard_before")
"""The two options that can give each age to a module."""


class Age(NamedTuple):
    """Either a span, such as 30d, or a date."""

    span: str | None = None
    date: str | None = None

    def cutoff(self, names: tuple[str, str]) -> Cutoff:
        return (
            Cutoff.from_age(self.span or "", names[0]) if self.date is None else Cutoff.from_date(self.date, names[1])
        )

    def at_least(self, other: Age) -> Age:
        """Return the age that keeps more, in the form of this one."""
        if self.span is not None and other.span is not None and self.date is None:
            return Age(longer_age(self.span, other.span))
        latest = other.cutoff(MAIN).moment
        return Age(date=iso(latest)) if self.cutoff(MAIN).moment > latest else self


class Ages(NamedTuple):
    main: Age | None
    """What the step works on. For the shadow purge, that is what it destroys. With None, a step may not run."""
    discard: Age | None = None
    """What the archive destroys, where it would otherwise copy it to the shadow tables."""

    @classmethod
    def of(cls, options: Mapping[str, object]) -> Ages:
        """Read a module's options. A date overrides a span, which may be only the option's default."""

        def age(names: tuple[str, str]) -> Age | None:
            span, date = (options.get(name) for name in names)
            return Age(date=str(date)) if date is not None else Age(str(span)) if span is not None else None

        return cls(age(MAIN), age(DISCARD) if any(map(options.get, DISCARD)) else None)

    def as_options(self) -> dict[str, str]:
        pairs = (pair for names, age in zip((MAIN, DISCARD), self) for pair in zip(names, age or ()))
        return {name: value for name, value in pairs if value is not None}

    def without_discard(self) -> Ages:
        return Ages(self.main)

    def erasing(self, *, discards: bool) -> Ages:
        """Return the ages of an erasure. Only a date still limits it, so that it keeps to a plan."""
        main, discard = (age if age and age.date is not None else None for age in self)
        return Ages(main or Age("0"), (discard or main or Age("0")) if discards else None)

    def obeying(self, policy: Policy, key: str) -> tuple[Ages, list[PolicyChange]]:
        """Return the ages as the policy allows them. `key` is the policy's key for the main age.

        A policy never gives an age to a call that has none.
        """
        kept: list[Age | None] = []
        changes: list[PolicyChange] = []
        for names, age, own_key in ((MAIN, self.main, key), (DISCARD, self.discard, PURGE_AGE)):
            if age and (least := getattr(policy, own_key)):
                age.cutoff(names)  # a bad value is named by its own option
                kept.append(longer := age.at_least(Age(least)))
                changes += (
                    PolicyChange(name, own_key, old, new) for name, old, new in zip(names, age, longer) if old != new
                )
            else:
                kept.append(age)
        return Ages(*kept), changes

    @property
    def cutoff(self) -> Cutoff:
        if not self.main:
            raise CleanupError(
                "Nothing was purged, because no age was given. Give older_than, such as 365d, or a date in before. "
                "Older rows are then deleted permanently."
            )
        return self.main.cutoff(MAIN)

    @property
    def discard_cutoff(self) -> Cutoff | None:
        return self.discard.cutoff(DISCARD) if self.discard else None
