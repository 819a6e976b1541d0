"""The summary of the report, as plain lines that fit on one screen."""

from __future__ import annotations

import textwrap
from collections import Counter

from .._base.reasons import Code
from .._base.result import counted, shortened
from .._base.shapes import FindingResult
from .groups import ACCEPTED, DESTROY, PERSON, group_of
from .names import NOT_RUN, weight
from .shapes import JsonReport
from .words import IDLE, describe_step, losses, may_have_guests, of_kind, opening, since_text

_WIDTH = 100
_MAX_REMARKS, _MAX_HOSTS = 5, 3


def summary(report: JsonReport, page: str | None, name: str | None) -> list[str]:
    lines = _wrapped(f"{name}: {report['verdict']}" if name else report["verdict"])
    if losses(report):
        (line,) = (line for line in opening(report) if line.group == DESTROY)
        lines += _wrapped(f"{line.title}: {line.text}", most=None)
    quiet: dict[str, list[str]] = {IDLE: [], NOT_RUN: []}
    for step_name in report["steps"]:
        text = describe_step(report, step_name)
        if text in quiet:
            quiet[text].append(step_name)
        else:
            lines.append(f"  {step_name.replace('_', ' '):<19}{text}")
    if len(quiet[IDLE]) > _MAX_REMARKS and len(quiet[IDLE]) + len(quiet[NOT_RUN]) == len(report["steps"]):
        quiet[IDLE] = [f"all {len(quiet[IDLE])} steps that ran"]
    for text, names in quiet.items():
        listed = textwrap.wrap(", ".join(names), _WIDTH, initial_indent=f"  {text:<19}", subsequent_indent=" " * 21)
        lines += [line.replace("_", " ") for line in listed]
    remarks = [
        *_urgent(report),
        *(f"Problem: {problem}" for problem in report["problems"]),
        *(f"Note: {note}" for note in report["notes"]),
        *_left_alone(report),
        *_held_back(report),
        *_fixed(report),
    ]
    for remark in shortened(remarks, _MAX_REMARKS):
        lines += _wrapped(remark)
    if waiting := [f"Held back: {may_have_guests(group)}" for group in report["held_by_host"]]:
        source = "the report" if report["held_by_host"][0]["after_virsh"] else "an audit"
        lines += [*shortened(waiting, _MAX_HOSTS), f"  For each host, {source} has two commands that settle this."]
    lines += (line for text in report["not_erased"] for line in _wrapped(f"Not erased: {text}"))
    if (since := report["since_last_audit"]) and (since["new"] or since["gone"]):
        lines.append(str(since_text(report)))
    return [*lines, f"Report: {page}"] if page else lines


def _urgent(report: JsonReport) -> list[str]:
    servers = {
        finding["instance_uuid"]: finding["names"]["server"] or finding["instance_uuid"]
        for finding in (*report["findings"], *report["left_by_plan"])
        if finding.get("urgent") and finding["outcome"] != "done" and group_of(finding) != ACCEPTED
    }
    names = ", ".join(shortened([str(name) for name in servers.values()], _MAX_REMARKS))
    first = f"Urgent: read the report before anyone reboots or unshelves {counted(len(servers), 'server')}"
    return [f"{first}: {names}"] if servers else []


def _fixed(report: JsonReport) -> list[str]:
    """Name what a run with a subject has fixed, so that the operator can answer the ticket."""
    done = (finding for finding in report["findings"] if finding["outcome"] == "done") if report["subject"] else ()
    return [f"Fixed: {one['kind'].replace('_', ' ')} ({_named(one)})." for one in done]


def _named(finding: FindingResult) -> str:
    names, details, subject = finding["names"], finding["details"], finding["subject"]
    shown = {
        "volume": names["volume"] or details.get("volume_id"),
        "port": names["port"] or (finding["resource"] if "port_name" in details else None),
        "server" if finding["instance_uuid"] else subject["type"]: subject["name"] or subject["id"],
    }
    return ", ".join(f"{noun} {name}" for noun, name in shown.items() if name)


def _left_alone(report: JsonReport) -> list[str]:
    skips: Counter[tuple[str, str, Code]] = Counter()
    for finding in (*report["findings"], *report["left_by_plan"]):
        code = Code.of(finding.get("reason_code"))
        in_a_group = report["held_by_host"] and code is Code.GUEST_MAY_RUN
        if finding["outcome"] == "skipped" and code is not Code.ACCEPTED and not in_a_group:
            skips["Needs a person" if group_of(finding) == PERSON else "Left alone", finding["kind"], code] += weight(
                finding
            )
    return [
        f"{fate}: {of_kind(count, kind)}.{'' if code is Code.NEEDS_PERSON else f' {code.gist}.'}"
        for (fate, kind, code), count in skips.most_common()
    ]


def _held_back(report: JsonReport) -> list[str]:
    held = (one for step in report["steps"].values() for cell in step["cells"] for one in cell.get("held", ()))
    holds = Counter(Code.of(one.get("reason_code")) for one in held if not (report["held_by_host"] and "hosts" in one))
    return [f"Held back: {counted(count, 'server')}. {code.gist}." for code, count in holds.most_common()]


def _wrapped(text: str, most: int | None = 4) -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, subsequent_indent="  ", max_lines=most, break_on_hyphens=False, placeholder=" ..."
    )
