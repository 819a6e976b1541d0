"""The rows of the page's lists, and which findings get one. It does no I/O."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from html import escape
from itertools import chain, islice, zip_longest

from .._base.losses import Loss
from .._base.shapes import FindingResult, PurgedServer
from .._base.values import as_uuid
from .._engine.catalog import LOSSES
from .contents import Facets, project_label
from .groups import ACCEPTED
from .markup import cells
from .shapes import OldFinding
from .spreadsheet import names_of
from .words import readable, spaced

MOST_ROWS = 2000
HEADS = ("Kind", "Server", "Resource", "Project", "Cell, host", "Evidence, and what happens")


def fair_share(findings: Sequence[FindingResult]) -> list[FindingResult]:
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
    return list(islice(filter(None, chain.from_iterable(zip_longest(*queues))), MOST_ROWS))


def row(facets: Mapping[str, object], columns: str) -> str:
    texts = {name: "yes" if value is True else str(value) for name, value in facets.items() if value}
    attributes = "".join(f' data-{name}="{escape(text)}"' for name, text in texts.items())
    return f"<tr{attributes}>{columns}</tr>\n"


def _named(name: str | None, *ids: str | None, after: str | None = None) -> str:
    codes = "".join(f" <code>{escape(str(id_))}</code>" for id_ in dict.fromkeys(ids) if id_)
    more = f" <small>{escape(after)}</small>" if after else ""
    return f"<td>{f'<b><bdi>{escape(name)}</bdi></b>' if name else ''}{more}{codes}</td>"


def of_finding(finding: FindingResult) -> str:
    names, uuid, facets = names_of(finding), finding["instance_uuid"], Facets.of(finding)
    # Many resources are only a word that tells one server's findings apart.
    resource = finding["resource"] if as_uuid(finding["resource"]) or "/" in finding["resource"] else None
    marks = "".join(f' <mark class="{key}">{key}</mark>' for key in ("urgent", "new") if finding.get(key))
    fixed = ' <mark class="fixed">fixed</mark>' if finding["outcome"] == "done" else ""
    evidence = f"{'Before the fix: ' if fixed else ''}{escape(readable(finding['evidence']))}"
    where = "<br> ".join(escape(text) for text in (finding["cell"], names.get("host")) if text)
    columns = (
        f"<td>{escape(spaced(finding['kind']))}{fixed or marks}</td>",
        _named(names.get("server"), uuid, after=finding["instance_state"]) if uuid else _other_subject(finding),
        _named(
            names.get("volume") or names.get("port"),
            finding["details"].get("volume_id"),
            None if resource == uuid else resource,
        ),
        _named(names.get("project"), finding["project_id"]),
        f"<td>{where}</td>",
        f"<td>{evidence}<br> {_fate(finding)} {_id(finding, facets.group)}</td>",
    )
    return row(facets._asdict(), "".join(columns))


def _fate(finding: FindingResult) -> str:
    if finding["outcome"] in ("planned", "done"):
        loss, done = LOSSES.get(finding["action"]), finding["outcome"] == "done"
        gone = f" {'Gone' if done else 'Goes'} for good: {escape(Loss.of(loss).words(1))}." if loss else ""
        return f"<b>{'Done' if done else 'A run will'}: {escape(spaced(finding['action']))}.</b>{gone}"
    command = finding.get("command")
    text = escape(finding["reason"].removesuffix(f" {command}")) + (f" <kbd>{escape(command)}</kbd>" if command else "")
    of_plan = " <small>(From the plan: its audit left this finding alone.)</small>" if finding.get("of_plan") else ""
    return f"{'<b>Failed:</b> ' if finding['outcome'] == 'failed' else ''}{text}{of_plan}"


def _id(finding: FindingResult, group: str) -> str:
    """Return the finding's id, inside the entry that accepts it if it is still open."""
    if finding["outcome"] == "done" or group == ACCEPTED:
        return f"<code>id: {escape(finding['id'])}</code>"
    tag = "!unsafe " if "{" in finding["id"] else ""  # otherwise Ansible would template it
    entry = f"- {{id: {tag}{json.dumps(finding['id'])}, reason: WHY}}"
    return f'<code class="entry">{escape(entry)}</code>'


def _other_subject(finding: FindingResult) -> str:
    subject = finding["subject"]
    return _named(subject["name"], subject["id"] if subject["id"] != subject["name"] else None, after=subject["type"])


def of_gone(old: OldFinding) -> str:
    facets = {"kind": old["kind"], "project": project_label(old["project"], old["project_id"]), "cell": old["cell"]}
    server = _named(old["server"], old["instance_uuid"])
    return row(facets, cells([spaced(old["kind"] or "")]) + server + cells([old["evidence"] or ""]))


def of_purged(server: PurgedServer, project: str | None) -> str:
    facets = {"project": project_label(project, server["project_id"]), "cell": server["cell"]}
    named = _named(server["name"], server["uuid"]) + _named(project, server["project_id"])
    return row(facets, named + cells([(server["deleted_at"] or "unknown")[:10], server["cell"]]))
