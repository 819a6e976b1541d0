"""The report as one HTML page. It loads nothing and works without its script, so you can attach it to any ticket."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from itertools import chain, starmap

from .._base.naming import PREFIX
from .._base.result import counted
from .._base.shapes import FindingResult
from . import markup, rows, words
from .contents import Contents
from .groups import ACCEPTED, DESTROY, FIX, PERSON, WAITING, group_of
from .markup import cells, listing, section
from .names import ARCHIVE, AUDIT, INCOMPLETE, NOT_RUN, PURGING
from .overview import overview
from .report import held
from .script import SCRIPT
from .shapes import HeldByHost, JsonReport, SinceLastAudit
from .words import Line, may_have_guests, of_kind, spaced

_ANCHORS = {PERSON: "person", DESTROY: "destroy", FIX: "fix", WAITING: "waiting", ACCEPTED: "accepted"}
_NO_GUESTS = f"the hypervisors' guests (they need {PREFIX}hypervisors)"
_OTHER_TITLES = {WAITING: "Left alone for now", ACCEPTED: "Accepted"}


def page(report: JsonReport, contents: Contents, findings_file: str, servers_file: str) -> Iterator[str]:
    groups: dict[str, list[FindingResult]] = {group: [] for group in _ANCHORS}
    left: list[FindingResult] = [{**one, "of_plan": True} for one in report["left_by_plan"]]
    for finding in (*report["findings"], *left):
        groups[group_of(finding)].append(finding)
    lines, link = {line.group: line for line in words.opening(report)}, _link(findings_file)
    yield from _header(report, list(lines.values()), link)
    yield markup.filters(contents.counts, {facets.kind: words.plural(facets.kind) for facets in contents.counts})
    for group, findings in groups.items():
        if not (findings or group in lines):
            continue
        body = [f'<p class="whole">{escape(lines[group].text)}</p>'] if group in lines else []
        body += _of_findings(group, findings, contents, link)
        if group == DESTROY:
            body += _purged(report, contents, _link(servers_file))
        yield from section(lines[group].title if group in lines else _OTHER_TITLES[group], body, _ANCHORS[group])
    if report["not_erased"]:
        yield from section("Not erased", markup.bullets(report["not_erased"]), "kept")
    yield from _by_host(report["held_by_host"])
    yield from _held(report)
    yield from _how_to_go_on(report, any(groups.values()))
    yield from _gone(report["since_last_audit"])
    yield from overview(report, contents)
    yield f"<script>{SCRIPT}</script></body></html>\n"


def _link(name: str) -> str:
    return f'<a href="{escape(name)}">{escape(name)}</a>'


def _mood(report: JsonReport) -> str:
    totals, audit = report["totals"], report["mode"] == AUDIT
    open_ones = totals["planned"] or totals["skipped"] > totals["accepted"] + totals["harmless"]
    of_plan = any(group_of(one) != ACCEPTED for one in report["left_by_plan"])
    if not report["ok"]:
        return "failed"
    if (
        open_ones
        or of_plan
        or totals["held_instances"]
        or (audit and totals["rows"])
        or words.has_status(report, INCOMPLETE)
    ):
        return "work"
    return "clean" if all(_is_optional(report, name) for name in words.unchecked(report)) else "partial"


def _is_optional(report: JsonReport, name: str) -> bool:
    """Step guests runs only for an operator who has named hypervisors."""
    return (name, report["steps"][name]["status"]) == ("guests", NOT_RUN)


def _header(report: JsonReport, lines: Sequence[Line], link: str) -> Iterator[str]:
    name, audit = f"{escape(report['name'])}: " if report["name"] else "", report["mode"] == AUDIT
    yield f"{markup.HEAD}<title>{name}Nova {escape(report['mode'])}, {escape(report['started'])}</title></head><body>\n"
    yield f'<header class="{_mood(report)}"><h1>{name}{escape(words.title(report))}</h1><ul id="opening">'
    yield from (f'<li><a href="#{_ANCHORS[one.group]}">{one.title}</a>: {escape(one.text)}</li>' for one in lines)
    yield "</ul>"
    if missed := words.unchecked(report):
        steps = (_NO_GUESTS if _is_optional(report, name) else f"step {spaced(name)}" for name in missed)
        yield f'<p><a href="#steps">Not checked, or not to the end</a>: {escape(", ".join(steps))}.</p>'
    problems = (f"Problem: {problem}" for problem in report["problems"])
    yield from markup.bullets([*problems, *filter(None, [words.since_text(report)]), *report["notes"]])
    yield f"<p><small>{'Nothing was changed. ' if audit else ''}"
    yield '<a href="#next">How to apply this audit</a>. ' if report["apply_command"] else ""
    yield '<a href="#kept">What is not erased</a>. ' if report["not_erased"] else ""
    yield f"Started {escape(report['started'])} and took {report['duration_seconds']} s. "
    yield f"{escape(words.ran_by(report))} Every finding is in {link}.</small></p></header>\n"


def _of_findings(group: str, findings: Sequence[FindingResult], contents: Contents, link: str) -> Iterator[str]:
    if not findings:
        return
    kinds: Counter[str] = Counter()
    for facets, count in contents.counts.items():
        if facets.group == group:
            kinds[facets.kind] += count
    shown = rows.fair_share(findings)
    by_kind = ", ".join(of_kind(count, kind) for kind, count in kinds.most_common())
    yield f'<p data-kinds="{group}">{escape(by_kind)}.</p>'
    yield from _left_out(sum(kinds.values()) - len(shown), link)
    yield from listing("Findings", rows.HEADS, list(map(rows.of_finding, shown)), "findings")


def _left_out(count: int, where: str) -> list[str]:
    text = f'<p class="whole"><b>This page leaves out {count:,} of them.</b> They are in {where}.</p>'
    return [text] if count > 0 else []


def _purged(report: JsonReport, contents: Contents, link: str) -> Iterator[str]:
    for name in (name for name in PURGING if name in report["steps"]):
        step = report["steps"][name]
        count, date = ("discarded_", step["discard_before"]) if name == ARCHIVE else ("", step["before"])
        for cell in step["cells"]:
            if total := cell["counts"].get(f"{count}rows"):
                servers = counted(cell["counts"].get(f"{count}instances", 0), "server")
                yield (
                    f'<p class="whole">Cell {escape(cell["name"])}: <b>{servers}</b> and {counted(total, "row")} '
                    f"in all, from the {'main' if name == ARCHIVE else 'shadow'} tables. They were deleted before "
                    f"{escape(str(date))}.</p>"
                )
    if contents.purged:
        listed = list(starmap(rows.of_purged, contents.first_purged))
        more = f" This page shows the first {len(listed):,}." if len(listed) < contents.purged else ""
        title = "Servers to purge" if report["mode"] == AUDIT else "Purged servers"
        yield f"<p>Each of these servers is named in {link}.{more}</p>"
        yield from listing(title, ("Server", "Project", "Deleted on", "Cell"), listed)


def _how_to_go_on(report: JsonReport, has_findings: bool) -> Iterator[str]:
    body = []
    if command := report["apply_command"]:
        body.append("<p>To apply this audit and nothing else, run this in the folder where the audit was started:</p>")
        body.append(f"<pre>{escape(command)}</pre>")
    elif report["mode"] == AUDIT and not words.succeeded(report):
        body.append("<p>This audit did not finish, so it cannot be applied. Run a new one.</p>")
    if has_findings:
        body.append(
            "<p>To accept a finding, copy the last line of its row into a file, and put your reason in place of WHY. "
            f"Start that file with the line <kbd>{PREFIX}accepted:</kbd> and give it to each audit and run with "
            "<kbd>-e @FILE</kbd></p>"
        )
    return section("What to do next", body, "next") if body else iter(())


def _gone(since: SinceLastAudit | None) -> Iterator[str]:
    if since and since["gone"]:
        listed = list(map(rows.of_gone, since["gone_findings"]))
        left_out = _left_out(since["gone"] - len(listed), "the last audit's CSV file")
        body = chain(left_out, listing("Gone", ("Kind", "Server", "Evidence in that audit"), listed))
        yield from section(f"Gone since the last audit: {since['gone']:,}", body)


def _by_host(groups: Sequence[HeldByHost]) -> Iterator[str]:
    body = []
    for group in groups:
        where, listed = escape(" and ".join(group["hosts"]) or "every host"), len(group["instances"])
        more = f" The commands name the first {listed:,}." if listed < group["count"] else ""
        body.append(f"<p><b>{escape(may_have_guests(group))}</b>{more}</p>")
        if group["ask"]:
            body.append(f"<p>To ask {where}:</p><pre>{escape(group['ask'])}</pre>")
        if group["after_virsh"]:
            body.append(f"<p>Only if virsh list --all --uuid on {where} shows none of these servers:</p>")
            body.append(f"<pre>{escape(group['after_virsh'])}</pre>")
    return section("Guests that may still run", body) if groups else iter(())


def _held(report: JsonReport) -> Iterator[str]:
    listed = [rows.row({"cell": one[1]}, cells(one)) for one in held(report)[: rows.MOST_ROWS]]
    if listed:
        total = report["totals"]["held_instances"]
        left_out = _left_out(total - len(listed), "the JSON report, up to 10,000 for each cell")
        body = chain(left_out, listing("Servers", ("Step", "Cell", "Server", "Why"), listed))
        yield from section(f"Servers held back: {total:,}", body)
