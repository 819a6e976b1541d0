"""What the page and the summary both say: the verdict, the opening lines and each step's result. It does no I/O."""

from __future__ import annotations

import re
from collections import Counter
from typing import NamedTuple

from .._base.losses import Loss
from .._base.reasons import Code
from .._base.result import counted
from .groups import DESTROY, FIX, PERSON, group_of
from .names import ARCHIVE, AUDIT, FAILED, INCOMPLETE, NOT_CHECKED, NOT_RUN, OK, PURGE, TRIM, weight
from .shapes import HeldByHost, JsonReport, StepReport

IDLE = "nothing to do"
TITLES = {
    PERSON: ("Needs a person", "Needs a person"),
    DESTROY: ("Will be destroyed for good", "Destroyed for good"),
    FIX: ("Will be fixed or archived", "Fixed or archived"),
}
"""The title of each opening line and of its section, in an audit and in a run."""
_FOR_PROGRAMS = re.compile(r"^[a-z]+: (.)")
_PLURALS = {
    "server_in_error": "servers in error",
    "retired_host_in_use": "retired hosts in use",
    "missing_aggregates": "hosts with missing aggregates",
    "leaked_bandwidth": "bandwidth leaks",
    "wrong_queued_for_delete": "wrong queued for delete marks",
    "lost_cache_entry": "lost cache entries",
    "stuck_attach": "stuck attaches",
    "stuck_detach": "stuck detaches",
    "deleted_project": "servers of deleted projects",
}


class Line(NamedTuple):
    group: str
    title: str
    text: str


def spaced(name: str) -> str:
    return name.replace("_", " ")


def readable(evidence: str) -> str:
    """The port repair starts its evidence with a word for programs, such as "time:"."""
    return _FOR_PROGRAMS.sub(lambda found: found[1].upper(), evidence)


def plural(kind: str) -> str:
    return _PLURALS.get(kind) or f"{spaced(kind)}s"


def of_kind(count: int, kind: str) -> str:
    return f"{count:,} {spaced(kind) if count == 1 else plural(kind)}"


def unchecked(report: JsonReport) -> list[str]:
    """Return the steps that did not look at everything. A step that only moves rows checks nothing."""
    return [
        name
        for name, step in report["steps"].items()
        if step["status"] != OK and not (step["status"] == NOT_RUN and name in (ARCHIVE, TRIM, PURGE))
    ]


def has_status(report: JsonReport, status: str) -> bool:
    return any(step["status"] == status for step in report["steps"].values())


def succeeded(report: JsonReport) -> bool:
    """Return whether the run did all of its work. A run that ran out of time has neither failed nor succeeded."""
    return bool(report["ok"]) and not has_status(report, INCOMPLETE)


def title(report: JsonReport) -> str:
    name = "Audit" if report["mode"] == AUDIT else "Erasure" if report["options"].get("erase") else "Cleanup"
    if report["mode"] == AUDIT and report["options"].get("erase"):
        name += " of the erasure"
    if report["subject"]:
        kind, colon, id_ = report["subject"].partition(":")
        name += f" of {spaced(kind)} {id_}" if colon else f" of {kind}"
    return name + (" FAILED" if not report["ok"] else " ran out of time" if has_status(report, INCOMPLETE) else "")


def verdict(report: JsonReport) -> str:
    totals, audit = report["totals"], report["mode"] == AUDIT
    deletes, person = _in_group(report, DESTROY), totals["needs_person"] - totals["failed"]
    waiting = sum(weight(one) for one in report["findings"] if one["outcome"] == "skipped" and group_of(one) != PERSON)
    gravest = [loss for loss in (Loss.SERVERS, Loss.VOLUMES, Loss.PORTS) if deletes]
    parts = [
        (totals["failed"], "finding", "failed"),
        (person, "finding", "needs a person" if person == 1 else "need a person"),
        *((report["for_good"].get(one.key, 0), one.noun, "to delete" if audit else "deleted") for one in gravest),
        (_in_group(report, FIX), "finding", "to fix" if audit else "fixed"),
        (waiting - totals["accepted"], "finding", "left alone"),
        (totals["accepted"], "finding", "accepted"),
        (totals["archived_instances"], "server", "to archive" if audit else "archived"),
        (totals["purged_instances"], "server", "to purge" if audit else "purged"),
        (totals["held_instances"], "server", "held back"),
        (totals["rows"], "row", "to move or remove" if audit else "moved or removed"),
    ]
    work = ", ".join(f"{counted(count, noun)} {fate}" for count, noun, fate in parts if count)
    if not succeeded(report):
        return f"{title(report)}: {work}." if work else f"{title(report)}."
    idle = f"{IDLE} in what could be checked" if has_status(report, NOT_CHECKED) else IDLE
    return f"{title(report)}: {work or idle}." + (" Nothing was changed." if audit else "")


def losses(report: JsonReport) -> list[str]:
    return [loss.words(count) for loss in Loss if (count := report["for_good"].get(loss.key))]


