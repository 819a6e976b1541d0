"""Helpers for every explanation: they ask a database or service that may be down, and format ids and dates."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path

from .._base.budget import OutOfTimeError
from .._base.commands import CommandLine
from .._base.errors import CleanupError
from .._cloud.cinder import SERVICE_TYPES
from .._cloud.cloud import Cloud
from .._db.deployment import Cell, Deployment
from .._engine.services import Services
from .._hypervisors.witness import Hypervisors

CINDER, NEUTRON, PLACEMENT = "Cinder", "Neutron", "Placement"
_WIDTH, _MOST_ITEMS, _LONGEST_NAME = 110, 5, 64
_PLAIN_NAME = re.compile(r"[\w.@-]+( [\w.@-]+)*")


@dataclass
class Chapter:
    """The part of an explanation that is about one thing, such as one server or one volume."""

    title: str = ""
    name: str | None = None
    facts: list[str] = field(default_factory=list)
    says: dict[str, str] = field(default_factory=dict)
    """What each database or service says, by its name."""
    servers: list[str] = field(default_factory=list)
    """The servers that are related to this thing."""
    hints: list[str] = field(default_factory=list)
    """Advice about faults that no step looks for."""

    def lines(self) -> list[str]:
        body = [*self.facts, *(f"{place}: {text}" for place, text in self.says.items())]
        return [self.title, *(line for text in body for line in wrapped(text, "  "))]


@dataclass
class Teller:
    deployment: Deployment
    services: Services
    use_cloud: bool
    export_dir: Path | None
    hypervisors: Hypervisors
    not_checked: dict[str, str] = field(default_factory=dict)
    """Why each of these places could not be read. A place that has failed is not asked again."""
    _introduced: set[str] = field(default_factory=set)

    def ask(self, chapter: Chapter, place: str, read: Callable[[], Iterable[str]], nothing: str = "nothing") -> None:
        if place not in self.not_checked:
            try:
                chapter.says[place] = f"{listed(list(read()), '; ') or nothing}."
                return
            except OutOfTimeError:
                raise
            except CleanupError as error:
                self.not_checked[place] = str(error)
        chapter.says[place] = "not checked."

    def ask_cells(self, chapter: Chapter, read: Callable[[Cell], Iterable[str]]) -> None:
        """Ask every cell. The cells that have nothing share one line, because there may be dozens of them."""
        empty = []
        for cell in self.deployment.cells:
            self.ask(chapter, place := f"Cell {cell.label}", partial(read, cell))
            if chapter.says[place] == "nothing.":
                empty.append(cell.label)
                del chapter.says[place]
        if empty:
            chapter.says[f"Cell{'s' if len(empty) > 1 else ''} {', '.join(empty)}"] = "nothing."

    def ask_cloud(
        self, chapter: Chapter, place: str, read: Callable[[Cloud], Iterable[str]], nothing: str = "nothing"
    ) -> None:
        def logged_in() -> Iterable[str]:
            if not self.use_cloud:
                raise CleanupError("The steps that use OpenStack's APIs are switched off.")
            cloud = self.services.login()
            absent = place == CINDER and not cloud.service_types & SERVICE_TYPES
            return ["this cloud does not have this service"] if absent else read(cloud)

        self.ask(chapter, place, logged_in, nothing)

    def owner(self, kind: str, id_: str | None) -> str:
        """Return the words for a project or a user. If it has a name, its id is shown only the first time."""
        if not id_:
            return f"an unknown {kind}"
        name, again = self.services.name(kind, id_) if self.use_cloud else None, id_ in self._introduced
        self._introduced.add(id_)
        return f"{kind} {name if name and again else titled(name, id_)}"


def titled(name: str | None, id_: str) -> str:
    """Return the name with the id. Tenants choose names, so quote any that could look like our text or a command."""
    if not name:
        return id_
    name = f"{name[:_LONGEST_NAME]}..." if len(name) > _LONGEST_NAME else name
    return f"{name if _PLAIN_NAME.fullmatch(name) else repr(name)} ({id_})"


def when(moment: datetime | str | None) -> str:
    """Return the words for a date and time. If `moment` is text, it must be in ISO 8601 and UTC."""
    return f"on {str(moment)[:10]} at {str(moment)[11:16]} UTC" if moment else "at an unknown time"


def listed(items: Sequence[str], separator: str = ", ") -> str:
    more = [f"and {len(items) - _MOST_ITEMS:,} more"] if len(items) > _MOST_ITEMS else []
    return separator.join([*items[:_MOST_ITEMS], *more])


def wrapped(text: str, indent: str) -> list[str]:
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=f"{indent}  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def advised(text: str, indent: str) -> list[str]:
    """Wrap the text, and put a final command on its own line so that it can be copied.

    Do not use this for text that contains names which a tenant chose.
    """
    prose, mark, command = text.rpartition("run: ")
    return [*wrapped(prose + mark, indent), CommandLine(f"{indent}    {command}")] if mark else wrapped(text, indent)
