"""The HTML page's head and simple elements."""

from __future__ import annotations

import hashlib
import json
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape

from .contents import Facets
from .script import SCRIPT
from .style import STYLE

# The page stays fast because long lists start closed, so the browser does not lay them out.
_OPEN_UP_TO = 200
# The content security policy lets the browser run only this script, and load nothing.
_HASH = b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()
HEAD = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{_HASH}'">
<style>{STYLE}</style>"""


def filters(counts: Mapping[Facets, int], plurals: Mapping[str, str]) -> str:
    """Return the search and filter controls. They are hidden until the script shows them."""
    selects = "".join(
        f'<label>{name.capitalize()} <select name="{name}"><option value="">All</option></select></label>'
        for name in ("kind", "project", "cell")
    )
    boxes = "".join(
        f'<label><input type="checkbox" name="{name}"> {name.capitalize()}</label>' for name in ("urgent", "new")
    )
    entries = json.dumps([{**facets._asdict(), "n": count} for facets, count in counts.items()])
    return (
        f'<form id="filters" role="search" data-counts="{escape(entries)}" '
        f'data-plurals="{escape(json.dumps(plurals))}" hidden>'
        f'<label>Search <input id="search" type="search"></label>{selects}{boxes}'
        '<button id="clear" type="button">Clear all</button><small id="shown" role="status"></small></form>\n'
    )


def section(title: str, body: Iterable[str], anchor: str | None = None) -> Iterator[str]:
    yield f'<section id="{anchor}">' if anchor else "<section>"
    yield f"<h2>{title}</h2>"
    yield from body
    yield "</section>\n"


def bullets(texts: Sequence[str]) -> list[str]:
    return ["<ul>", *(f"<li>{escape(text)}</li>" for text in texts), "</ul>"] if texts else []


def listing(noun: str, heads: Sequence[str], rows: Sequence[str], style: str = "") -> Iterator[str]:
    """Yield a list that the script can filter and sort. On a phone, each cell is labelled with its column's head."""
    labels = ";".join(f"--{place}:'{head}: '" for place, head in enumerate(heads, 1))
    yield f'<details data-open-up-to="{_OPEN_UP_TO}"{" open" if len(rows) <= _OPEN_UP_TO else ""}>'
    yield f'<summary>{noun}: <span>{len(rows):,}</span></summary><table class="{style}" style="{labels}"><thead><tr>'
    yield "".join(f'<th scope="col">{head}</th>' for head in heads) + "</tr></thead><tbody>\n"
    yield from rows
    yield "</tbody></table></details>"


def cells(texts: Iterable[str]) -> str:
    return "".join(f"<td>{escape(text)}</td>" for text in texts)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield "<table>" + ("<tr>" + "".join(f"<th>{head}</th>" for head in heads) + "</tr>" if heads else "")
    yield from (f"<tr>{cells(row)}</tr>\n" for row in rows)
    yield "</table>"
