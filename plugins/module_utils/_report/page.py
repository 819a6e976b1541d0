"""The report as one HTML page. It loads nothing and works without its script, so you can attach it to any ticket."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from itertools import chain, islice, zip_longest

from .._base.result import counted
from .._base.shapes import FindingResult
from . import markup
from .groups import ACCEPTED, DESTROY, FIX, PERSON, WAITING, group_of
from .markup import cells, section
from .overview import overview
from .report import ARCHIVE, AUDIT, PURGE, held, may_have_guests, since_text, weight
from .shapes import HeldByHost, JsonReport, SinceLastAudit
from .spreadsheet import names_of

# The page stays fast because lists are limited, and long lists start closed, so the browser does not lay them out.
_MOST_ROWS = 2000
_OPEN_UP_TO = 200
_HEADS = ("Kind", "Server", "Resource", "Project", "Cell, host", "Evidence, and what happens")
_TITLES = {
    PERSON: ("Needs a person", "Needs a person"),
    FIX: ("Will be fixed", "Fixed"),
    DESTROY: ("Will be deleted permanently", "Deleted permanently"),
    WAITING: ("Left alone for now", "Left alone for now"),
    ACCEPTED: ("Accepted", "Accepted"),
}


def page(report: JsonReport, csv_name: str) -> Iterator[str]:
    audit = report["mode"] == AUDIT
    groups: dict[str, list[FindingResult]] = {group: [] for group in _TITLES}
    left: list[FindingResult] = [{**one, "of_plan": True} for one in report["left_by_plan"]]
    for finding in (*report["findings"], *left):
        groups[group_of(finding)].append(finding)
    shown = {group: _fair_share(findings) for group, findings in groups.items()}
    unlisted = {group: sum(map(weight, groups[group])) - len(shown[group]) for group in groups}
    link = f'<a href="{escape(csv_name)}">{escape(csv_name)}</a>'
    yield from _header(report, any(groups[group] for group in groups if group != ACCEPTED), link)
    yield markup.filters(sum(unlisted.values()))
    for group, findings in groups.items():
        body = list(_purges(report)) if group == DESTROY else []
        if findings:
            body += [f"<p>{_by_kind(findings)}.</p>", *_left_out(unlisted[group], link)]
            body += _list(_HEADS, list(map(_finding, shown[group])), "findings")
        if body or group in (PERSON, FIX, DESTROY):
            yield from section(_TITLES[group][not audit], body or ["<p>Nothing.</p>"])
    yield from _gone(report["since_last_audit"])
    yield from _by_host(report["held_by_host"])
    yield from _held(report)
    yield from overview(report)
    yield f"<script>{markup.SCRIPT}</script></body></html>\n"


def _header(report: JsonReport, has_findings: bool, link: str) -> Iterator[str]:
    totals = report["totals"]
    left = totals["planned"] or totals["skipped"] > totals["accepted"] + totals["harmless"] or totals["held_instances"]
    mood = "failed" if not report["ok"] else "work" if left or (has_findings and report["left_by_plan"]) else "clean"
    name = f"{escape(report['name'])}: " if report["name"] else ""
    yield f"{markup.HEAD}<title>{name}Nova {escape(report['mode'])}, {escape(report['started'])}</title></head><body>\n"
    yield f'<header class="{mood}"><h1>{escape(report["verdict"])}</h1>'
    yield f"<p><small>{name}Started {escape(report['started'])} and took {report['duration_seconds']} s. "
    yield f"Every finding is in {link}.</small></p><ul>"
    remarks = (*report["problems"], *filter(None, [since_text(report)]), *report["notes"])
    yield from (f"<li>{escape(remark)}</li>" for remark in remarks)
    yield "</ul></header>\n"


def _fair_share(findings: Sequence[FindingResult]) -> list[FindingResult]:
    """Pick the findings to show, so that many of one kind do not hide a rare kind, another project or a new finding."""
    kinds: dict[object, dict[object, list[FindingResult]]] = defaultdict(lambda: defaultdict(list))
    for finding in findings:
        key = (finding["kind"], finding["outcome"], finding.get("new"), finding.get("urgent"))
        kinds[key][finding["project_id"]].append(finding)
    picked = _in_turn([_in_turn(list(projects.values())) for projects in kinds.values()])
    return sorted(
        picked, key=lambda one: (not one.get("urgent"), one["outcome"] != "failed", not one.get("new"), one["kind"])
    )


def _in_turn(queues: list[list[FindingResult]]) -> list[FindingResult]:
    return list(islice(filter(None, chain.from_iterable(zip_longest(*queues))), _MOST_ROWS))


def _by_kind(findings: Sequence[FindingResult]) -> str:
    kinds: Counter[str] = Counter()
    for finding in findings:
        kinds[finding["kind"]] += weight(finding)
    return escape(", ".join(f"{count:,} {_words(kind)}" for kind, count in kinds.most_common()))


def _left_out(count: int, where: str) -> list[str]:
    return [f"<p><b>This page leaves out {count:,} of them.</b> They are in {where}.</p>"] if count else []


def _purges(report: JsonReport) -> Iterator[str]:
    for name, step in report["steps"].items():
        if name not in (ARCHIVE, PURGE):
            continue
        count, date = ("discarded_", step["discard_before"]) if name == ARCHIVE else ("", step["before"])
        for cell in step["cells"]:
            if rows := cell["counts"].get(f"{count}rows"):
                servers = counted(cell["counts"].get(f"{count}instances", 0), "server")
                tables = "main tables, with no copy in the shadow tables" if name == ARCHIVE else "shadow tables"
                yield (
                    f"<p>Cell {escape(cell['name'])}: <b>{servers}</b> and {counted(rows, 'row')} in all, from the "
                    f"{tables}. They were deleted before {escape(str(date))}.</p>"
                )


def _list(heads: Sequence[str], rows: Sequence[str], style: str = "") -> Iterator[str]:
    yield f'<details data-open-up-to="{_OPEN_UP_TO}"{" open" if len(rows) <= _OPEN_UP_TO else ""}>'
    yield f'<summary>Rows: <span>{len(rows):,}</span></summary><table class="{style}"><thead><tr>'
    yield "".join(f'<th scope="col">{head}</th>' for head in heads) + "</tr></thead><tbody>\n"
    yield from rows
    yield "</tbody></table></details>"


def _row(kind: str | None, project: str | None, cell: str | None, columns: str) -> str:
    facets = {"kind": kind and _words(kind), "project": project, "cell": cell}
    attributes = "".join(f' data-{name}="{escape(value)}"' for name, value in facets.items() if value)
    return f"<tr{attributes}>{columns}</tr>\n"


def _named(name: str | None, *ids: str | None, after: str | None = None) -> str:
    codes = "".join(f" <code>{escape(str(id_))}</code>" for id_ in dict.fromkeys(ids) if id_)
    more = f" <small>{escape(after)}</small>" if after else ""
    return f"<td>{f'<b><bdi>{escape(name)}</bdi></b>' if name else ''}{more}{codes}</td>"


def _project(name: str | None, id_: str | None) -> str | None:
    """Return the project's label. It includes the id, because two domains may have projects with the same name."""
    return f"{name} ({id_[:8]})" if name and id_ else id_


