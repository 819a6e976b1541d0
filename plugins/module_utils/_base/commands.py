"""Marks the lines of an answer that are commands, so that the role can also show them ready to copy."""

from __future__ import annotations

from collections.abc import Sequence

RUN = "ansible-playbook stacktidy.cleanup.run"


class CommandLine(str):
    """A line that we wrote as a command. A tenant's text may look like a command, but never has this type."""

    __slots__ = ()


def with_commands(key: str, lines: Sequence[str]) -> dict[str, list[str]]:
    """Return the lines as plain text under `key`, and the commands among them under "commands"."""
    commands = (line.strip() for line in lines if isinstance(line, CommandLine))
    return {key: list(map(str, lines)), "commands": list(dict.fromkeys(commands))}
