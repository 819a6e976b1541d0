"""The files in which the steps store their findings and the purged servers, for the report."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._base.files import file_errors, open_file, shape_errors
from .._base.shapes import FindingResult, PurgedServer
from .._engine.output import with_project
from .names import PURGING


@dataclass(frozen=True)
class FindingsFiles:
    """Reads the findings. Each file is named after its step. A step that stopped early has no file."""

    folder: Path | None
    steps: Sequence[str]
    project_names: Mapping[str, str] = field(default_factory=dict)
    more_purged: Sequence[Path] = ()

    def every(self) -> Iterator[FindingResult]:
        return ({"step": step, **finding} for step in self.steps for finding in self._read(step))

    def purged(self) -> Iterator[tuple[PurgedServer, str | None]]:
        """Yield each purged server, with its project's name."""
        own = [self.folder / f"{step}.jsonl" for step in PURGING if self.folder and step in self.steps]
        for path in (*own, *self.more_purged):
            yield from ((one, self.project_names.get(one["project_id"])) for one in _lines(path))

    def _read(self, step: str) -> Iterator[FindingResult]:
        if self.folder and step not in PURGING:
            yield from (with_project(one, self.project_names.get) for one in _lines(self.folder / f"{step}.jsonl"))


def _lines(path: Path) -> Iterator[Any]:
    if path.exists():
        with file_errors("read", path), shape_errors(str(path)), open_file(path, encoding="utf-8") as file:
            yield from map(json.loads, file)
