"""Reads an audit's report as the plan for a run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypedDict

from .._base.errors import CleanupError
from .._base.files import shape_errors
from .._base.options import Settings, union
from .._base.shapes import FindingResult
from .._base.spool import Spool
from .._base.times import Cutoff, parse_date
from .._db.deployment import Deployment
from .._engine.identify import typed
from .._engine.subject import ERASE
from .._nova.policy import HOLDS
from .names import AUDIT, INCOMPLETE, NOT_CHECKED, NOT_RUN
from .stored import read_report


class PlannedStep(TypedDict):
    before: str
    discard_before: str | None
    only: list[str]
    """The ids of its planned findings."""


class Plan(NamedTuple):
    started: str
    options: Settings
    steps: dict[str, PlannedStep]


def read_plan(path: Path, deployment: Deployment) -> Plan:
    ids = defaultdict(list)

    def note(finding: FindingResult) -> None:
        if finding["outcome"] == "planned":
            ids[finding["step"]].append(str(finding["id"]))

    report = read_report(path, note)
    with shape_errors(f"The plan {path}"):
        if report["mode"] != AUDIT:
            raise CleanupError(
                f"{path} is the report of a run, so it cannot be used as a plan. Give the report of an audit."
            )
        if not report["ok"]:
            raise CleanupError(
                f"{path} is the report of an audit that failed, so it may be incomplete and cannot be used as a plan. "
                "Fix the audit's problems, then run a new audit."
            )
        if any(step["status"] == INCOMPLETE for step in report["steps"].values()):
            raise CleanupError(
                f"{path} is the report of an audit that ran out of time, so it is incomplete and cannot be used as a "
                "plan. Run a new audit with a higher time limit."
            )
        deployment.require_own(report["deployment"] or (), f"The plan {path}")
        audited = {cell["uuid"] for cell in report["cells"]}
        if others := [cell.label for cell in deployment.selected if cell.uuid not in audited]:
            raise CleanupError(
                f"The plan {path} does not cover {', '.join(others)}, so it cannot be used for this run. Choose only "
                "the cells that were audited, or run a new audit."
            )
        steps: dict[str, PlannedStep] = {
            name: {"before": str(step["before"]), "discard_before": step["discard_before"], "only": []}
            for name, step in report["steps"].items()
            if step["status"] not in (NOT_RUN, NOT_CHECKED)
        }
        for name, planned in steps.items():
            for date in (planned["before"], planned["discard_before"] or planned["before"]):
                Cutoff.from_date(date, f"The plan {path}, step {name}")
        for name, only in ids.items():
            steps[name]["only"] = only
        parse_date(report["started"], f"The plan {path}, started")
        if (subject := report["options"].get("subject")) is not None and not typed(subject):
            raise CleanupError(f"The plan {path} has a subject that is not valid: {subject!r}. Run a new audit.")
        return Plan(report["started"], _with_policy(report["options"], report.get("policy") or {}), steps)


def _with_policy(options: Settings, policy: Settings) -> Settings:
    """Add what the policy held during the audit. It may have changed since, but nobody has reviewed those servers."""
    lists = {key: options.get(key) or [] for key in HOLDS if policy.get(key)}
    return {
        ERASE.key: False,  # an earlier release did not store it
        **options,
        **{key: union(own.split(",") if isinstance(own, str) else own, policy[key]) for key, own in lists.items()},
    }


def has_subject(path: Path | None) -> bool:
    """Return whether the plan has a subject. Errors are ignored here, because `read_plan` reports them later."""
    with suppress(CleanupError, LookupError, TypeError):
        return bool(path and read_report(path)["options"]["subject"])
    return False


def left_alone(path: Path) -> Iterable[FindingResult]:
    left = Spool()
    read_report(path, lambda finding: left.add(finding) if finding["outcome"] == "skipped" else None)
    return left
