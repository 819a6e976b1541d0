"""Writes a report's files, and removes old ones."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from .._base.errors import CleanupError
from .._base.files import file_errors, require_file, shape_errors, write_atomically
from .._db.deployment import same_deployment
from . import spreadsheet, stored
from .contents import Contents
from .metrics import MetricLabels, metrics, started_metrics
from .page import page
from .report import Findings, RunResults, apply_command, build
from .shapes import JsonReport, ReportResult
from .since import LastAudit
from .stored import FINDINGS, LEFT_BY_PLAN, read_report
from .summary import summary
from .words import verdict

_REHEARSAL = "check"
_ENDINGS = {"json": "json", "html": "html", "csv": "csv", "servers": "servers.csv"}


class Destination(NamedTuple):
    report_dir: Path
    own_folder: str = ""
    """The subfolder of `report_dir`, if the play has several deployments."""
    label: str | None = None
    metrics_dir: Path | None = None
    set_by: str = "report_dir"
    """The option or variable that chose `report_dir`."""

    @property
    def folder(self) -> Path:
        return self.report_dir / self.own_folder

    def metrics_file(self, mode: str) -> Path:
        """Return the metrics file's path.

        It is never in a subfolder, because the node exporter reads only one folder.
        """
        name = "_".join(filter(None, ("nova_cleanup", mode, self.own_folder)))
        return (self.metrics_dir or self.report_dir) / f"{name}.prom"


class Published(NamedTuple):
    values: ReportResult
    screen: list[str]
    """The summary without the problems. The role prints the problems when it fails."""
    written: list[str]
    own_folder: str


def mark_started(destination: Destination, mode: str | None) -> None:
    """Write the start of the run to the metrics, unless `mode` is None.

    In both cases, this finds a folder that cannot be written before the run changes anything.
    """
    try:
        try_folder(destination.folder)
    except CleanupError as error:
        raise CleanupError(_unwritable(destination, error)) from None
    if mode:
        _write_metrics(destination, mode, started_metrics)


def try_folder(folder: Path) -> None:
    with file_errors("write to", folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def publish(run: RunResults, destination: Destination, keep: int, *, check_mode: bool) -> Published:
    last = None if run.subject or check_mode else LastAudit.read(destination.folder, run.setup.get("deployment"))
    with shape_errors("A step's result"):
        found = Findings(run, last.mark) if last else Findings(run)
        report = build(run, found)
    mode = report["mode"]
    series = ("subject-" if run.subject else "") + (_REHEARSAL if run.rehearsal else mode)
    # Include microseconds, so that two runs never get the same file name.
    stem = f"{series}-{run.ended:%Y%m%dT%H%M%S.%f}Z"
    paths = {kind: destination.folder / f"{stem}.{ending}" for kind, ending in _ENDINGS.items()}
    written = not check_mode

    def attempt(write: Callable[[], None]) -> bool:
        try:
            write()
        except CleanupError as error:
            # The summary is now the only record of the run, so it must still be shown.
            known = any(problem.startswith(_unwritable(destination, "")) for problem in report["problems"])
            report["ok"] = False
            report["problems"] = [*report["problems"], *([] if known else [_unwritable(destination, error)])]
            report["verdict"] = verdict(report)
            return False
        return True

    if written:
        written = attempt(partial(_write, run, found, last, report, paths, keep))
        # Write the metrics last, so that they report success only if all other files were written.
        if not (run.rehearsal or run.subject):
            attempt(partial(_write_metrics, destination, mode, partial(metrics, report)))
            _retire_unnamed_metrics(destination, report)
    shown = (str(paths["html"]) if written else None, destination.label)
    values: ReportResult = {
        "name": report["name"],
        "ok": report["ok"],
        "verdict": report["verdict"],
        "problems": report["problems"],
        "totals": report["totals"],
        "summary": summary(report, *shown),
        "files": {name: str(path) for name, path in {**paths, "metrics": destination.metrics_file(mode)}.items()},
    }
    screen = summary({**report, "problems": []}, *shown)
    return Published(
        values, screen, [str(path.absolute()) for path in paths.values() if written], destination.own_folder
    )


def _unwritable(destination: Destination, why: object) -> str:
    return (
        f"Cannot write the reports to {destination.folder}. Make the folder writable, or change {destination.set_by}. "
        f"{why}"
    )


def _write(
    run: RunResults, found: Findings, last: LastAudit | None, report: JsonReport, paths: dict[str, Path], keep: int
) -> None:
    every, contents = chain(found.every(), found.left_by_plan()), Contents()
    write_atomically(paths["csv"], spreadsheet.lines(contents.findings(last.counting(every) if last else every)), 0o640)
    write_atomically(paths["servers"], spreadsheet.server_lines(contents.servers(run.every_purged())), 0o640)
    if (unnamed := report["totals"]["purged_instances"] - contents.purged) > 0:
        report["notes"].append(
            f"The list of purged servers lacks {unnamed:,} of them, because a step's own list is missing."
        )
    if last:
        report["since_last_audit"] = last.changes(report, whole=run.whole)
    report["apply_command"] = apply_command(run, report, paths["json"])
    lists = {FINDINGS: found.own.to_store(found.every()), LEFT_BY_PLAN: found.left.to_store(found.left_by_plan())}
    write_atomically(paths["json"], stored.lines(report, lists), 0o640)
    write_atomically(paths["html"], page(report, contents, paths["csv"].name, paths["servers"].name), 0o640)
    make_latest(list(paths.values()), keep)


def kind_of(path: Path) -> str:
    """Return which of a report's files this is."""
    return path.name.partition("Z.")[2].partition(".")[0]


