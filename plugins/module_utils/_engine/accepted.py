"""Findings that a team knows of, and has chosen to live with. Pure logic."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

from .._base.errors import CleanupError
from .._base.options import Option
from .._base.times import parse_date
from .._base.values import as_uuid

CODE = "accepted"
"""The reason_code of such a finding."""
_MAX_ENTRIES = 10_000
_SELECTORS = ("id", "kind", "subject")
_KEYS = (*_SELECTORS, "reason", "until")


class Entry(NamedTuple):
    """A finding must have all that is given."""

    label: str
    id: str | None
    """Without its action, or switching deletes on would turn an accepted release into a delete."""
    kind: str | None
    subject: str | None
    reason: str
    until: date | None

    @property
    def text(self) -> str:
        return f"Accepted{f' until {self.until}' if self.until else ''}: {self.reason}"

    @property
    def servers(self) -> list[str]:
        """The UUIDs in it that may be a server's."""
        return [uuid for text in (self.subject, (self.id or "").rpartition(":")[2]) if (uuid := as_uuid(text))]

    def expired(self, today: date) -> bool:
        return bool(self.until and self.until < today)


def parse(entries: Sequence[Mapping[str, Any]], name: str) -> list[Entry]:
    if len(entries) > _MAX_ENTRIES:
        raise CleanupError(f"{name}: there are {len(entries)} entries, and the limit is {_MAX_ENTRIES}.")
    return [_entry(entry, f"{name}, entry {number}") for number, entry in enumerate(entries, 1)]


def _entry(given: Mapping[str, Any], where: str) -> Entry:
    if not isinstance(given, Mapping):
        raise CleanupError(f"{where}: give a dictionary with a reason, and an id, a kind or a subject.")
    if unknown := [str(key) for key in given if key not in _KEYS]:
        raise CleanupError(f"{where}: there is no key {unknown[0]}. The keys are: {', '.join(_KEYS)}.")
    if several := [key for key, value in given.items() if isinstance(value, (list, dict))]:
        raise CleanupError(f"{where}: give one {several[0]}. For several, write several entries.")
    texts = {key: "" if value is None else str(value).strip() for key, value in given.items()}
    selectors = {key: texts[key] for key in _SELECTORS if key in texts}
    if not (selectors and all(selectors.values())):
        raise CleanupError(f"{where}: give an id, a kind or a subject, and leave none of them empty.")
    if not texts.get("reason"):
        raise CleanupError(f"{where}: give a reason, so that the next person knows why it is accepted.")
    id_, kind, subject = (selectors.get(key, "").lower() for key in _SELECTORS)
    if id_ and id_.count(":") < 2:
        raise CleanupError(
            f"{where}: {id_!r} is not a finding's id, which looks like action:resource:instance_uuid. "
            "Give the id of a server, a volume or a port as subject."
        )
    return Entry(
        " and ".join(f"{key} {text}" for key, text in selectors.items()),
        id_.partition(":")[2] or None,
        kind.replace(" ", "_") or None,
        subject or None,
        texts["reason"],
        parse_date(texts["until"], f"{where}, until").date() if texts.get("until") else None,
    )


ACCEPTED = Option(
    "accepted",
    "list",
    elements="dict",
    role="Known findings to leave alone, list apart and not count. Each has an C(id), a C(kind) or a C(subject), a "
    "C(reason), and in C(until) its last day if it has one. Their servers are neither archived nor purged.",
    check=parse,
    safer=lambda one, other: [*one, *(entry for entry in other if entry not in one)],
)


class Accepted:
    """The entries that are in force."""

    def __init__(self, entries: Iterable[Entry], today: date) -> None:
        self._by_key: dict[str | None, list[Entry]] = defaultdict(list)
        for entry in entries:
            if not entry.expired(today):
                self._by_key[entry.id or entry.subject or entry.kind].append(entry)
        self.used: set[str] = set()
        """The labels of those that have matched."""

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def match(self, id_: str, kind: str, names: Iterable[str | None]) -> Entry | None:
        """`names` are the ids and names of all that the finding is about."""
        rest, about = id_.lower().partition(":")[2], {name.lower() for name in names if name}
        found = [
            entry
            for key in (rest, *sorted(about), kind)
            for entry in self._by_key.get(key, ())
            if entry.id in (None, rest) and entry.kind in (None, kind) and entry.subject in (None, *about)
        ]
        self.used.update(entry.label for entry in found)
        return next(iter(found), None)


def expired_notes(entries: Iterable[Entry], today: date, name: str) -> list[str]:
    return [
        f"{name}: the entry for {entry.label} ended on {entry.until}, so its findings count again."
        for entry in entries
        if entry.expired(today)
    ]


def unused_notes(
    entries: Iterable[Entry], used: Collection[str], today: date, name: str, *, every_step: bool
) -> list[str]:
    advice = "Mend it, or remove it." if every_step else "A step that did not look may still find it."
    return [
        f"{name}: the entry for {entry.label} matches no finding of this run. {advice}"
        for entry in entries
        if entry.label not in used and not entry.expired(today)
    ]
