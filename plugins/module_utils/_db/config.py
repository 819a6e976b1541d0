"""Reads nova.conf in the same way as oslo.config.

Errors give the number of a line but never its text, because the text may contain a password.
"""

from __future__ import annotations

import os
import re
import string
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .._base.errors import CleanupError
from .._base.files import file_errors, read_text

DEFAULT_PATHS = ("/etc/nova/nova.conf", "/etc/nova/nova.conf.d")
DEFAULT_CONFIG_DIR = Path("/etc/nova-cleanup")
POLICY_SECTION, POLICY_FOLDER = "nova_cleanup", "policy.d"
MAX_FILE_BYTES = 16 << 20
_MAX_NESTING = 10
_MAX_VALUE_LENGTH = 1 << 16
_ASSIGNMENT = re.compile(r"([^=:]+)[=:](.*)")

Key = tuple[str, str]


class PolicyLine(NamedTuple):
    file: Path
    key: str
    value: str


class _Template(string.Template):
    idpattern = r"[_a-z][._a-z0-9]*"


class NovaConfig:
    def __init__(self) -> None:
        self._values: dict[Key, str] = {}
        self.policy_lines: list[PolicyLine] = []
        """Every line of the policy, in any file. None of them replaces another."""
        self.policy_folders: list[Path] = []

    @classmethod
    def read(cls, paths: Sequence[str] | None, *, defaults: bool = True) -> NovaConfig:
        """Read the files in order, so that later values replace earlier ones.

        With `defaults`, also read Nova's usual paths if `paths` is None or names only a policy.
        """
        config = cls()
        for path in paths or ():
            config._add(Path(path))
        only_policy = not config.of_nova and (config.policy_lines or config.policy_folders)
        if defaults and (paths is None or only_policy):
            for path in [path for path in DEFAULT_PATHS if os.path.lexists(path)] or DEFAULT_PATHS:
                config._add(Path(path))
        return config

    @property
    def of_nova(self) -> bool:
        """Whether any setting of Nova's own was read."""
        return bool(self._values)

    def _add(self, path: Path) -> None:
        files = _files(path)
        if path.name == POLICY_FOLDER:
            self.policy_folders.append(path)
            return
        # The schedule's config folder. Nova's own folder has config files, and its policy.d is about access rights.
        if not files and (path / POLICY_FOLDER).is_dir():
            self.policy_folders.append(path / POLICY_FOLDER)
        for file in files:
            for key, value in parse(file, "Nova config"):
                if re.sub("[^a-z]", "", key[0]) == POLICY_SECTION.replace("_", ""):
                    self.policy_lines.append(PolicyLine(file, key[1], value))
                else:
                    self._values[key] = value

    def get(self, section: str, name: str) -> str | None:
        # Remember each option's value. Otherwise a few lines that each name the next many times would never end.
        @cache
        def resolve(key: Key, depth: int) -> str | None:
            return self._resolve(key, f"[{section}] {name}", depth, resolve)

        return resolve((section, name), _MAX_NESTING) or None

    def _resolve(self, key: Key, wanted: str, depth: int, resolve: Callable[[Key, int], str | None]) -> str | None:
        value = os.environ.get(f"OS_{key[0]}__{key[1]}".upper(), self._values.get(key))
        if value is None:
            return None

        length = 0

        def substitute(match: re.Match[str]) -> str:
            nonlocal length
            name = match["named"] or match["braced"]
            if not name:
                return "$"
            section, _dot, option = name.rpartition(".")
            for source in [(section, option)] if section else [(key[0], option), ("DEFAULT", option)]:
                found = resolve(source, depth - 1) if depth else None
                if found is not None:
                    length += len(found)
                    return found if length <= _MAX_VALUE_LENGTH else ""
            raise CleanupError(
                f"Nova config: {wanted} has a $ before a name that these files do not set, or that refers to itself. "
                "The value cannot be read. Set that option, or write a literal dollar sign as $$."
            )

        value = _Template.pattern.sub(substitute, value.replace(r"\$", "$$"))
        if max(length, len(value)) > _MAX_VALUE_LENGTH:
            raise CleanupError(
                f"Nova config: {wanted} is longer than {_MAX_VALUE_LENGTH} characters, so it cannot be used. Shorten "
                "the value."
            )
        return value


def _files(path: Path) -> list[Path]:
    with file_errors("read the Nova config", path):
        if not path.is_dir():
            return [path]
        # Do not use glob here: it treats a folder that it cannot read as an empty folder.
        return sorted(file for file in path.iterdir() if file.suffix == ".conf" and not file.name.startswith("."))


def parse(file: Path, what: str) -> Iterator[tuple[Key, str]]:
    text = read_text(file, what, MAX_FILE_BYTES)
    section: str | None = None
    key: Key | None = None
    value = ""
    for number, line in enumerate(map(str.rstrip, text.split("\n")), 1):
        where = f"{what[0].upper()}{what[1:]} {file}, line {number}"
        if line.startswith((" ", "\t")):
            if not key:
                raise CleanupError(
                    f"{where} is indented, but Nova allows that only to continue a value. The file cannot be read "
                    "until you remove the indent."
                )
            value += "\n" + line.lstrip()
            continue
        if key:
            yield key, value
            key = None
        if not line or line.startswith(("#", ";")):
            continue
        if line.startswith("["):
            if not line.endswith("]") or line == "[]":
                raise CleanupError(
                    f"{where} is not a whole [section] heading. The file cannot be read until you fix that line."
                )
            section = "DEFAULT" if line == "[DEFAULT]" else line[1:-1].lower()
        elif section and (assignment := _ASSIGNMENT.fullmatch(line)):
            key, value = (section, assignment[1].strip()), _unquoted(assignment[2].strip())
        else:
            raise CleanupError(
                f"{where} is not a 'name = value' line under a [section] heading. The file cannot be read until you "
                "fix that line."
            )
    if key:
        yield key, value


def _unquoted(value: str) -> str:
    return value[1:-1] if value.startswith(("'", '"')) and value[0] == value[-1] else value