def _finding(finding: FindingResult) -> str:
    names, project, uuid = names_of(finding), finding["project_id"], finding["instance_uuid"]
    if finding["outcome"] in ("planned", "done"):
        fate = f"<b>{escape(_words(finding['action']).capitalize())}.</b>"
    else:
        fate = ("<b>Failed:</b> " if finding["outcome"] == "failed" else "") + escape(finding["reason"])
    fate += " <small>(From the plan: its audit left this finding alone.)</small>" if finding.get("of_plan") else ""
    resources = (finding["details"].get("volume_id"), None if finding["resource"] == uuid else finding["resource"])
    marks = "".join(f" <mark>{key}</mark>" for key in ("urgent", "new") if finding.get(key))
    columns = (
        f"<td>{escape(_words(finding['kind']))}{marks}</td>",
        _named(names.get("server"), uuid, after=finding["instance_state"]) if uuid else _other_subject(finding),
        _named(names.get("volume") or names.get("port"), *resources),
        _named(names.get("project"), project),
        f"<td>{escape(finding['cell'] or '')}<br> {escape(names.get('host') or '')}</td>",
        f"<td>{escape(finding['evidence'])}<br> {fate}</td>",
    )
    return _row(finding["kind"], _project(names.get("project"), project), finding["cell"], "".join(columns))


def _other_subject(finding: FindingResult) -> str:
    subject = finding["subject"]
    return _named(subject["name"], subject["id"] if subject["id"] != subject["name"] else None, after=subject["type"])


def _gone(since: SinceLastAudit | None) -> Iterator[str]:
    if not (since and since["gone"]):
        return
    rows = [
        _row(
            old["kind"],
            _project(old["project"], old["project_id"]),
            old["cell"],
            cells([_words(old["kind"] or "")])
            + _named(old["server"], old["instance_uuid"])
            + cells([old["evidence"] or ""]),
        )
        for old in since["gone_findings"]
    ]
    left_out = _left_out(since["gone"] - len(rows), "the last audit's CSV file")
    body = chain(left_out, _list(("Kind", "Server", "Evidence in that audit"), rows))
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
    rows = [_row(None, None, row[1], cells(row)) for row in held(report)[:_MOST_ROWS]]
    if rows:
        total = report["totals"]["held_instances"]
        left_out = _left_out(max(0, total - len(rows)), "the JSON report, up to 10,000 for each cell")
        body = chain(left_out, _list(("Step", "Cell", "Instance", "Why"), rows))
        yield from section(f"Instances held back: {total:,}", body)


def _words(name: str) -> str:
    return name.replace("_", " ")
