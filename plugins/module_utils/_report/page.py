"""The report as one HTML page. It has no script and loads nothing, so it survives any ticket system."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape

from .._base.values import chunks
from .report import AUDIT, NOT_CHECKED, OUTCOME_WORDS, Json, counted, describe_step, held, reclaimable, weight

# A closed <details> is not laid out, which is what keeps 50,000 findings quick.
_ROWS_IN_A_PART = 500
_OPEN_UP_TO = 200
_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body{font:15px/1.45 system-ui,sans-serif;color:#1d2733;max-width:72rem;margin:1.5rem auto;padding:0 1rem}
h1{font-size:1.3rem;margin:0}h2{font-size:1.05rem;margin:1.5rem 0 .4rem}
header{border-left:6px solid #2b7a4b;background:#eef7f1;padding:.8rem 1rem}header p,header ul{margin:.3rem 0 0}
header.work{border-color:#b7791f;background:#fdf6e7}header.failed{border-color:#b3261e;background:#fdeeed}
.columns{display:grid;grid-template-columns:repeat(auto-fit,minmax(24rem,1fr));gap:0 2.5rem}
table{border-collapse:collapse;width:100%}th,td{text-align:left;vertical-align:top;padding:.25rem .7rem .25rem 0}
tr{border-bottom:1px solid #e2e6ea}td{overflow-wrap:anywhere}small,.key{color:#586574}
.chart td:first-child{width:9rem}.chart td:last-child{width:8rem;text-align:right}
.bar{display:flex;height:1rem;margin-top:.2rem}.deleted{background:#d9822b}.archived{background:#3d6fb4}
.key i{display:inline-block;width:.8em;height:.8em;margin:0 .3em 0 .8em}
summary{cursor:pointer;padding:.3rem 0;font-weight:600}details details{margin-left:1rem}
details table{font-size:.85rem;table-layout:fixed;margin-bottom:.8rem}code{font-size:.75rem}
</style>"""


def page(report: Json) -> Iterator[str]:
    totals, audit = report["totals"], report["mode"] == AUDIT
    work = totals["planned"] or totals["skipped"] or totals["held_instances"] or report["left_by_plan"]
    mood = "failed" if not report["ok"] else "work" if work else "clean"
    name = f"{escape(report['name'])}: " if report["name"] else ""
    yield f"{_HEAD}<title>{name}Nova {escape(report['mode'])}, {escape(report['started'])}</title></head><body>\n"
    yield f'<header class="{mood}"><h1>{escape(report["verdict"])}</h1>'
    yield f"<p><small>{name}Started {escape(report['started'])} and took {report['duration_seconds']} s.</small></p>"
    yield "<ul>"
    yield from (f"<li>{escape(remark)}</li>" for remark in (*report["problems"], *report["notes"]))
    yield '</ul></header>\n<div class="columns">'
    cells = [cell for cell in report["cells"] if cell["reachable"]]
    ages: dict[str, Counter[str]] = defaultdict(Counter)
    for cell in cells:
        for state, by_age in cell["backlog"].items():
            for age, count in by_age.items():
                ages[age][state] += count
    yield from _chart("Backlog by cell, at the start", {cell["name"]: cell["instances"] for cell in cells})
    yield from _chart("Backlog by time since the delete", ages)
    steps = [
        (name.replace("_", " "), describe_step(step, audit=audit), step["before"] or "")
        for name, step in report["steps"].items()
    ]
    yield from _section("Space held", _table((), _space(cells, report)))
    yield from _section("Steps", _table(("Step", "Result", "Older than"), steps))
    yield "</div>\n"
    if choices := report["plan"] and report["plan"]["choices"]:
        rows = [[str(choice[key]) for key in ("variable", "given", "planned", "applied")] for choice in choices]
        yield from _section(
            "Where the plan and a variable disagree", _table(("Variable", "Given", "Plan", "Applied"), rows)
        )
    yield from _section("Findings", _findings(report["findings"]))
    if report["left_by_plan"]:
        yield from _section("Left alone by the audit that this run applied", _findings(report["left_by_plan"]))
    if listed := held(report):
        total = totals["held_instances"]
        title = "Instances held back" + (f": the first {len(listed):,} of {total:,}" if total > len(listed) else "")
        yield from _section(title, _table(("Step", "Cell", "Instance", "Why"), listed))
    yield "</body></html>\n"


def _section(title: str, body: Iterable[str]) -> Iterator[str]:
    yield f"<section><h2>{title}</h2>"
    yield from body
    yield "</section>\n"


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield "<table>" + ("<tr>" + "".join(f"<th>{head}</th>" for head in heads) + "</tr>" if heads else "")
    yield from ("<tr>" + "".join(f"<td>{escape(text)}</td>" for text in row) + "</tr>\n" for row in rows)
    yield "</table>"


