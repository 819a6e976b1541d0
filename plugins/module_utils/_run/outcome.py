"""From what a deployment's steps did to its report, and to the end of the play."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from .._base.errors import CleanupError
from .._base.naming import PREFIX
from .._base.times import now, parse_date
from .._report.publish import Destination, Published, publish, read_findings
from .._report.report import Json, Run
from .batches import ARCHIVE, PURGE
from .gate import Gate
from .hosts import Group
from .places import Places
from .plan import left_alone
from .steps import NO_STEP, STEPS, setting
from .survey import Survey

# The report reads the findings from their files, and has no use for the holds.
_UNREPORTED = ("findings", "held_instances", "held_compute_nodes")


def gather(group: Group, survey: Survey, gate: Gate) -> Json:
    """All that the report needs but the findings."""
    results: dict[str, list[Json]] = {name: [] for name in STEPS}
    for call in survey.calls:
        if gate.allows(STEPS[call.step]):
            never_ran = {"failed": True, "msg": f"Step {call.step} had work on {call.host}, but its task did not run."}
            result = gate.result(call) or never_ran
            results[call.step].append({key: value for key, value in result.items() if key not in _UNREPORTED})
    left_out = {host.name: f" {host.failure}" for host in group.hosts if host.failure and group.working}
    problems = [
        f"Host {name} dropped out of the play, so its cells were left out.{why}"
        for name, why in {**dict.fromkeys(group.dropped, ""), **left_out}.items()
    ]
    notes = [*(note for host in group.hosts for note in host.notes), *survey.notes, *_remarks(group, survey, gate)]
    parts = {"setup": survey.setup, "options": survey.options, "plan": survey.plan, "folder": survey.folder}
    return {**parts, "results": results, "problems": problems, "notes": notes}


def _remarks(group: Group, survey: Survey, gate: Gate) -> list[str]:
    chosen, notes = {call.step for call in survey.calls}, []
    purges = (step for step in STEPS.values() if step.purges and step.name in chosen)
    if closed := next((step for step in purges if not gate.is_open(step)), None):
        what = "Nothing was discarded or purged" if not gate.is_open(ARCHIVE) else f"Step {closed.name} did not run"
        waits = [f"step {name} did not finish" for name in gate.waits_for(closed)]
        why = next(iter(waits), "a host dropped out") if gate.every_cell_read else "a cell cannot be read"
        notes.append(f"{what}, because {why}. The next run needs the evidence.")
    limits = [PREFIX + key for key in ("instance_uuids", "project_ids") if key in group.leader.settings]
    if limits and chosen & {ARCHIVE.name, PURGE.name}:
        notes.append(
            f"Only the sweeps keep to {' and '.join(limits)}. The archive and the shadow purge cover all servers."
        )
    return notes


def write_report(group: Group, gathered: Json) -> Published:
    """On the host that has the findings."""
    folder, places = gathered["folder"] and Path(gathered["folder"]), Places.of(group)
    try:
        findings = read_findings(folder, (name for name, results in gathered["results"].items() if results))
        left = left_alone(Path(gathered["plan"]["path"])) if gathered["plan"] else []
    except CleanupError as error:
        findings, left, gathered = {}, [], {**gathered, "problems": [*gathered["problems"], str(error)]}
    finally:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
    run = _run(group, gathered, places.name, findings, left)
    return publish(run, places.reports, setting(group.leader.settings, "keep_reports"), check_mode=False)


def unwritten_report(group: Group, gathered: Json, why: str | None) -> Published:
    """For a host that cannot write one. The summary is then all that there is."""
    gathered = {**gathered, "problems": [*gathered["problems"], *filter(None, [why])]}
    published = publish(_run(group, gathered, group.name, {}, []), Destination(Path()), 0, check_mode=True)
    return published._replace(values={**published.values, "files": {}})


def nothing_picked() -> Json:
    """The role's result when it does nothing, with the keys that it always has."""
    empty = Run(False, now(), now(), {}, {}, {}, {}, (), ())
    values = publish(empty, Destination(Path()), 0, check_mode=True).values
    return {**values, "verdict": NO_STEP, "summary": [NO_STEP], "files": {}}


def _run(group: Group, gathered: Json, name: str | None, findings: Mapping[str, list[Json]], left: list[Json]) -> Run:
    return Run(
        audit=group.check_mode,
        started=parse_date(group.leader.started, "started"),
        ended=now(),
        findings=findings,
        left_by_plan=left,
        name=name,
        rehearsal=group.check_mode and not group.audit,
        **{key: gathered[key] for key in ("setup", "results", "options", "notes", "problems", "plan")},
    )


def stats(reports: Sequence[tuple[Group, Json]]) -> Json:
    """For set_stats: the totals of the play and, with several deployments, of each."""
    total: Counter[str] = Counter()
    for _group, report in reports:
        total.update(report["totals"])
    each = {group.name: report["totals"] for group, report in reports}
    return {"nova_cleanup": dict(total), **({"nova_cleanup_deployments": each} if len(reports) > 1 else {})}


def ending(group: Group, host: str, report: Json) -> Json:
    """The last task's result. Ansible prints `msg` twice, so the problems are not in it."""
    totals, leads = report["totals"], host == group.leader.name
    if not report["ok"] and leads:
        return {"failed": True, "msg": f"{report['verdict']} The problems say why.", "problems": report["problems"]}
    if not report["ok"]:
        return {"failed": True, "msg": f"Its deployment failed. See the problems of host {group.leader.name}."}
    if setting(group.leader.settings, "fail_on_findings") and totals["findings"] > totals["done"]:
        return {"failed": True, "msg": f"There are findings, and {PREFIX}fail_on_findings is set. {report['verdict']}"}
    return {}