def make_latest(paths: list[Path], keep: int) -> None:
    """Point the "latest" links at `paths`, which are the files of one report, and remove old reports."""
    series = paths[0].name.rpartition("-")[0]
    for path in paths:
        latest = path.with_name(f"{series}-latest.{_ENDINGS[kind_of(path)]}")
        with file_errors("write", latest):
            draft = path.with_name(f".{path.name}.link")
            draft.symlink_to(path.name)
            draft.replace(latest)
    _prune(paths[0].parent, series, keep)


def _write_metrics(destination: Destination, mode: str, lines: Callable[[MetricLabels, str], Iterable[str]]) -> None:
    path, labels = destination.metrics_file(mode), {"cloud": destination.label} if destination.label else {}
    with file_errors("write", path):
        require_file(path)
        earlier = path.read_text(encoding="utf-8") if path.exists() else ""
    write_atomically(path, lines({"mode": mode, **labels}, earlier), 0o644)


def _retire_unnamed_metrics(destination: Destination, report: JsonReport) -> None:
    """Remove the metrics file from when this was the only deployment. It would go stale and keep raising alerts."""
    alone = destination._replace(own_folder="")
    with suppress(CleanupError, OSError, KeyError, TypeError):
        if destination.own_folder and report["deployment"] and alone.metrics_file(report["mode"]).exists():
            last = read_report(alone.folder / f"{report['mode']}-latest.json")
            if same_deployment(last["deployment"] or (), report["deployment"]):
                alone.metrics_file(report["mode"]).unlink()


def _prune(folder: Path, series: str, keep: int) -> None:
    ours = re.compile(rf"({series}-\d{{8}}T\d{{6}}\.\d{{6}}Z)\.({'|'.join(map(re.escape, _ENDINGS.values()))})")
    with file_errors("remove old reports from", folder):
        stems = {path: found[1] for path in folder.iterdir() if (found := ours.fullmatch(path.name))}
        old = set(sorted(set(stems.values()))[:-keep]) if keep else set()
        for path, stem in stems.items():
            if stem in old:
                path.unlink(missing_ok=True)