def _chart(title: str, bars: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    states = ("deleted", "archived")
    longest = max((sum(bar[state] for state in states) for bar in bars.values()), default=0) or 1
    rows = [
        f'<tr><td>{escape(name)}</td><td><div class="bar">'
        + "".join(f'<span class="{state}" style="width:{bar[state] / longest:.2%}"></span>' for state in states)
        + f"</div></td><td>{bar['deleted']:,} + {bar['archived']:,}</td></tr>"
        for name, bar in bars.items()
    ]
    key = '<div class="key">Instances<i class="deleted"></i>deleted<i class="archived"></i>archived</div>'
    return _section(title, [key, '<table class="chart">', *rows, "</table>"])


def _space(cells: Sequence[Json], report: Json) -> Iterator[tuple[str, str]]:
    deleted = sum(
        cell["bytes"]["main"]
        * cell["instances"]["deleted"]
        / max(1, cell["instances"]["deleted"] + cell["instances"]["live"])
        for cell in cells
    )
    shadow = sum(cell["bytes"]["shadow"] for cell in cells)
    for what, size in (("Deleted rows in the main tables", deleted), ("Shadow tables", shadow)):
        yield what, f"about {size / 2**20:,.1f} MiB" if cells else NOT_CHECKED
    for cell in cells:
        if (free := reclaimable(cell)) is not None:
            yield f"Reclaimable in {cell['name']} by OPTIMIZE TABLE", f"about {free / 2**20:,.1f} MiB"
    details = [finding["details"] for finding in report["findings"]]
    volumes = {one["volume_id"]: one["size_gb"] for one in details if "size_gb" in one}
    addresses = sum(len(one.get("addresses", ())) for one in details)
    resources: Counter[str] = Counter()
    for one in details:
        resources.update(one.get("resources", {}))
    claimed = ", ".join(f"{amount:,} {name}" for name, amount in sorted(resources.items()))
    for step, what, found, text in (
        ("volumes", "Volumes", volumes, f"{sum(volumes.values()):,} GiB in {counted(len(volumes), 'volume')}"),
        ("ports", "IP addresses on ports", addresses, f"{addresses:,}"),
        ("allocations", "Placement", resources, claimed or "nothing"),
    ):
        looked = "found" in report["steps"].get(step, {}).get("counts", {})
        yield what, text if found or looked else NOT_CHECKED


def _findings(findings: Sequence[Json]) -> Iterator[str]:
    groups = defaultdict(list)
    for finding in findings:
        groups[list(OUTCOME_WORDS).index(finding["outcome"]), finding["kind"]].append(finding)
    if not groups:
        yield "<p>None.</p>"
    for (_rank, kind), group in sorted(groups.items(), key=lambda item: item[0]):
        total = sum(map(weight, group))
        title = f"{escape(kind.replace('_', ' ').capitalize())}: {total:,} {OUTCOME_WORDS[group[0]['outcome']]}"
        yield f"<details{' open' if len(group) <= _OPEN_UP_TO else ''}><summary>{title}</summary>"
        if total > len(group):
            yield (
                f"<p>{total - len(group):,} more are left alone for the same reasons, and are not listed. To list "
                "all, call the step's module in check mode with <code>findings_file</code>.</p>"
            )
        for number, part in enumerate(chunks(group, _ROWS_IN_A_PART)):
            first = number * _ROWS_IN_A_PART
            opening = (
                f"<details><summary>{first + 1:,} to {first + len(part):,}</summary>" if len(part) < len(group) else ""
            )
            yield f"{opening}<table><tr><th>Action</th><th>Instance</th><th>Evidence</th><th>Reason</th></tr>\n"
            yield from map(_finding, part)
            yield "</table></details>" if opening else "</table>"
        yield "</details>\n"


def _finding(finding: Json) -> str:
    name = next((value for key, value in finding["details"].items() if key.endswith("_name") and value), "")
    where = ", ".join(filter(None, (finding["instance_state"], finding["cell"], finding["project_id"])))
    reason = "" if finding["reason"] == finding["evidence"] else finding["reason"]
    return (
        f"<tr><td>{escape(finding['action'].replace('_', ' '))} <b>{escape(name)}</b><br>"
        f"<code>{escape(finding['resource'])}</code></td>"
        f"<td><code>{escape(finding['instance_uuid'])}</code><br><small>{escape(where)}</small></td>"
        f"<td>{escape(finding['evidence'])}</td><td>{escape(reason)}</td></tr>\n"
    )
