"""An audit's report, read back as the plan for a run."""

from __future__ import annotations

from pathlib import Path

from .._base.errors import CleanupError
from .._base.files import read_document, shape_errors
from .._base.result import Result
from .._base.times import Cutoff
from .._db.deployment import Deployment
from .report import AUDIT, INCOMPLETE, KIND, NOT_RUN, VERSION, Json


def read_plan(path: Path, deployment: Deployment) -> Result:
    report = read_document(path, KIND, VERSION)
    with shape_errors(f"The plan {path}"):
        if report["mode"] != AUDIT:
            raise CleanupError(f"{path} is the report of a run. Only an audit's report is a plan.")
        if not report["ok"]:
            raise CleanupError(f"{path} is the report of an audit that failed, so it is not a whole plan.")
        if any(step["status"] == INCOMPLETE for step in report["steps"].values()):
            raise CleanupError(f"{path} is the report of an audit that ran out of time, so it is not a whole plan.")
        deployment.require_own(report["deployment"], f"The plan {path}")
        audited = {cell["uuid"] for cell in report["cells"]}
        if others := [cell.label for cell in deployment.selected if cell.uuid not in audited]:
            raise CleanupError(f"The plan {path} does not cover {', '.join(others)}. Choose the cells that it audited.")
        steps = {
            name: {"before": step["before"], "discard_before": step["discard_before"], "only": []}
            for name, step in report["steps"].items()
            if step["status"] != NOT_RUN
        }
        for name, step in steps.items():
            Cutoff.from_date(step["before"], f"The plan {path}, step {name}")
        for finding in report["findings"]:
            if finding["outcome"] == "planned":
                steps[finding["step"]]["only"].append(finding["id"])
        return Result({"started": report["started"], "options": dict(report["options"]), "steps": steps})


def left_alone(path: Path) -> list[Json]:
    report = read_document(path, KIND, VERSION)
    with shape_errors(f"The plan {path}"):
        return [finding for finding in report["findings"] if finding["outcome"] == "skipped"]
