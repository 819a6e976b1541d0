"""Turns the results of a deployment's steps into its report, and into the result of the play."""

from __future__ import annotations

import json
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, cast

from .._base.errors import CleanupError
from .._base.naming import PREFIX
from .._base.options import Settings
from .._base.result import Values, counted, some_of
from .._base.shapes import Setup, StepResult, TaskResult
from .._base.times import now, parse_date
from .._engine import accepted
from .._engine.sweep import Step
from .._report.findings_files import FindingsFiles
from .._report.plan import left_alone
from .._report.publish import Destination, Published, publish
from .._report.report import RunResults
from .._report.shapes import AppliedPlan, HeldByHost, ReportResult
from .._steps.batches import ARCHIVE
from .._steps.table import NO_STEP, STEPS, setting
from . import journals, scratch, waiting
from .gate import HOLDS, Gate
from .group import Group
from .keeping import keeping_more
from .places import Places
from .survey import Survey

# The report reads the findings from their files, and does not need the lists of held servers.
_UNREPORTED = ("findings", "waiting_for_hosts", *HOLDS)


class Gathered(TypedDict):
    """All that the report needs, except the findings. The controller sends it to the host that has those."""

    setup: Setup
    options: Settings
    plan: AppliedPlan | None
    folder: str | None
    results: dict[str, list[StepResult]]
    problems: list[str]
    notes: list[str]
    held_by_host: list[HeldByHost]
    purged_files: list[str]
    """The other hosts' lists of purged servers, copied to this host."""
    command: str | None
    """The command that starts a run with the operator's own arguments."""


def gather(group: Group, survey: Survey, gate: Gate, rerun: waiting.Rerun | None = None) -> Gathered:
    results: dict[str, list[StepResult]] = {name: [] for name in STEPS}
    for call in survey.calls:
        if gate.allows(STEPS[call.step]) and not call.only_looks:
            never_ran: StepResult = {
                "failed": True,
                "msg": (
                    f"Step {call.step} had work on {call.host}, but its task did not run. Run again without skipping "
                    "that task."
                ),
            }
            result = gate.result(call) or never_ran
            results[call.step].append(result)
    held_by_host = waiting.by_host((result for some in results.values() for result in some), rerun)
    for some in results.values():
        some[:] = [
            cast("StepResult", {key: value for key, value in result.items() if key not in _UNREPORTED})
            for result in some
        ]
    left_out = {host.name: f" {host.failure}" for host in group.hosts if host.failure and group.working}
    problems = [
        f"Host {name} dropped out of the play, so its cells were left out.{why}"
        for name, why in {**dict.fromkeys(group.dropped, ""), **left_out}.items()
    ]
    problems += filter(None, [survey.barred])
    notes = [*survey.notes, *(note for host in group.hosts for note in host.notes), *_remarks(group, survey, gate)]
    notes += _about_accepted(survey, results)
    return {
        "setup": survey.setup,
        "options": survey.options,
        "plan": survey.plan,
        "folder": survey.folder,
        "results": results,
        "problems": problems,
        "notes": notes,
        "held_by_host": held_by_host,
        "purged_files": [],
        "command": None,
    }


def _remarks(group: Group, survey: Survey, gate: Gate) -> list[str]:
    chosen, notes = {call.step for call in survey.calls if not call.only_looks}, []
    waiting_steps = (step for step in STEPS.values() if step.name in chosen and (step.purges or step is ARCHIVE))
    if (closed := next((step for step in waiting_steps if not gate.allows(step)), None)) and not gate.barred:
        what = "Nothing was purged" if not gate.is_open(ARCHIVE) else f"Step {closed.name} did not run"
        notes.append(f"{'Nothing was archived or purged' if closed is ARCHIVE else what}, because {_why(gate, closed)}")
    holding = {
        call.step: len(held)
        for call in survey.calls
        if call.only_looks and (held := (call.result or {}).get("held_instances"))
    }
    notes += (
        f"Step {name} was left out, but may need the rows of {counted(count, 'server')}. They stay until it has run."
        for name, count in holding.items()
    )
    alone = Group(group.hosts).settings_of(group.leader)
    if names := [
        host.name
        for host in group.bystanders
        if keeping_more(alone, host.settings) != alone or host.settings.get("audit")
    ]:
        notes.append(
            f"This run also keeps what the variables of {some_of(names)} ask to keep. If they belong to another "
            f"deployment, give each deployment its own {PREFIX}name."
        )
    return notes


def _why(gate: Gate, step: Step) -> str:
    """Return why this step may not run, to follow "because"."""
    kept = "The records are kept, because the next run needs them to find leftovers."
    if not gate.every_cell_read:
        return f"a cell could not be read. {kept}"
    waits = [call for call in gate.calls if call.step in gate.waits_for(step) and step is not ARCHIVE]
    if waits and waits[0].only_looks:
        name, result = waits[0].step, waits[0].result or {}
        why = result.get("msg") or result.get("not_checked") or result.get("stopped") or ""
        return f"step {name} could not look for leftovers. To purge without it, set {PREFIX}{name} to false. {why}"
    if waits:
        return f"step {waits[0].step} did not finish. {kept}"
    if entries := sorted(gate.unseen_before(step), key=lambda entry: bool(entry.servers)):
        return (
            f"that could remove records that an accepted finding needs. The entry for {entries[0].label} in "
            f"{accepted.ACCEPTED.variable} may belong to step {' or '.join(entries[0].steps)}, which did not run to "
            "its end. Run that step too, or put the finding's id into the entry."
        )
    return f"a host dropped out. {kept}"


