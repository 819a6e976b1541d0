"""Builds one report from the results of a run's steps. It is stored as JSON. An audit's report is also a plan."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from .._base.caller import caller
from .._base.commands import as_arguments
from .._base.files import header
from .._base.losses import Loss
from .._base.naming import PREFIX
from .._base.options import Settings
from .._base.reasons import Code
from .._base.result import counted
from .._base.shapes import CellInfo, FindingResult, PurgedServer, Setup, StepResult, TaskResult
from .._base.times import iso, parse_date
from .._engine.catalog import LOSSES
from .groups import ACCEPTED, PERSON, group_of
from .listing import Listing
from .names import ARCHIVE, AUDIT, FAILED, INCOMPLETE, NOT_CHECKED, NOT_RUN, OK, PURGE, PURGING, RUN, TRIM, weight
from .overlaps import each_once
from .shapes import AppliedPlan, HeldByHost, JsonReport, StepReport, Totals
from .stored import KIND, VERSION
from .words import spaced, succeeded, verdict

_WORTH_A_REBUILD = 1 << 30
_WORTH_A_NOTE = 10
_NEVER_ERASED = (
    "Key pairs, server groups and quotas in Nova, and all that Cinder, Neutron, Glance and Keystone have. "
    "Explain the project to see what it still has.",
    "Our own older reports, journals and exports, and any copies of them.",
    "Logs, notifications, and the databases' backups and binary logs.",
)
_NO_CREDENTIALS = (
    "Without cloud credentials, the steps that use OpenStack's APIs cannot run, and so nothing is purged. To run only "
    "the database steps, add -e nova_cleanup_cloud_steps=false."
)


@dataclass(frozen=True)
class RunResults:
    audit: bool
    started: datetime
    ended: datetime
    setup: Setup
    """The result of nova_cell_info, or of whatever failed before it."""
    results: Mapping[str, Sequence[StepResult]]
    """For each step, one result from each host that ran it."""
    options: Settings
    notes: Sequence[str]
    name: str | None = None
    left_by_plan: Iterable[FindingResult] = ()
    """If this run applied a plan, the findings that its audit left alone. It is read several times."""
    plan: AppliedPlan | None = None
    """The plan that was applied, and which value was used where it disagreed with a variable."""
    problems: Sequence[str] = ()
    """The problems that do not belong to any step."""
    held_by_host: Sequence[HeldByHost] = ()
    """The servers whose guest may still run, in groups by host, with the commands that settle each group."""
    rehearsal: bool = False
    """Whether this is a run in check mode. Its report looks like an audit's, but must not replace the reviewed one."""
    subject: str | None = None
    """What the run was limited to. Such a run does not replace the reports or metrics of the whole cloud."""
    whole: bool = True
    """Whether the run's steps looked at everything in its cells."""
    every_finding: Callable[[], Iterable[FindingResult]] = tuple
    """Yields every finding with its step."""
    every_purged: Callable[[], Iterable[tuple[PurgedServer, str | None]]] = tuple
    """Yields every purged server, with its project's name."""
    command: str | None = None
    """For an audit: the command that starts a run with the same arguments."""


class Findings:
    """A run's findings, each once. `mark` says whether one is new."""

    def __init__(self, run: RunResults, mark: Callable[[FindingResult], FindingResult] = lambda one: one) -> None:
        self._run, self._mark = run, mark
        self.by_step: Counter[str] = Counter()
        self._not_met = {hash(one["id"]) for one in run.left_by_plan}
        self.own = Listing(map(mark, each_once(map(self._met, run.every_finding()))))
        self.left = Listing(self.left_by_plan())

    def _met(self, finding: FindingResult) -> FindingResult:
        self.by_step[finding["step"]] += 1
        self._not_met.discard(hash(finding["id"]))
        return finding

    def every(self) -> Iterator[FindingResult]:
        return map(self._mark, each_once(self._run.every_finding()))

    def left_by_plan(self) -> Iterator[FindingResult]:
        return (self._mark(one) for one in self._run.left_by_plan if hash(one["id"]) in self._not_met)


