"""The policy: the retention and the holds that belong to the cloud, and that every command obeys.

A policy only keeps. It never gives a call an age that the call lacks, so it can never make a call destroy more.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from .._base.errors import CleanupError
from .._base.files import file_errors
from .._base.naming import named
from .._base.options import Settings, lower_limit, union
from .._base.result import some_of
from .._base.times import longer_age, now, parse_age, parse_date
from .._base.values import parse_uuids
from .._db.config import DEFAULT_CONFIG_DIR, DEFAULT_PATHS, POLICY_FOLDER, POLICY_SECTION, NovaConfig, PolicyLine, parse

ARCHIVE_AGE, PURGE_AGE = "archive_older_than", "purge_older_than"
HOLDS = PROJECTS, INSTANCES = "exclude_projects", "exclude_instances"
LIMIT = "max_purge"
_KEYS = (ARCHIVE_AGE, PURGE_AGE, *HOLDS, LIMIT)
_ENTRY = re.compile(r"([^\s,]+)(?:\s+until\s+([^\s,]+))?")
_PROJECT_ID = re.compile(r"[\w.@-]{1,255}", re.ASCII)


class PolicyChange(NamedTuple):
    """A value that the policy changed. For a list, `applied` has only the entries that the policy added."""

    option: str
    key: str
    given: Any
    applied: Any

    def note(self) -> str:
        name = named(self.option, self.key)
        if self.key in HOLDS:
            return f"The policy added {some_of(self.applied)} to {name}."
        return f"The policy changed {name} from {self.given} to {self.applied}."


class Policy(NamedTuple):
    archive_older_than: str | None = None
    purge_older_than: str | None = None
    exclude_projects: list[str] = []  # noqa: RUF012 - never changed in place
    exclude_instances: list[str] = []  # noqa: RUF012
    max_purge: int = -1
    files: list[str] = []  # noqa: RUF012

    @classmethod
    def read(cls, config: NovaConfig) -> Policy:
        folders = dict.fromkeys([*config.policy_folders, DEFAULT_CONFIG_DIR / POLICY_FOLDER])
        try:
            usual = NovaConfig.read(list(filter(_may_read, DEFAULT_PATHS)), defaults=False)
            lines = [
                *config.policy_lines,
                *usual.policy_lines,
                *(line for folder in folders for line in _lines_in(folder)),
            ]
            return reduce(cls.joined, map(_of_line, lines), cls())
        except CleanupError as error:
            raise CleanupError(f"The policy cannot be read, so nothing is archived or purged. {error}") from None

    def joined(self, other: Policy) -> Policy:
        """Return the policy that keeps all that either of the two keeps."""

        def longer(one: str | None, two: str | None) -> str | None:
            return longer_age(one, two) if one and two else one or two

        return Policy(
            longer(self.archive_older_than, other.archive_older_than),
            longer(self.purge_older_than, other.purge_older_than),
            union(self.exclude_projects, other.exclude_projects),
            union(self.exclude_instances, other.exclude_instances),
            lower_limit(self.max_purge, other.max_purge),
            union(self.files, other.files),
        )

    def changes(self, values: Settings) -> Iterator[PolicyChange]:
        """Yield what must change in a module's holds and limit. `values` has every option of that module."""
        for key in (key for key in HOLDS if key in values):
            given = set(values[key] or ())
            if added := [entry for entry in getattr(self, key) if entry not in given]:
                yield PolicyChange(key, key, values[key] or [], added)
        if LIMIT in values and (limit := lower_limit(values[LIMIT], self.max_purge)) != values[LIMIT]:
            yield PolicyChange(LIMIT, LIMIT, values[LIMIT], limit)

    def as_text(self) -> str:
        """Return the policy as the section of a config file."""
        values = {key: ",\n    ".join(value) if isinstance(value, list) else value for key, value in zip(_KEYS, self)}
        lines = (f"{key} = {value}\n" for key, value in values.items() if value not in (None, "", -1))
        return f"[{POLICY_SECTION}]\n{''.join(lines)}"


def with_changes(values: Settings, changes: list[PolicyChange]) -> Settings:
    new = {one.option: [*one.given, *one.applied] if one.key in HOLDS else one.applied for one in changes}
    return {**values, **new}


def _may_read(path: str) -> bool:
    """Nova's usual files count even if the call names others, unless this user is kept out of them."""
    return os.access(path, os.R_OK) and all(os.access(file, os.R_OK) for file in Path(path).glob("*.conf"))


def _lines_in(folder: Path) -> Iterator[PolicyLine]:
    """Read every file, whatever its suffix: a hold in a file with the wrong name must not be lost."""
    files: list[Path] = []
    with file_errors("read the folder", folder), suppress(*() if folder.is_symlink() else [FileNotFoundError]):
        files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    for file in files:
        for (section, key), value in parse(file, "policy file"):
            if section != POLICY_SECTION:
                raise CleanupError(f"{file} has a section [{section}]. Put its lines under [{POLICY_SECTION}].")
            yield PolicyLine(file, key, value)


def _of_line(line: PolicyLine) -> Policy:
    file, key, text = line
    where = f"{file}, {key}"
    value: Any = text.strip()
    if key in (ARCHIVE_AGE, PURGE_AGE):
        parse_age(text, where)
    elif key == INSTANCES:
        value = parse_uuids(_entries(text, where), where)
    elif key == PROJECTS:
        value = _entries(text, where)
        if bad := [entry for entry in value if not _PROJECT_ID.fullmatch(entry)]:
            raise CleanupError(f"{where}: {bad[0]!r} is not a project's id. Give ids, with commas between them.")
    elif key == LIMIT:
        if not re.fullmatch("-1|[0-9]{1,10}", value):
            raise CleanupError(f"{where}: cannot read {text!r}. Give a number of servers, or -1 for no limit.")
        value = int(value)
    else:
        raise CleanupError(f"{file}: there is no key {key} in [{POLICY_SECTION}]. The keys are: {', '.join(_KEYS)}.")
    return Policy(files=[str(file)])._replace(**{key: value})


def _entries(text: str, where: str) -> list[str]:
    """Return a list's entries, without those whose last day has passed."""
    return [id_ for id_, until in _ENTRY.findall(text) if not until or parse_date(until, where).date() >= now().date()]
