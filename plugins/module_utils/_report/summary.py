"""The summary of the report, as plain lines that fit on one screen."""

from __future__ import annotations

import re
import textwrap
from collections import Counter

from .._base.result import counted, shortened
from .._engine.limits import GUEST_MAY_RUN
from .._engine.verdict import NOT_ASKED
from .groups import ACCEPTED, group_of
from .report import AUDIT, IDLE, NOT_RUN, Json, describe_step, may_have_guests, since_text, weight

_WIDTH = 100
_MAX_REMARKS, _MAX_HOSTS = 5, 3


def summary(report: Json, page: str | None, name: str | None) -> list[str]:
    lines = _wrapped(f"{name}: {report['verdict']}" if name else report["verdict"])
    quiet: dict[str, list[str]] = {IDLE: [], NOT_RUN: []}
    for step_name, step in report["steps"].items():
        text = describe_step(step, audit=report["mode"] == AUDIT)
        if text in quiet:
            quiet[text].append(step_name)
        else:
            lines.append(f"  {step_name.replace('_', ' '):<19}{text}")
    if len(quiet[IDLE]) > _MAX_REMARKS and len(quiet[IDLE]) + len(quiet[NOT_RUN]) == len(report["steps"]):
        quiet[IDLE] = [f"all {len(quiet[IDLE])} steps that ran"]
    for text, names in quiet.items():
        listed = textwrap.wrap(", ".join(names), _WIDTH, initial_indent=f"  {text:<19}", subsequent_indent=" " * 21)
        lines += [line.replace("_", " ") for line in listed]
    skips: Counter[tuple[str, str]] = Counter()
    gists: dict[tuple[str, str], str] = {}
    for finding in (*report["findings"], *report["left_by_plan"]):
        in_a_group = report["held_by_host"] and finding.get("reason_code") == GUEST_MAY_RUN
        if finding["outcome"] == "skipped" and group_of(finding) != ACCEPTED and not in_a_group:
            for_a_person = finding["action"] == "report" and finding.get("reason_code") != NOT_ASKED
            gist = "It needs a person" if for_a_person else _gist(finding["reason"])
            # A plan from an older release has no reason codes.
            key = (finding["kind"], finding.get("reason_code") or gist)
            skips[key] += weight(finding)
            gists.setdefault(key, gist)
    held = (one for step in report["steps"].values() for cell in step["cells"] for one in cell.get("held", ()))
    holds = Counter(_gist(one["reason"]) for one in held if not (report["held_by_host"] and "hosts" in one))
    remarks = [
        *_urgent(report),
        *(f"Problem: {problem}" for problem in report["problems"]),
        *(f"Note: {note}" for note in report["notes"]),
        *(f"Left alone: {count:,} {key[0].replace('_', ' ')}. {gists[key]}." for key, count in skips.most_common()),
        *(f"Held back: {counted(count, 'instance')}. {why}." for why, count in holds.most_common()),
        *_fixed(report),
    ]
    for remark in shortened(remarks, _MAX_REMARKS):
        lines += _wrapped(remark)
    if waiting := [f"Held back: {may_have_guests(group)}" for group in report["held_by_host"]]:
        source = "the report" if report["held_by_host"][0]["after_virsh"] else "an audit"
        lines += [*shortened(waiting, _MAX_HOSTS), f"  For each host, {source} has two commands that settle this."]
    if (since := report["since_last_audit"]) and (since["new"] or since["gone"]):
        lines.append(str(since_text(report)))
    return [*lines, f"Report: {page}"] if page else lines


def _urgent(report: Json) -> list[str]:
    servers = {
        finding["instance_uuid"]: finding["names"]["server"] or finding["instance_uuid"]
        for finding in (*report["findings"], *report["left_by_plan"])
        if finding.get("urgent") and finding["outcome"] != "done" and group_of(finding) != ACCEPTED
    }
    names = ", ".join(shortened(list(servers.values()), _MAX_REMARKS))
    return [f"Urgent: a reboot or an unshelve would harm {counted(len(servers), 'server')}: {names}"] if servers else []


def _fixed(report: Json) -> list[str]:
    """Name what a run with a subject has fixed, so that the operator can answer the ticket."""
    done = (finding for finding in report["findings"] if finding["outcome"] == "done") if report["subject"] else ()
    return [f"Fixed: {one['kind'].replace('_', ' ')} ({_named(one)})." for one in done]


def _named(finding: Json) -> str:
    names, details, subject = finding["names"], finding["details"], finding["subject"]
    shown = {
        "volume": names["volume"] or details.get("volume_id"),
        "port": names["port"] or (finding["resource"] if "port_name" in details else None),
        "server" if finding["instance_uuid"] else subject["type"]: subject["name"] or subject["id"],
    }
    return ", ".join(f"{noun} {name}" for noun, name in shown.items() if name)


def _gist(reason: str) -> str:
    """Return the start of a reason, up to the first full stop or colon. The HTML page has the full reason."""
    return re.split(r"(?<=[a-z])[.:] ", reason)[0].rstrip(".")


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, _WIDTH, subsequent_indent="  ", max_lines=4, break_on_hyphens=False, placeholder=" ...")
