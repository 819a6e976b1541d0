"""The parts that every explanation is made of: chapters, names, dates and wrapped lines. It does no I/O."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, TypeVar, Union

from .._base.commands import CommandLine
from .._base.reasons import Reason
from .._base.result import shortened

CINDER, GLANCE, NEUTRON, PLACEMENT = "Cinder", "Glance", "Neutron", "Placement"
_WIDTH, _MOST_ITEMS, _LONGEST_NAME, _MOST_LINES = 110, 5, 64, 1000
_PLAIN_NAME = re.compile(r"[\w.@-]+( [\w.@-]+)*")


T = TypeVar("T")
Answer = Union[Sequence[T], str]
"""What a database or a service has. A text says why there is no answer."""
NOT_READ = "not checked"


def items(answer: Answer[T]) -> Sequence[T]:
    return () if isinstance(answer, str) else answer


class Trouble(NamedTuple):
    """Something that is plainly wrong, whether or not a step has a finding."""

    text: str
    advice: str = ""
    """Given only if no step has a finding, because a step knows better."""
    command: str | None = None
    unknown_to_steps: bool = False
    """No finding can be about this, so its advice is always given."""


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
    hints: list[Reason] = field(default_factory=list)
    """Advice about faults that no step looks for."""
    troubles: list[Trouble] = field(default_factory=list)
    blocks: list[str] = field(default_factory=list)
    """What is meant to be so, and makes a service refuse some requests."""
    lists: dict[str, list[str]] = field(default_factory=dict)
    """Things that get a line each, by their heading."""

    def say(self, place: str, answer: Answer[T], words: Callable[[T], Iterable[str]], nothing: str = "nothing") -> None:
        texts = [answer] if isinstance(answer, str) else [text for item in answer for text in words(item)]
        self.says[place] = f"{listed(texts, '; ') or nothing}."

    def say_cells(self, answers: Mapping[str, Answer[T]], words: Callable[[T], Iterable[str]]) -> None:
        """The cells that have nothing share one line, because there may be dozens of them."""
        for label, answer in answers.items():
            if answer:
                self.say(f"Cell {label}", answer, words)
        if empty := [label for label, answer in answers.items() if not answer]:
            self.says[f"Cell{'s' if len(empty) > 1 else ''} {', '.join(empty)}"] = "nothing."

    def lines(self) -> list[str]:
        body = [*self.facts, *(f"{place}: {text}" for place, text in self.says.items())]
        lines = [self.title, *(line for text in body for line in wrapped(text, "  "))]
        for heading, things in self.lists.items():
            lines += [
                f"  {heading}:",
                *(line for text in shortened(things, _MOST_LINES) for line in wrapped(text, "    ")),
            ]
        return lines


@dataclass
class Owners:
    """The names of projects and users, by their kind and id."""

    names: dict[tuple[str, str], str | None] = field(default_factory=dict)
    _introduced: set[str] = field(default_factory=set)

    def words(self, kind: str, id_: str | None) -> str:
        """If it has a name, its id is shown only the first time."""
        if not id_:
            return f"an unknown {kind}"
        name, again = self.names.get((kind, id_)), id_ in self._introduced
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


def advised(text: str, command: str | None, indent: str) -> list[str]:
    """Wrap the text, and put the command on its own line so that it can be copied."""
    return [*wrapped(text, indent), CommandLine(f"{indent}    {command}")] if command else wrapped(text, indent)