def _about_accepted(survey: Survey, results: dict[str, list[StepResult]]) -> list[str]:
    name, today = accepted.ACCEPTED.variable, now().date()
    entries = accepted.parse(survey.options.get("accepted", ()), name)
    sweeps = [result for step, some in results.items() for result in some if not STEPS[step].by_cell]
    used = {label for result in sweeps for label in result.get("accepted", {}).get("entries", ())}
    # A run with a plan or a subject sees too few findings to tell whether an entry is unused.
    looked = sweeps and not (survey.plan or survey.options.get("subject"))
    every = all(
        any(result.get("complete") for result in results[step.name]) for step in STEPS.values() if not step.by_cell
    )
    unused = accepted.unused_notes(entries, used, today, name, every_step=every) if looked else []
    return [*accepted.expired_notes(entries, today, name), *unused]


def write_report(group: Group, gathered: Gathered) -> Published:
    """Write the report. This runs on the host that has the files with the findings."""
    folder, places = Path(gathered["folder"]) if gathered["folder"] else None, Places.of(group)
    if not gathered["options"] and group.leader.settings.get("erase"):
        return unwritten_report(group, gathered, None)  # nothing was done, and the problem may quote a name
    run = _run(group, gathered, places.name)
    try:
        if not group.check_mode and not group.stoppers:
            run = replace(run, notes=[*run.notes, *journals.prune(places)])
        keep = setting(group.leader.settings, "keep_reports")
        try:
            return publish(
                _with_findings(run, folder, gathered["purged_files"]), places.reports, keep, check_mode=False
            )
        except CleanupError as error:
            return publish(replace(run, problems=[*run.problems, str(error)]), places.reports, keep, check_mode=False)
    finally:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)


def _with_findings(run: RunResults, folder: Path | None, purged: Sequence[str]) -> RunResults:
    if not folder:
        return run
    names, sent = folder / scratch.PROJECT_NAMES, folder / scratch.SENT_PLAN
    steps = [name for name, results in run.results.items() if results]
    files = FindingsFiles(
        folder, steps, json.loads(names.read_bytes()) if names.exists() else {}, list(map(Path, purged))
    )
    left = left_alone(sent if sent.exists() else Path(run.plan["path"])) if run.plan else []
    return replace(run, every_finding=files.every, every_purged=files.purged, left_by_plan=left)


def unwritten_report(group: Group, gathered: Gathered, why: str | None) -> Published:
    """Return a report without files, for a host that cannot write them. The operator then gets only the summary."""
    gathered = {**gathered, "problems": [*gathered["problems"], *filter(None, [why])]}
    published = publish(_run(group, gathered, group.name), Destination(Path()), 0, check_mode=True)
    return published._replace(values={**published.values, "files": {}})


def nothing_picked() -> ReportResult:
    """Return the role's result for a run with no steps. It has the same keys as any other result."""
    empty = RunResults(False, now(), now(), {}, {}, {}, ())
    values = publish(empty, Destination(Path()), 0, check_mode=True).values
    return {**values, "verdict": NO_STEP, "summary": [NO_STEP], "files": {}}


def _run(group: Group, gathered: Gathered, name: str | None) -> RunResults:
    return RunResults(
        audit=group.check_mode,
        started=parse_date(group.leader.started, "started"),
        ended=now(),
        subject=gathered["options"].get("subject") or next(iter(group.subjects), None),
        whole=group.settings_of(group.leader).keys().isdisjoint(("plan", "instance_uuids", "project_ids")),
        name=name,
        rehearsal=group.check_mode and not group.audit,
        setup=gathered["setup"],
        results=gathered["results"],
        options=gathered["options"],
        notes=gathered["notes"],
        problems=gathered["problems"],
        plan=gathered["plan"],
        held_by_host=gathered["held_by_host"],
        command=gathered["command"],
    )


def stats(reports: Sequence[tuple[Group, ReportResult]]) -> Values:
    """Return the values for set_stats: the play's totals and, if there are several deployments, the totals of each."""
    total: Counter[str] = Counter()
    for _group, report in reports:
        total.update(cast("dict[str, int]", report["totals"]))
    each = {group.name: report["totals"] for group, report in reports}
    return {"nova_cleanup": dict(total), **({"nova_cleanup_deployments": each} if len(reports) > 1 else {})}


def ending(group: Group, host: str, report: ReportResult) -> TaskResult:
    """Return the last task's result. The problems are not in `msg`, because Ansible prints `msg` twice."""
    totals, leads = report["totals"], host == group.leader.name
    if not report["ok"] and leads:
        return {"failed": True, "msg": f"{report['verdict']} See the list of problems.", "problems": report["problems"]}
    if not report["ok"]:
        return {
            "failed": True,
            "msg": f"The run failed for this host's deployment. See the problems of host {group.leader.name}.",
        }
    settled = totals["done"] + totals["accepted"] + totals["harmless"]
    if setting(group.leader.settings, "fail_on_findings") and totals["findings"] > settled:
        return {
            "failed": True,
            "msg": (
                f"The play fails, because {PREFIX}fail_on_findings is set and some findings are neither fixed nor "
                f"accepted. {report['verdict']}"
            ),
        }
    return {}