def build(run: RunResults, found: Findings) -> JsonReport:
    """Return the report. Its findings are only a weighted sample."""
    steps = {name: _step(results) for name, results in run.results.items()}
    results: list[TaskResult] = [run.setup, *(result for results in run.results.values() for result in results)]
    audit = run.audit or any(result.get("check_mode") for result in results)
    problems = [*run.setup.get("unreadable", ()), *run.problems]
    for result in results:
        if result.get("failed") or result.get("unreachable"):
            problems += result.get("problems") or [str(result.get("msg"))]
        if result.get("no_credentials"):
            problems.append(_NO_CREDENTIALS)
    for name, step in steps.items():
        if found.by_step[name] < step["counts"].get("found", 0):
            problems.append(
                f"The findings of step {name} are missing, so this report is incomplete. Run again to get a full "
                "report."
            )
    findings = found.own.sample
    notes = dict.fromkeys([*run.notes, *_notes(run, steps, results, audit=audit)])
    totals = _totals(steps, findings)
    report: JsonReport = {
        "format": str(header(KIND, VERSION)["format"]),
        "version": VERSION,
        "mode": AUDIT if audit else RUN,
        "started": iso(run.started),
        "duration_seconds": round((run.ended - run.started).total_seconds(), 1),
        "name": run.name,
        "subject": run.subject,
        "deployment": run.setup.get("deployment"),
        "ok": not problems,
        "problems": list(dict.fromkeys(problems)),
        "notes": [note for note in notes if not any(problem in note for problem in problems)],
        "options": run.options,
        "policy": run.setup.get("policy"),
        "held_by_host": list(run.held_by_host),
        "plan": run.plan,
        "run_by": caller(run.setup.get("keystone_user")),
        "apply_command": None,
        "not_erased": _not_erased(run, totals, audit=audit),
        "journal_bytes": sum(one.get("journal_bytes", 0) for some in run.results.values() for one in some if audit),
        "for_good": _for_good(steps, findings, totals),
        "totals": totals,
        "cells": run.setup.get("cells", []),
        "steps": steps,
        "since_last_audit": None,
        "verdict": "",
        "findings": findings,
        "left_by_plan": found.left.sample,
    }
    report["verdict"] = verdict(report)
    return report


def _step(results: Sequence[StepResult]) -> StepReport:
    ran = [result for result in results if not result.get("skipped")]
    counts: Counter[str] = Counter()
    for result in ran:
        counts.update(result.get("counts", {}))
    if any(result.get("failed") or result.get("unreachable") for result in ran):
        status = FAILED
    elif any(result.get("not_checked") for result in ran):
        status = NOT_CHECKED
    else:
        status = NOT_RUN if not ran else OK if all(result.get("complete") for result in ran) else INCOMPLETE
    # Hosts start at slightly different times. Use the earliest cut-off, because every host's preview covers it.
    return {
        "status": status,
        "before": min(filter(None, (result.get("before") for result in ran)), default=None),
        "discard_before": min(filter(None, (result.get("discard_before") for result in ran)), default=None),
        "counts": dict(counts),
        "accepted": sum(result.get("accepted", {}).get("findings", 0) for result in ran),
        "cells": [cell for result in ran for cell in result.get("cells", ())],
        "pauses": [pause for result in ran for pause in result.get("pauses", ())],
    }


def _notes(
    run: RunResults, steps: Mapping[str, StepReport], results: Sequence[TaskResult], *, audit: bool
) -> list[str]:
    notes = [note for result in results[1:] for note in result.get("notes", ()) if note != result.get("stopped")]
    cap = run.options.get("max_changes", -1)
    for name, step in steps.items():
        changes = _changes(run.results[name])
        if audit and 0 <= cap < changes:
            notes.append(
                f"A run would refuse step {name}: it has {changes} changes, but nova_cleanup_max_changes is {cap}. "
                "Review the findings, then raise that limit."
            )
        if step["status"] == INCOMPLETE:
            stops = [result["stopped"] for result in run.results[name] if result.get("stopped")]
            notes += [f"Step {name} ran out of time. {why}" for why in stops or ["The next run continues the work."]]
        else:
            notes += [
                f"Step {name} paused for {one['seconds']:.0f} s: {one['reason']}"
                for one in step["pauses"]
                if one["seconds"] >= _WORTH_A_NOTE
            ]
    sizes = {
        cell["name"]: size
        for cell in run.setup.get("cells", ())
        if (size := reclaimable(cell) or 0) >= _WORTH_A_REBUILD
    }
    if sizes:
        each = ", ".join(f"{size / 2**30:,.1f} GiB in {name}" for name, size in sizes.items())
        notes.append(f"OPTIMIZE TABLE would free about {each}. Before you run it, read about its cost in docs/load.md.")
    if audit and not run.subject and (usage := usage_note(run.started, steps)):
        notes.append(usage)
    return notes


def counted_cells(report: JsonReport) -> list[CellInfo]:
    """Return the cells whose instances were counted. A run with a subject counts none."""
    return [cell for cell in report["cells"] if cell["reachable"] and "instances" in cell]


def backlog(report: JsonReport) -> Iterator[tuple[CellInfo, dict[str, int]]]:
    """Yield each cell's servers by state after the run. They were counted before it, so subtract what it did."""
    done: Counter[tuple[str, str, str]] = Counter()
    for name, step in report["steps"].items():
        if report["mode"] == RUN:
            for cell in step["cells"]:
                done.update({(name, cell["uuid"], count): value for count, value in cell["counts"].items()})
    for info in counted_cells(report):
        uuid, found = info["uuid"], info["instances"]
        moved = done[ARCHIVE, uuid, "instances"]
        kept = moved - done[ARCHIVE, uuid, "discarded_instances"] - done[PURGE, uuid, "instances"]
        yield info, {"deleted": max(0, found["deleted"] - moved), "archived": max(0, found["archived"] + kept)}


