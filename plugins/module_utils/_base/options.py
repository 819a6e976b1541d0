"""An option's declaration, and a task's values."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .errors import CleanupError
from .naming import PREFIX
from .times import Cutoff
from .values import parse_uuids

Check = Callable[[Any, str], object]
"""Takes a value and the name to call it by, and raises a CleanupError if the value is bad."""
MOST = 1_000_000_000


@dataclass(frozen=True)
class Option:
    """A module's option. With `role`, it is a variable of the role too."""

    name: str
    type: str
    default: Any = None
    role: str | None = None
    """The variable's description."""
    renamed: str | None = None
    """The variable's name after the prefix, if it is not the option's."""
    check: Check | None = None
    safer: Callable[[Any, Any], Any] | None = None
    """Of two values, the one that destroys less. An option that has this is kept in a plan."""
    milder: Mapping[str, str] = field(default_factory=dict)
    """For a switch: what each action that it allows becomes without it."""
    elements: str | None = None
    choices: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    required: bool = False
    no_log: bool | None = None
    never_blank: bool = False
    """Leaving it out destroys more, so a null must not pass for that."""
    on_alone: bool = False
    """For a switch: it is on by default in a module that is called directly, and off in the role."""

    @property
    def key(self) -> str:
        """Its name among the role's settings and in a plan."""
        return self.renamed or self.name

    @property
    def variable(self) -> str:
        return PREFIX + self.key

    @property
    def is_path(self) -> bool:
        return "path" in (self.type, self.elements)

    def validate(self, value: Any, name: str) -> None:
        if self.check and value is not None:
            self.check(value, name)

    def spec(self) -> dict[str, Any]:
        """As Ansible wants it."""
        facts = {"type": self.type, "elements": self.elements, "default": self.default, "no_log": self.no_log}
        lists = {"choices": list(self.choices), "aliases": list(self.aliases), "required": self.required}
        return {**{k: v for k, v in facts.items() if v is not None}, **{k: v for k, v in lists.items() if v}}


def between(least: float, most: float) -> Check:
    def check(value: float, name: str) -> None:
        if not least <= value <= most:
            raise CleanupError(f"{name}: {value} is not between {least} and {most}. Give a number in that range.")

    return check


def union(one: list[str], other: list[str]) -> list[str]:
    return list(dict.fromkeys([*one, *other]))


@dataclass(frozen=True)
class Options:
    """A task's values, each of which has passed its option's check."""

    values: Mapping[str, Any]
    check_mode: bool

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def path(self, name: str) -> Path | None:
        return Path(self[name]) if self[name] else None

    def required_path(self, name: str) -> Path:
        if not self[name]:
            raise CleanupError(f"{name}: give a path.")
        return Path(self[name])

    def uuids(self, name: str) -> frozenset[str] | None:
        return None if self[name] is None else frozenset(parse_uuids(self[name], name))

    def cutoff(self, age: str = "older_than", date: str = "before") -> Cutoff:
        return Cutoff.from_age(self[age] or "", age) if self[date] is None else Cutoff.from_date(self[date], date)
