"""Writes a report's three files, and removes old ones."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from .._base.errors import CleanupError
from .._base.files import file_errors, read_document, shape_errors, write_atomically
from .._base.naming import named
from .._db.deployment import same_deployment
from .metrics import Labels, metrics, started_metrics
from .page import page
from .report import KIND, MORE, VERSION, Json, Run, build, verdict
from .summary import summary

_REHEARSAL = "check"
_MOST_ALIKE = 1000


class Destination(NamedTuple):
    report_dir: Path
    own_folder: str = ""
    """Within that, for one of several deployments."""
    label: str | None = None

    @property
    def folder(self) -> Path:
        return self.report_dir / self.own_folder

    def metrics_file(self, mode: str) -> Path:
        """Never in a folder of its own, because the node exporter reads only one."""
        return self.report_dir / f"{'_'.join(filter(None, ('nova_cleanup', mode, self.own_folder)))}.prom"


class Published(NamedTuple):
    values: Json
    screen: list[str]
    """The summary without the problems, which the role prints when it fails."""


def read_findings(folder: Path | None, steps: Iterable[str]) -> dict[str, list[Json]]:
    """Each step's findings_file. A step that did not get that far has none."""
    findings = {}
    for step in steps:
        path = folder / f"{step}.jsonl" if folder else None
        if path and path.exists():
            with file_errors("read", path), shape_errors(str(path)), path.open(encoding="utf-8") as file:
                findings[step] = _listed(map(json.loads, file))
    return findings


def _listed(findings: Iterable[Json]) -> list[Json]:
    """Of many that are left alone for one reason, the first few. The last of those says how many more there are."""
    listed: list[Json] = []
    last: dict[tuple[str, str], Json] = {}
    seen: Counter[tuple[str, str]] = Counter()
    for finding in findings:
        # One with details may hold space, which the report adds up.
        if finding["outcome"] == "skipped" and not finding["details"]:
            key = (finding["kind"], finding.get("reason_code") or finding["reason"])
            seen[key] += 1
            if seen[key] > _MOST_ALIKE:
                last[key][MORE] = seen[key] - _MOST_ALIKE
                continue
            last[key] = finding
        listed.append(finding)
    return listed


def mark_started(destination: Destination, mode: str) -> None:
    try:
        _write_metrics(destination, mode, started_metrics)
    except CleanupError as error:
        raise CleanupError(_unwritable(destination, error)) from None


def publish(run: Run, destination: Destination, keep: int, *, check_mode: bool) -> Published:
    with shape_errors("A step's result"):
        report = build(run)
    mode = report["mode"]
    series = _REHEARSAL if run.rehearsal else mode
    # To the microsecond, so that two runs never share a name.
    stem = f"{series}-{run.ended:%Y%m%dT%H%M%S.%f}Z"
    paths = {suffix: destination.folder / f"{stem}.{suffix}" for suffix in ("json", "html")}
    written = not check_mode

    def attempt(write: Callable[[], None]) -> bool:
        try:
            write()
        except CleanupError as error:
            # The summary is then all that is left of the run, so it must still be shown.
            known = any(problem.startswith(_unwritable(destination, "")) for problem in report["problems"])
            report.update(
                ok=False, problems=[*report["problems"], *([] if known else [_unwritable(destination, error)])]
            )
            report["verdict"] = verdict(report)
            return False
        return True

    if written:
        written = attempt(partial(_write, report, paths, series, keep))
        # Last, so that it says success only if all else was written.
        if not run.rehearsal:
            attempt(partial(_write_metrics, destination, mode, partial(metrics, report)))
            _retire_unnamed_metrics(destination, report)
    shown = (str(paths["html"]) if written else None, destination.label)
    values = {
        **{key: report[key] for key in ("name", "ok", "verdict", "problems", "totals")},
        "summary": summary(report, *shown),
        "files": {name: str(path) for name, path in {**paths, "metrics": destination.metrics_file(mode)}.items()},
    }
    return Published(values, summary({**report, "problems": []}, *shown))


def _unwritable(destination: Destination, why: object) -> str:
    return f"Cannot write the reports to {destination.folder}. Mend that, or change {named('report_dir')}. {why}"


def _write(report: Json, paths: dict[str, Path], series: str, keep: int) -> None:
    write_atomically(paths["json"], json.JSONEncoder(indent=1).iterencode(report), 0o640)
    write_atomically(paths["html"], page(report), 0o640)
    for path in paths.values():
        latest = path.with_name(f"{series}-latest{path.suffix}")
        with file_errors("write", latest):
            draft = path.with_name(f".{path.name}.link")
            draft.symlink_to(path.name)
            draft.replace(latest)
    _prune(paths["json"].parent, series, keep)


def _write_metrics(destination: Destination, mode: str, lines: Callable[[Labels, str], Iterable[str]]) -> None:
    path, labels = destination.metrics_file(mode), {"cloud": destination.label} if destination.label else {}
    with file_errors("write", path):
        earlier = path.read_text(encoding="utf-8") if path.exists() else ""
    write_atomically(path, lines({"mode": mode, **labels}, earlier), 0o644)


def _retire_unnamed_metrics(destination: Destination, report: Json) -> None:
    """Once a deployment is one of several, the file that it had alone would go stale and raise alerts for ever."""
    alone = Destination(destination.report_dir)
    with suppress(CleanupError, OSError, KeyError, TypeError):
        if destination.own_folder and report["deployment"] and alone.metrics_file(report["mode"]).exists():
            last = read_document(alone.folder / f"{report['mode']}-latest.json", KIND, VERSION)
            if same_deployment(last["deployment"], report["deployment"]):
                alone.metrics_file(report["mode"]).unlink()


def _prune(folder: Path, series: str, keep: int) -> None:
    ours = re.compile(rf"{series}-\d{{8}}T\d{{6}}\.\d{{6}}Z\.(json|html)")
    with file_errors("remove old reports from", folder):
        files = [path for path in folder.iterdir() if ours.fullmatch(path.name)]
        old = set(sorted({path.stem for path in files})[:-keep]) if keep else set()
        for path in files:
            if path.stem in old:
                path.unlink(missing_ok=True)
