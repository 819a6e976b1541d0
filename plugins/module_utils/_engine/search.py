"""A search for a subject: what it has found, where it has looked, and how to say so."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from .._base.budget import OutOfTimeError
from .._base.errors import CleanupError
from .._base.naming import named
from .._base.result import shortened
from .._cloud.cloud import Cloud
from .subject import (
    SERVER,
    Subject,
)

API_DATABASE, SHADOW_TABLES = "the API database", "the shadow tables"
Login = Optional[Callable[[], Cloud]]
"""With None, only Nova's databases are searched."""
_MOST_LISTED = 20
_UNKNOWN_ID = (
    "So we cannot tell what it is the id of. We know the ids of servers, projects, volumes, their attachments and "
    "snapshots, ports, floating IPs, images, server groups, migrations and resource providers. We did not look for "
    "other kinds. This one may be of such a kind, of another region, or of something that no longer exists."
)


class Match(NamedTuple):
    subject: Subject
    about: str = ""
    """A description that tells this match from others with the same name."""

    @property
    def spelled(self) -> str:
        """The subject that the operator can give to select exactly this match."""
        return self.subject.id if self.subject.type == SERVER else str(self.subject)


@dataclass
class Search:
    text: str
    matches: list[Match] = field(default_factory=list)
    looked: list[str] = field(default_factory=list)
    not_checked: dict[str, str] = field(default_factory=dict)
    """Why each of these places could not be read."""
    by_id: bool = False
    wanted: str = ""
    """Completes "We did not find"."""
    hint: str = _UNKNOWN_ID
    """What to say if nothing is found."""
    fallback: Subject | None = None
    """What a run is about if nothing is found. An earlier run may have removed the last record of an id."""

    def ask(self, place: str, find: Callable[[], Iterable[Match]]) -> None:
        if place in self.not_checked or (self.by_id and self.matches):
            return
        try:
            known = {one.subject for one in self.matches}
            self.matches += {one.subject: one for one in find() if one.subject not in known}.values()
            if place not in self.looked:
                self.looked.append(place)
        except OutOfTimeError:
            raise
        except CleanupError as error:
            self.not_checked[place] = str(error)
            self.looked = [one for one in self.looked if one != place]

    def nothing_found(self) -> list[str]:
        return [
            f"We did not find {self.wanted}. We looked in {', '.join(self.looked) or 'no place'}.",
            *filter(None, [self.hint]),
            *(f"Not checked: {place}. {why}" for place, why in self.not_checked.items()),
        ]

    def several_found(self) -> list[str]:
        listed = shortened([f"{one.spelled}: {one.about}" for one in self.matches], _MOST_LISTED)
        return [f"{len(self.matches)} things match {self.text!r}. Give one of these as the subject.", *listed]

    def only_match(self) -> Subject:
        """Return the one subject for a run, or raise an error."""
        if len(self.matches) == 1 and (self.by_id or not self.not_checked):
            return self.matches[0].subject
        if self.fallback and not (self.matches or self.not_checked):
            return self.fallback
        lines = self.several_found() if len(self.matches) > 1 else self.nothing_found()
        if len(self.matches) == 1:
            lines[0] = (
                f"Something else may also match {self.text!r}, because not every place could be checked. To "
                f"select the one match that was found, give {self.matches[0].spelled} as the subject."
            )
        raise CleanupError(f"{named('subject')}: {' '.join(lines)}")
