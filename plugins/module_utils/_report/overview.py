"""The lower part of the HTML page: the backlog, the space in use, and the steps."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from html import escape

from .._base.result import counted
from .contents import Contents
from .markup import section, table
from .names import NOT_CHECKED, OK
from .report import backlog, counted_cells, reclaimable
from .shapes import JsonReport
from .words import describe_step, spaced


def overview(report: JsonReport, contents: Contents) -> Iterator[str]:
    cells = counted_cells(report)
    ages: dict[str, Counter[str]] = defaultdict(Counter)
    for cell in cells:
        for state, by_age in cell["backlog"].items():
            for age, count in by_age.items():
                ages[age][state] += count
    yield '<div class="columns">'
    if not report["subject"]:
        yield from _chart("Backlog by cell, at the start", {cell["name"]: cell["instances"] for cell in cells})
        yield from _chart("Backlog by time since the delete, at the start", ages)
    steps = [
        (spaced(name), describe_step(report, name), (step["before"] or "")[:16].replace("T", " "))
        for name, step in report["steps"].items()
    ]
    yield from section("Space in use", table((), _space(report, contents)))
    yield from section("Steps", table(("Step", "Result", "Older than (UTC)"), steps), "steps")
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
    key = '<div class="key">Servers<i class="deleted"></i>deleted<i class="archived"></i>archived</div>'
    return section(title, [key, '<table class="chart">', *rows, "</table>"])


def _space(report: JsonReport, contents: Contents) -> Iterator[tuple[str, str]]:
    """Yield what is in use now, so without what a run has freed."""
    cells, deleted, shadow = counted_cells(report), 0.0, 0.0
    for cell, after in backlog(report):
        before, main, archive = cell["instances"], cell["bytes"]["main"], cell["bytes"]["shadow"]
        each = main / max(1, before["deleted"] + before["live"])
        deleted += each * after["deleted"]
        shadow += (
            archive * after["archived"] / before["archived"]
            if before["archived"]
            else archive + each * after["archived"]
        )
    for what, size in (("Deleted rows in the main tables", deleted), ("Shadow tables", shadow)):
        yield what, f"about {size / 2**20:,.1f} MiB" if cells else NOT_CHECKED
    for cell in cells:
        if (free := reclaimable(cell)) is not None:
            yield f"Reclaimable in {cell['name']} by OPTIMIZE TABLE", f"about {free / 2**20:,.1f} MiB"
    volumes, resources, amounts = contents.volumes, contents.resources, contents.amounts
    addresses, images = amounts["addresses"], amounts["images"]
    claimed = ", ".join(f"{amount:,} {name}" for name, amount in sorted(resources.items()))
    for step, what, found, text in (
        ("volumes", "Leaked volumes", volumes, f"{sum(volumes.values()):,} GiB in {counted(len(volumes), 'volume')}"),
        ("ports", "IP addresses on leaked ports", addresses, f"{addresses:,}"),
        ("allocations", "Leaked allocations", resources, claimed or "nothing"),
        ("snapshots", "Leaked snapshots", images, _taken(amounts["image_bytes"], images, "image")),
    ):
        looked = step in report["steps"] and report["steps"][step]["status"] == OK
        yield what, text if looked else f"at least {text}" if found else NOT_CHECKED
    if amounts["folders"]:
        yield "Instance folders on hypervisors", _taken(amounts["folder_bytes"], amounts["folders"], "folder")


def _taken(size: int, count: int, noun: str) -> str:
    return f"{size / 2**20:,.1f} MiB in {counted(count, noun)}"
