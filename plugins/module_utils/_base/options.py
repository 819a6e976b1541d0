"""How an option is declared, and the option values of one task."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .errors import CleanupError
from .naming import PREFIX
from .values import parse_uuids

Settings = Mapping[str, Any]
"""The values of options or variables, by name. Each has passed its option's check."""
Check = Callable[[Any, str], object]
"""Takes a value and the name to use in messages. Raises a CleanupError if the value is not valid."""
MOST = 1_000_000_000


@dataclass(frozen=True)
class Option:
    """A module's option. If `role` is set, the option is also a variable of the role."""

    name: str
    type: str
    default: Any = None
    role: str | None = None
    """The description of the role's variable."""
    renamed: str | None = None
    """The variable's name after the prefix, if it differs from the option's name."""
    check: Check | None = None
    safer: Callable[[Any, Any], Any] | None = None
    """Returns whichever of two values destroys less. A plan stores every option that has this function."""
    milder: Mapping[str, str] = field(default_factory=dict)
    """For a switch: maps each action that the switch allows to the action that is used when the switch is off."""
    elements: str | None = None
    choices: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    required: bool = False
    no_log: bool | None = None
    never_blank: bool = False
    """Reject a null. Leaving this option out destroys more, so a null must not count as leaving it out."""
    quoted: bool = False
    """Reject an entry that is not text. YAML reads 0123 as the number 83, which names something else."""
    on_alone: bool = False
    """For a switch: the default is on when the module is called directly, and off in the role."""

    @property
    def key(self) -> str:
        """The option's name in the role's settings and in a plan."""
        return self.renamed or self.name

    @property
    def variable(self) -> str:
        return PREFIX + self.key

    @property
    def is_path(self) -> bool:
        return "path" in (self.type, self.elements)

    def validate(self, value: object, name: str) -> None:
        if self.never_blank and self.type == "list" and value == "":
            raise CleanupError(f"{name} has no value. Give a list, or leave it out to work on everything.")
        if self.check and value is not None:
            self.check(value, name)

    def require_text(self, given: object, name: str) -> None:
        """Check a value before Ansible turns it into text."""
        if self.quoted:
            for entry in given if isinstance(given, list) else [given]:
                if not (entry is None or isinstance(entry, str)):
                    raise CleanupError(f"{name}: YAML has read an entry as {entry}, and not as text. Put it in quotes.")

    def spec(self) -> dict[str, object]:
        """Return the option's entry for Ansible's argument spec."""
        facts = {"type": self.type, "elements": self.elements, "default": self.default, "no_log": self.no_log}
        lists = {"choices": list(self.choices), "aliases": list(self.aliases), "required": self.required}
        return {**{k: v for k, v in facts.items() if v is not None}, **{k: v for k, v in lists.items() if v}}


def between(least: float, most: float) -> Check:
    def check(value: float, name: str) -> None:
        if not least <= value <= most:
            raise CleanupError(
                f"{name}: {value} is not between {least} and {most}, so it cannot be used. Give a number in that range."
            )

    return check


def union(one: list[str], other: list[str]) -> list[str]:
    return list(dict.fromkeys([*one, *other]))


def lower_limit(one: int, other: int) -> int:
    """Return the lower of two limits. -1 means no limit."""
    return max(one, other) if -1 in (one, other) else min(one, other)


@dataclass(frozen=True)
class Options:
    """The option values of one task. Each value has passed its option's check."""

    values: Settings
    check_mode: bool

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def path(self, name: str) -> Path | None:
        return Path(self[name]) if self[name] else None

    def required_path(self, name: str) -> Path:
        if not self[name]:
            raise CleanupError(f"{name}: the value is empty, and the task cannot run without it. Give a path.")
        return Path(self[name])

    def uuids(self, name: str) -> frozenset[str] | None:
        return None if self[name] is None else frozenset(parse_uuids(self[name], name))
