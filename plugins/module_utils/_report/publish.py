"""Writes a report's three files, and removes old ones."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import Path

from .._base.errors import CleanupError
from .._base.files import file_errors, shape_errors, write_atomically
from .._base.result import Result
from .metrics import metrics
from .page import page
from .report import Json, Run, build
from .summary import summary


def read_findings(folder: Path | None, steps: Iterable[str]) -> dict[str, list[Json]]:
    """Each step's findings_file. A step that did not get that far has none."""
    findings = {}
    for step in steps:
        path = folder / f"{step}.jsonl" if folder else None
        if path and path.exists():
            with file_errors("read", path), shape_errors(str(path)), path.open(encoding="utf-8") as file:
                findings[step] = [json.loads(line) for line in file]
    return findings


def publish(run: Run, folder: Path, keep: int, *, check_mode: bool) -> Result:
    with shape_errors("A step's result"):
        report = build(run)
    mode = report["mode"]
    # To the microsecond, so that two runs never share a name.
    stem = f"{mode}-{run.ended:%Y%m%dT%H%M%S.%f}Z"
    paths = {
        "json": folder / f"{stem}.json",
        "html": folder / f"{stem}.html",
        "metrics": folder / f"nova_cleanup_{mode}.prom",
    }
    problems, written = list(report["problems"]), not check_mode
    try:
        if written:
            _write(report, paths)
            _prune(folder, mode, keep)
    except CleanupError as error:
        # The summary is then all that is left of the run, so it must still be shown.
        problems.append(str(error))
        written = False
    values = {
        "ok": not problems,
        "verdict": report["verdict"],
        "problems": problems,
        "totals": report["totals"],
        "summary": summary({**report, "problems": problems}, str(paths["html"]) if written else None),
        "files": {name: str(path) for name, path in paths.items()},
    }
    return Result(values)


def _write(report: Json, paths: dict[str, Path]) -> None:
    write_atomically(paths["json"], json.JSONEncoder(indent=1).iterencode(report), 0o640)
    write_atomically(paths["html"], page(report), 0o640)
    with file_errors("write", paths["metrics"]):
        earlier = paths["metrics"].read_text(encoding="utf-8") if paths["metrics"].exists() else ""
        write_atomically(paths["metrics"], metrics(report, earlier), 0o644)
        for path in (paths["json"], paths["html"]):
            latest = path.with_name(f"{report['mode']}-latest{path.suffix}")
            draft = path.with_name(f".{path.name}.link")
            draft.symlink_to(path.name)
            draft.replace(latest)


def _prune(folder: Path, mode: str, keep: int) -> None:
    ours = re.compile(rf"{mode}-\d{{8}}T\d{{6}}\.\d{{6}}Z\.(json|html)")
    with file_errors("remove old reports from", folder):
        files = [path for path in folder.iterdir() if ours.fullmatch(path.name)]
        old = set(sorted({path.stem for path in files})[:-keep]) if keep else set()
        for path in files:
            if path.stem in old:
                path.unlink(missing_ok=True)
