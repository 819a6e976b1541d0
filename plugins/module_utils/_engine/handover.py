"""The files in which the role's survey passes its work to a sweep's module, so that the module need not repeat it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from sys import intern
from typing import IO

from .._base.errors import CleanupError
from .._base.files import check_header, file_errors, header, open_file, shape_errors, write_atomically
from .._base.spool import Spool
from .._base.values import Json
from .._db.deployment import Deployment
from .finding import PLANNED, Finding
from .sweep import AnySweep, Step
from .target import Candidate
from .verdict import Facts, Removal, no_other_source

_KIND, _VERSION = "survey", 1


class Notebook:
    """Collects what the survey finds."""

    def __init__(self) -> None:
        self._lines = Spool()

    def found(self, candidate: Candidate) -> None:
        self._lines.add(candidate)

    def judged(self, finding: Finding) -> None:
        """Note a fix that costs requests to judge. The module judges it again just before its write in any case."""
        facts = finding.verdict.facts
        if finding.outcome == PLANNED and isinstance(finding.verdict, Removal) and facts.changes is not None:
            self._lines.add([*finding.candidate, finding.action, facts._replace(since=None)])

    def write(self, path: Path, deployment: Deployment, sweep: AnySweep, *, changes: int, journal_bytes: int) -> None:
        learned = {"notes": sweep.notes, "warnings": sweep.warnings, "results": sweep.results}
        totals = {"changes": changes, "journal_bytes": journal_bytes}
        _write(path, deployment, sweep.step, {**learned, **totals}, self._lines.lines())


@dataclass
class Surveyed:
    """What the survey has found."""

    path: Path
    changes: int
    """How many of its fixes count towards max_changes."""
    journal_bytes: int
    verdicts: dict[Candidate, Removal] = field(default_factory=dict)
    """These have no fix, so they can only be judged again."""

    @classmethod
    def read(cls, path: Path, deployment: Deployment, sweep: AnySweep) -> Surveyed:
        """This also puts `sweep` into the same state as its own `find` would."""
        actions = {action.name: action for action in sweep.step.actions}
        with _opened(path) as file:
            head = _head(file, path, deployment, sweep.step)
            sweep.notes, sweep.warnings, sweep.results = head["notes"], head["warnings"], head["results"]
            surveyed = cls(path, head["changes"], head["journal_bytes"])
            for target, resource, *judged in map(json.loads, file):
                if judged:
                    surveyed.verdicts[Candidate(target, resource)] = Removal(
                        Facts(*judged[1]), actions[judged[0]], None, no_other_source, None, True, True, False
                    )
        return surveyed

    def candidates(self) -> Iterator[Candidate]:
        with _opened(self.path) as file:
            next(file)
            yield from (Candidate(row[0], intern(row[1])) for row in map(json.loads, file) if not row[2:])


def write_plan(path: Path, deployment: Deployment, step: Step, ids: Iterable[str]) -> None:
    """Store the ids that a plan has for this step. They can be too many to pass through the controller."""
    _write(_of_plan(path), deployment, step, {}, (json.dumps(id_) + "\n" for id_ in ids))


def planned(path: Path, deployment: Deployment, step: Step) -> Iterator[str] | None:
    def ids() -> Iterator[str]:
        with _opened(_of_plan(path)) as file:
            _head(file, path, deployment, step)
            yield from map(json.loads, file)

    return ids() if _of_plan(path).exists() else None


def _of_plan(path: Path) -> Path:
    return path.with_name(f"{path.name}.plan")


def _write(path: Path, deployment: Deployment, step: Step, more: Json, lines: Iterable[str]) -> None:
    head = {**header(_KIND, _VERSION), "deployment": deployment.identity, "step": step.name, **more}
    write_atomically(path, chain([json.dumps(head) + "\n"], lines), 0o600)


@contextmanager
def _opened(path: Path) -> Iterator[IO[str]]:
    with file_errors("read the survey", path), shape_errors(f"The survey {path}"), open_file(path) as file:
        yield file


def _head(file: IO[str], path: Path, deployment: Deployment, step: Step) -> Json:
    head: Json = json.loads(file.readline())
    check_header(head, _KIND, _VERSION, str(path))
    deployment.require_own(head["deployment"], f"The survey {path}")
    if head["step"] != step.name:
        raise CleanupError(
            f"The survey {path} was written for step {head['step']}, so step {step.name} cannot use it. Run the role "
            "again to make a new survey."
        )
    return head
