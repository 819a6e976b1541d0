"""Accepted findings: those that the operator knows about and has chosen to leave. It does no I/O."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from difflib import get_close_matches
from typing import NamedTuple

from .._base.errors import CleanupError
from .._base.host_names import short_name
from .._base.options import Option
from .._base.result import Values
from .._base.times import parse_date
from .._base.values import as_uuid
from .catalog import ALL_KINDS, KINDS_OF

_MAX_ENTRIES = 10_000
_SELECTORS = ("id", "kind", "subject")
_KEYS = (*_SELECTORS, "reason", "until")
_ANY_UUID = re.compile(r"\{?\b([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\b\}?")
_BROKEN_UUID = re.compile(r"[0-9a-f]{5,9}-[0-9a-f]{3,5}-[0-9a-f.\u2026-]*|[0-9a-f-]{28,40}")
_TYPE = re.compile(r"^(server|instance|volume|attachment|port|migration|provider|host|urn:uuid): *")


class Entry(NamedTuple):
    """One entry of the accepted list. A finding matches only if it matches every selector that is set."""

    label: str
    id: str | None
    """The finding's id without its action. Otherwise, enabling deletes would turn an accepted release into a delete."""
    kind: str | None
    subject: str | None
    reason: str
    until: date | None

    @property
    def text(self) -> str:
        return f"Accepted{f' until {self.until}' if self.until else ''}: {self.reason}"

    @property
    def servers(self) -> list[str]:
        """The UUIDs in this entry that may belong to a server."""
        return [uuid for text in (self.subject, (self.id or "").rpartition(":")[2]) if (uuid := as_uuid(text))]

    def expired(self, today: date) -> bool:
        return bool(self.until and self.until < today)


def parse(entries: Sequence[Values], name: str) -> list[Entry]:
    if len(entries) > _MAX_ENTRIES:
        raise CleanupError(
            f"{name}: there are {len(entries)} entries, and the limit is {_MAX_ENTRIES}. Use fewer entries: one entry "
            "with a kind or a subject can accept many findings."
        )
    return [_entry(entry, f"{name}, entry {number}") for number, entry in enumerate(entries, 1)]


def _entry(given: Values, where: str) -> Entry:
    if not isinstance(given, Mapping):
        raise CleanupError(
            f"{where}: the entry is not a dictionary. Give a dictionary with a reason, and with an id, a kind or a "
            "subject."
        )
    if unknown := [str(key) for key in given if key not in _KEYS]:
        raise CleanupError(
            f"{where}: there is no key {unknown[0]}, so the entry cannot be used. Use only these keys: "
            f"{', '.join(_KEYS)}."
        )
    if several := [key for key, value in given.items() if isinstance(value, (list, dict))]:
        raise CleanupError(
            f"{where}: {several[0]} takes a single value, so the entry cannot be used. For several values, write "
            "several entries."
        )
    if numbers := [key for key in _SELECTORS if not isinstance(given.get(key), (str, type(None)))]:
        raise CleanupError(
            f"{where}: YAML has read {numbers[0]} as {given[numbers[0]]}, and not as text. Put it in quotes."
        )
    texts = {key: "" if value is None else str(value).strip() for key, value in given.items()}
    selectors = {key: texts[key] for key in _SELECTORS if key in texts}
    if not (selectors and all(selectors.values())):
        raise CleanupError(
            f"{where}: the entry does not say which findings it accepts. You must give an id, a kind or a subject, "
            "and leave none of them empty."
        )
    if not texts.get("reason"):
        raise CleanupError(
            f"{where}: the entry has no reason. You must give a reason, so that the next person knows why the finding "
            "is accepted."
        )
    id_, kind, subject = (_plain(selectors.get(key, "")) for key in _SELECTORS)
    if id_ and id_.count(":") < 2:
        raise CleanupError(
            f"{where}: {id_!r} is not a finding's id, so it would match nothing. A finding's id looks like "
            "action:resource:instance_uuid. To accept the findings of a server, a volume or a port, give its id as "
            "subject."
        )
    return Entry(
        " and ".join(f"{key} {text}" for key, text in selectors.items()),
        ":".join(_one_thing(part, where) for part in id_.split(":")[1:]) or None,
        _kind(kind, where) if kind else None,
        _one_thing(_TYPE.sub("", subject), where) or None,
        texts["reason"],
        parse_date(texts["until"], f"{where}, until").date() if texts.get("until") else None,
    )


def _plain(text: str) -> str:
    """Return the text in lower case, with each UUID as Nova writes it. A project's id gets dashes too."""
    return _ANY_UUID.sub(r"\1-\2-\3-\4-\5", text.lower())


def _one_thing(text: str, where: str) -> str:
    several = len(_ANY_UUID.findall(text)) > 1 or (_ANY_UUID.search(text) and "," in text)
    if several or "*" in text or text.startswith("project:") or (_BROKEN_UUID.fullmatch(text) and not as_uuid(text)):
        raise CleanupError(
            f"{where}: {text!r} is not one whole id, nor the name of a server, a volume, a port or a host. So it would "
            "match nothing. Copy the id from the report, and write one entry for each."
        )
    return text


def _kind(text: str, where: str) -> str:
    kind = re.sub("[ -]", "_", text)
    if kind in ALL_KINDS:
        return kind
    meant = KINDS_OF.get(kind) or get_close_matches(kind, ALL_KINDS) or ALL_KINDS
    what = "is the name of a step, and not" if kind in KINDS_OF else "is not"
    raise CleanupError(
        f"{where}: {text} {what} a kind of finding, so it would match nothing. Give {' or '.join(meant)}."
    )


ACCEPTED = Option(
    "accepted",
    "list",
    elements="dict",
    role=(
        "Findings that you know about and want to leave as they are. They are not fixed, are listed separately and "
        "are not counted. Each entry has an C(id), a C(kind) or a C(subject), and a C(reason). It may also have "
        "C(until), the last day on which it applies. The servers of accepted findings are neither archived nor "
        "purged."
    ),
    check=parse,
    safer=lambda one, other: [*one, *(entry for entry in other if entry not in one)],
)


class Accepted:
    """The entries that have not expired."""

    def __init__(self, entries: Iterable[Entry], today: date) -> None:
        self._by_key: dict[str | None, list[Entry]] = defaultdict(list)
        for entry in entries:
            if not entry.expired(today):
                self._by_key[entry.id or entry.subject or entry.kind].append(entry)
                if entry.subject and not entry.id:  # one service has a host's short name, and another its full name
                    short = f"host:{short_name(entry.subject)}"
                    self._by_key[short].append(entry._replace(subject=short))
        self.used: set[str] = set()
        """The labels of the entries that have matched a finding."""

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def match(self, id_: str, kind: str, names: Iterable[str | None]) -> Entry | None:
        """Return the first entry that matches. `names` are the ids and names of everything the finding is about."""
        rest, about = _plain(id_).partition(":")[2], {_plain(name) for name in names if name}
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
        f"{name}: the entry for {entry.label} ended on {entry.until}, so its findings are no longer accepted. Extend "
        "its until date, or remove the entry."
        for entry in entries
        if entry.expired(today)
    ]


def unused_notes(
    entries: Iterable[Entry], used: Collection[str], today: date, name: str, *, every_step: bool
) -> list[str]:
    advice = (
        "Correct the entry, or remove it."
        if every_step
        else "It may still match a finding of a step that did not look in this run."
    )
    return [
        f"{name}: the entry for {entry.label} matches no finding of this run, so it accepted nothing. {advice}"
        for entry in entries
        if entry.label not in used and not entry.expired(today)
    ]