def opening(report: JsonReport) -> list[Line]:
    """Return the three lines that a reader decides by."""
    audit, totals = report["mode"] == AUDIT, report["totals"]
    trimmed = report["steps"][TRIM]["counts"].get("rows", 0) if TRIM in report["steps"] else 0
    copied = totals["rows"] - report["for_good"].get(Loss.ROWS.key, 0)
    work = [
        (_in_group(report, FIX), "finding", "to fix" if audit else "fixed"),
        (totals["archived_instances"], "deleted server", "to archive" if audit else "archived"),
        (trimmed if totals["archived_instances"] else copied, "old row", "to archive" if audit else "archived"),
    ]
    parts = {
        PERSON: _for_a_person(report),
        DESTROY: losses(report),
        FIX: [f"{counted(count, noun)} {fate}" for count, noun, fate in work if count],
    }
    return [Line(group, titles[not audit], _sentence(report, group, parts[group])) for group, titles in TITLES.items()]


def _sentence(report: JsonReport, group: str, parts: list[str]) -> str:
    is_forecast = group == PERSON or report["mode"] == AUDIT
    broken = not succeeded(report)
    if parts:
        text = "; ".join(parts)
        more = " There may be more, because not everything was checked." if is_forecast and broken else ""
        return f"{text[0].upper()}{text[1:]}.{more}"
    if is_forecast and broken:
        return "Not known, because not everything was checked."
    return "Nothing in what was checked." if group == PERSON and unchecked(report) else "Nothing."


def _for_a_person(report: JsonReport) -> list[str]:
    findings = [one for one in (*report["findings"], *report["left_by_plan"]) if group_of(one) == PERSON]
    urgent = sum(weight(one) for one in findings if one.get("urgent"))
    held = (one for step in report["steps"].values() for cell in step["cells"] for one in cell.get("held", ()))
    stuck = {one["instance_uuid"] for one in held if Code.of(one.get("reason_code")).needs_person}
    stuck -= {one["instance_uuid"] for one in findings}
    parts = [
        (len(report["problems"]), "problem", " that made this command fail"),
        (sum(map(weight, findings)), "finding", f", {urgent:,} urgent" if urgent else ""),
        (len(stuck), "server", " held back"),
    ]
    return [f"{counted(count, noun)}{rest}" for count, noun, rest in parts if count]


def _in_group(report: JsonReport, group: str) -> int:
    return sum(weight(one) for one in report["findings"] if group_of(one) == group)


def ran_by(report: JsonReport) -> str:
    who = report["run_by"]
    through = f" (by sudo from {who['sudo_user']})" if who["sudo_user"] else ""
    login = f"as Keystone user {who['keystone_user']}" if who["keystone_user"] else "with no Keystone login"
    return f"Run by {who['user']}{through} on {who['host']}, {login}."


def since_text(report: JsonReport) -> str | None:
    if not (since := report["since_last_audit"]):
        return None
    gone = "" if since["gone"] is None else f", {since['gone']:,} gone"
    return f"Since the audit of {since['started']}: {counted(since['new'], 'new finding')}{gone}."


def may_have_guests(group: HeldByHost) -> str:
    """Return the sentence for one entry of `held_by_host`."""
    return f"{counted(group['count'], 'server')} may still have a guest on {' or '.join(group['hosts']) or 'any host'}."


def describe_step(report: JsonReport, name: str) -> str:
    step, audit = report["steps"][name], report["mode"] == AUDIT
    parts = _of_sweep(report, name) if "found" in step["counts"] else _of_rows(step, name, audit=audit)
    if step["status"] != OK:
        parts.append({FAILED: "FAILED", INCOMPLETE: "ran out of time"}.get(step["status"], step["status"]))
    if not parts and name == PURGE and report["totals"]["purged_instances"]:
        return "no more to purge"
    return ", ".join(parts) or IDLE


def _of_sweep(report: JsonReport, name: str) -> list[str]:
    step = report["steps"][name]
    counts = Counter(step["counts"])
    groups: Counter[tuple[str, str]] = Counter()
    for finding in (one for one in report["findings"] if one["step"] == name):
        groups[group_of(finding), finding["outcome"]] += weight(finding)
    person = groups[PERSON, "skipped"]
    parts = {
        "failed": counts["failed"],
        "for a person": person,
        "to delete": groups[DESTROY, "planned"],
        "deleted": groups[DESTROY, "done"],
        "to fix": counts["planned"] - groups[DESTROY, "planned"],
        "fixed": counts["done"] - groups[DESTROY, "done"],
        "left alone": counts["skipped"] - step["accepted"] - person,
        "accepted": step["accepted"],
    }
    return [f"{count:,} {fate}" for fate, count in parts.items() if count]


def _of_rows(step: StepReport, name: str, *, audit: bool) -> list[str]:
    counts = Counter(step["counts"])
    purged = counts["instances" if name == PURGE else "discarded_instances"]
    archived = counts["instances"] - purged
    parts = [
        (archived, "server", "" if name == TRIM else " to archive" if audit else " archived"),
        (purged, "server", " to purge" if audit else " purged"),
        (counts["rows"], "row", ""),
    ]
    words = [f"{counted(count, noun)}{fate}" for count, noun, fate in parts if count]
    return words + [f"{counts[key]:,} {key}" for key in ("held", "failed") if counts[key]]
