"""The commands that we print: their arguments, and which lines of an answer are commands."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

RUN = "ansible-playbook stacktidy.cleanup.run"
PLAIN = re.compile(r"[\w./:@~+-]+")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')


class CommandLine(str):
    """A line that we wrote as a command. A tenant's text may look like a command, but never has this type."""

    __slots__ = ()


def with_commands(key: str, lines: Sequence[str]) -> dict[str, list[str]]:
    """Return the lines as plain text under `key`, and the commands among them under "commands"."""
    commands = (line.strip() for line in lines if isinstance(line, CommandLine))
    return {key: list(map(str, lines)), "commands": list(dict.fromkeys(commands))}


def as_arguments(name: str, value: object, *, template: bool = False) -> list[str]:
    """Return the arguments that set a variable. Ansible splits name=value at spaces, and reads braces as a template."""
    parts = value if isinstance(value, list) else [value]
    if parts and all(isinstance(part, (str, int)) and PLAIN.fullmatch(str(part)) for part in parts):
        return ["-e", f"{name}={','.join(map(str, parts))}"]
    text = json.dumps({name: value}, default=str, ensure_ascii=False)
    return ["-e", text if template else _QUOTED.sub(lambda one: f"!unsafe {one[0]}" if "{" in one[0] else one[0], text)]