def reclaimable(cell: CellInfo) -> int | None:
    """Return the bytes that a rebuild would free. None means an unread cell, or a report from an older release."""
    return cell.get("bytes", {}).get("reclaimable")


def usage_note(today: datetime, steps: Mapping[str, StepReport]) -> str | None:
    """Return a warning if the run would remove servers from Nova's usage report for the last full month.

    That report reads deleted servers from the main tables, and operators use it for billing.
    """
    month = (today.replace(day=1) - timedelta(days=1)).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    for name, verb in ((ARCHIVE, "archive"), (PURGE, "purge")):
        before = steps[name]["before"] if name in steps else None
        if before and parse_date(before, "before") > month:
            return (
                f"Nova's usage report (openstack usage list) for {month:%Y-%m} and later will miss servers that were "
                f"deleted before {before[:10]}. If you bill from it, set nova_cleanup_{verb}_older_than to 62d or more."
            )
    return None


def _totals(steps: Mapping[str, StepReport], findings: Sequence[FindingResult]) -> Totals:
    outcomes: Counter[str] = Counter()
    for finding in findings:
        outcomes[finding["outcome"]] += weight(finding)
    archive, trim, purge = (Counter(steps[name]["counts"] if name in steps else {}) for name in (ARCHIVE, TRIM, PURGE))
    return {
        "findings": sum(outcomes.values()),
        "planned": outcomes["planned"],
        "done": outcomes["done"],
        "skipped": outcomes["skipped"],
        "failed": outcomes["failed"],
        "accepted": sum(weight(finding) for finding in findings if group_of(finding) == ACCEPTED),
        "harmless": sum(weight(finding) for finding in findings if finding.get("reason_code") == Code.HARMLESS.key),
        "needs_person": sum(weight(finding) for finding in findings if group_of(finding) == PERSON),
        "archived_instances": archive["instances"] - archive["discarded_instances"],
        "purged_instances": purge["instances"] + archive["discarded_instances"],
        "held_instances": archive["held"] + trim["held"] + purge["held"],
        "rows": archive["rows"] + trim["rows"] + purge["rows"],
    }


def _for_good(steps: Mapping[str, StepReport], findings: Sequence[FindingResult], totals: Totals) -> dict[str, int]:
    fixes = [one for one in findings if one["outcome"] in ("planned", "done") and one["action"] in LOSSES]
    counts: Counter[str] = Counter()
    for one in fixes:
        counts[LOSSES[one["action"]]] += weight(one)
    repaired = {one["instance_uuid"] for one in fixes if LOSSES[one["action"]] == Loss.STALE_LINKS.key}
    archive, purge = (Counter(steps[name]["counts"] if name in steps else {}) for name in PURGING)
    counts[Loss.STALE_LINKS.key] = len(repaired)
    counts[Loss.RECORDS.key] = totals["purged_instances"]
    counts[Loss.ROWS.key] = archive["discarded_rows"] + purge["rows"]
    counts[Loss.REQUEST_SPECS.key] = totals["archived_instances"]
    return {loss.key: counts[loss.key] for loss in Loss if counts[loss.key]}


def _not_erased(run: RunResults, totals: Totals, *, audit: bool) -> list[str]:
    if not (servers := run.setup.get("erasure")):
        return []
    kept, lines = servers["deleted"] - totals["purged_instances"], []
    if kept > 0:
        lines.append(
            f"The records of {counted(kept, 'deleted server')}, which {'a run would keep' if audit else 'were kept'}. "
            "The holds and notes in this report say why. Erase again when that is settled."
        )
    if servers["live"]:
        lines.append(f"{counted(servers['live'], 'server')} still alive. After their delete, erase again.")
    return [*lines, *_NEVER_ERASED]


def apply_command(run: RunResults, report: JsonReport, plan: Path) -> str | None:
    """Return the command that applies this audit, if it can be a plan."""
    if not (run.command and succeeded(report)):
        return None
    variables: dict[str, object] = {"plan": plan.absolute()}
    most = max((_changes(results) for results in run.results.values()), default=0)
    if 0 <= run.options.get("max_changes", -1) < most:
        variables["max_changes"] = most
    words = (word for key, one in variables.items() for word in as_arguments(PREFIX + key, str(one)))
    return f"{run.command} {shlex.join(words)}"


def _changes(results: Sequence[StepResult]) -> int:
    return sum(result.get("changes_against_cap", 0) for result in results)


def held(report: JsonReport) -> list[tuple[str, str, str, str]]:
    """Return the step, cell, UUID and reason of each instance that the archive or the purge held back."""
    return [
        (spaced(name), cell["name"], instance["instance_uuid"], instance["reason"])
        for name, step in report["steps"].items()
        for cell in step["cells"]
        for instance in cell.get("held", ())
    ]
