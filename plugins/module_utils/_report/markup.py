"""The HTML page's style, script and simple elements. The script only adds search, filters and sorting."""

from __future__ import annotations

import hashlib
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from html import escape

_STYLE = """
body{font:15px/1.45 system-ui,sans-serif;color:#1d2733;max-width:78rem;margin:1.5rem auto;padding:0 1rem}
h1{font-size:1.3rem;margin:0}h2{font-size:1.05rem;margin:1.3rem 0 .3rem}section p{margin:.2rem 0}a{color:#1b5299}
header{border-left:6px solid #2b7a4b;background:#eef7f1;padding:.8rem 1rem}header p,header ul{margin:.3rem 0 0}
header.work{border-color:#b7791f;background:#fdf6e7}header.failed{border-color:#b3261e;background:#fdeeed}
.columns{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(24rem,100%),1fr));gap:0 2.5rem}
table{border-collapse:collapse;width:100%}th,td{text-align:left;vertical-align:top;padding:.25rem .7rem .25rem 0}
tr{border-bottom:1px solid #e2e6ea}td,li{overflow-wrap:anywhere}small,.key{color:#586574}
.chart td:first-child{width:9rem}.chart td:last-child{width:8rem;text-align:right}
.bar{display:flex;height:1rem;margin-top:.2rem}.deleted{background:#d9822b}.archived{background:#3d6fb4}
.key i{display:inline-block;width:.8em;height:.8em;margin:0 .3em 0 .8em}
summary{cursor:pointer;padding:.2rem 0}details table{font-size:.85rem;table-layout:fixed}
pre{font-size:.75rem;white-space:pre-wrap;overflow-wrap:anywhere;max-height:6rem;overflow:auto;user-select:all}
code{font-size:.7rem;display:block;color:#465260}mark{background:#dbe9fb;padding:0 .3em;border-radius:3px}
.findings th:nth-child(1){width:11%}.findings th:nth-child(5){width:8%}.findings th:nth-child(6){width:28%}
#filters{position:sticky;top:0;background:#fff;padding:.6rem 0;border-bottom:1px solid #e2e6ea}
#filters label{margin-right:1rem;white-space:nowrap}input,select{font:inherit;max-width:16rem}
html{scroll-padding-top:5rem}th button{all:unset;cursor:pointer}:focus-visible{outline:2px solid #1b5299!important}
th button:after{content:" \\2195";color:#586574}[aria-sort=ascending] button:after{content:" \\2191"}
[aria-sort=descending] button:after{content:" \\2193"}
"""
SCRIPT = """
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const search = document.getElementById("search"), selects = all("#filters select");
const rows = all("details tbody tr").map(row => ({row, text: null}));
const unlisted = Number(document.getElementById("filters").dataset.unlisted);
for (const select of selects) {
  const values = new Set(rows.map(({row}) => row.dataset[select.name]).filter(Boolean));
  select.append(...[...values].sort().map(value => new Option(value, value)));
  select.addEventListener("change", filter);
}
search.addEventListener("input", filter);
function filter() {
  const words = search.value.toLowerCase().split(/\\s+/).filter(Boolean), chosen = selects.filter(one => one.value);
  let shown = 0;
  for (const entry of rows) {
    entry.text ??= entry.row.textContent.toLowerCase();
    const fits = words.every(word => entry.text.includes(word))
      && chosen.every(select => entry.row.dataset[select.name] === select.value);
    entry.row.hidden = !fits;
    shown += fits;
  }
  for (const list of all("details")) {
    const fitting = all("tbody tr:not([hidden])", list).length;
    list.open = fitting > 0 && fitting <= Number(list.dataset.openUpTo);
    list.querySelector("summary span").textContent = fitting.toLocaleString("en");
  }
  document.getElementById("shown").textContent = `${shown.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`
    + " rows match." + (unlisted ? ` ${unlisted.toLocaleString("en")} more are not on this page.` : "");
}
const order = new Intl.Collator("en", {numeric: true}).compare;
for (const head of all("details th")) {
  const button = document.createElement("button");
  button.append(...head.childNodes);
  head.append(button);
  button.addEventListener("click", () => {
    const body = head.closest("table").tBodies[0], sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    all("th", head.parentNode).forEach(one => one.removeAttribute("aria-sort"));
    head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const keyed = [...body.rows].map(row => [row.cells[head.cellIndex].textContent, row]);
    body.replaceChildren(...keyed.sort((one, other) => sign * order(one[0], other[0])).map(pair => pair[1]));
  });
}
document.getElementById("filters").hidden = !rows.length;
"""
# The content security policy lets the browser run only this script, and load nothing.
_HASH = b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()
HEAD = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{_HASH}'">
<style>{_STYLE}</style>"""


def filters(unlisted: int) -> str:
    """Return the search and filter controls. They are hidden until the script shows them."""
    selects = "".join(
        f'<label>{name.capitalize()} <select name="{name}"><option value="">All</option></select></label>'
        for name in ("kind", "project", "cell")
    )
    return (
        f'<div id="filters" role="search" data-unlisted="{unlisted}" hidden>'
        f'<label>Search <input id="search" type="search"></label>{selects}'
        '<small id="shown" role="status"></small></div>\n'
    )


def section(title: str, body: Iterable[str]) -> Iterator[str]:
    yield f"<section><h2>{title}</h2>"
    yield from body
    yield "</section>\n"


def cells(texts: Iterable[str]) -> str:
    return "".join(f"<td>{escape(text)}</td>" for text in texts)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield "<table>" + ("<tr>" + "".join(f"<th>{head}</th>" for head in heads) + "</tr>" if heads else "")
    yield from (f"<tr>{cells(row)}</tr>\n" for row in rows)
    yield "</table>"
