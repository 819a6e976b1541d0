"""The files in which the sweeps store their findings for the report."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._base.files import file_errors, open_file, shape_errors
from .._base.shapes import FindingResult
from .._engine.output import with_project
from .report import MORE

_MOST_ALIKE = 1000


@dataclass(frozen=True)
class FindingsFiles:
    """Reads the findings. Each file is named after its step. A step that stopped early has no file."""

    folder: Path | None
    steps: Sequence[str]
    project_names: Mapping[str, str] = field(default_factory=dict)

    def listed(self) -> dict[str, list[FindingResult]]:
        return {step: _listed(self._read(step)) for step in self.steps}

    def every(self) -> Iterator[FindingResult]:
        return ({"step": step, **finding} for step in self.steps for finding in self._read(step))

    def _read(self, step: str) -> Iterator[FindingResult]:
        path = self.folder / f"{step}.jsonl" if self.folder else None
        if path and path.exists():
            with file_errors("read", path), shape_errors(str(path)), open_file(path, encoding="utf-8") as file:
                yield from (with_project(json.loads(line), self.project_names.get) for line in file)


def _listed(findings: Iterable[FindingResult]) -> list[FindingResult]:
    """Return the findings, but only the first of those that are skipped for the same reason.

    The last one that is listed says how many more there are.
    """
    listed: list[FindingResult] = []
    last: dict[tuple[str, str], FindingResult] = {}
    seen: Counter[tuple[str, str]] = Counter()
    for finding in findings:
        # Keep every finding that has details, because the report adds up the space that they use.
        if finding["outcome"] == "skipped" and not finding["details"]:
            key = (finding["kind"], finding.get("reason_code") or finding["reason"])
            seen[key] += 1
            if seen[key] > _MOST_ALIKE:
                last[key][MORE] = seen[key] - _MOST_ALIKE
                continue
            last[key] = finding
        listed.append(finding)
    return listed
