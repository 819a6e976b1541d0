"""The lower part of the HTML page: the backlog, the space in use, and the steps."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from .._base.result import counted
from .._base.shapes import CellInfo
from .markup import section, table
from .report import AUDIT, NOT_CHECKED, counted_cells, describe_step, reclaimable
from .shapes import JsonReport


def overview(report: JsonReport) -> Iterator[str]:
    cells = counted_cells(report)
    ages: dict[str, Counter[str]] = defaultdict(Counter)
    for cell in cells:
        for state, by_age in cell["backlog"].items():
            for age, count in by_age.items():
                ages[age][state] += count
    yield '<div class="columns">'
    if not report["subject"]:
        yield from _chart("Backlog by cell, at the start", {cell["name"]: cell["instances"] for cell in cells})
        yield from _chart("Backlog by time since the delete", ages)
    steps = [
        (name.replace("_", " "), describe_step(step, audit=report["mode"] == AUDIT), step["before"] or "")
        for name, step in report["steps"].items()
    ]
    yield from section("Space in use", table((), _space(cells, report)))
    yield from section("Steps", table(("Step", "Result", "Older than"), steps))
    yield "</div>\n"
    if policy := report["policy"]:
        shown = {key: ", ".join(value) if isinstance(value, list) else value for key, value in policy.items()}
        lines = [(key, str(value)) for key, value in shown.items() if value not in (None, "", -1)]
        yield from section("Policy in force", table((), lines) if lines else ["<p>None is set.</p>"])
    if choices := report["plan"] and report["plan"]["choices"]:
        rows = [[str(choice[key]) for key in ("variable", "given", "planned", "applied")] for choice in choices]
        yield from section(
            "Where the plan and a variable disagree", table(("Variable", "Given", "Plan", "Applied"), rows)
        )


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
    return section(title, [key, '<table class="chart">', *rows, "</table>"])


def _space(cells: Sequence[CellInfo], report: JsonReport) -> Iterator[tuple[str, str]]:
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
        looked = step in report["steps"] and "found" in report["steps"][step]["counts"]
        yield what, text if found or looked else NOT_CHECKED
    if sizes := [one["bytes"] for one in details if "bytes" in one]:
        yield "Instance folders on hypervisors", f"{sum(sizes) / 2**20:,.1f} MiB in {counted(len(sizes), 'folder')}"
