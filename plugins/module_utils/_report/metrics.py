"""The report as a Prometheus textfile."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from datetime import timezone

from .._base.times import parse_date
from .report import ARCHIVE, PURGE, RUN, Json

Sample = tuple[dict[str, str], float]

_PREFIX = "nova_cleanup_"
_LAST_SUCCESS = "last_success_timestamp_seconds"


def metrics(report: Json, earlier: str) -> Iterator[str]:
    """`earlier` is the file that this one replaces: a failed run must not lose the time of the last success."""
    ended = (
        parse_date(report["started"], "started").replace(tzinfo=timezone.utc).timestamp() + report["duration_seconds"]
    )
    successes = [ended] if report["ok"] else re.findall(rf"^{_PREFIX}{_LAST_SUCCESS}\S* (\d+)$", earlier, re.MULTILINE)
    findings = Counter((finding["kind"], finding["outcome"]) for finding in report["findings"])
    families: list[tuple[str, str, list[Sample]]] = [
        ("success", "Whether the last run ended without a problem.", [({}, int(report["ok"]))]),
        (_LAST_SUCCESS, "When a run last ended without a problem.", [({}, int(time)) for time in successes[:1]]),
        ("duration_seconds", "How long the last run took.", [({}, report["duration_seconds"])]),
        (
            "findings",
            "Findings of the last run.",
            [({"kind": kind, "outcome": outcome}, count) for (kind, outcome), count in sorted(findings.items())],
        ),
        ("backlog_instances", "Deleted and archived instances after the last run.", list(_backlog(report))),
        (
            "cell_reachable",
            "Whether the cell's database could be read.",
            [({"cell": cell["name"]}, int(cell["reachable"])) for cell in report["cells"]],
        ),
    ]
    for name, meaning, samples in families:
        yield f"# HELP {_PREFIX}{name} {meaning}\n# TYPE {_PREFIX}{name} gauge\n"
        for labels, value in samples:
            pairs = ",".join(f'{key}="{_escaped(text)}"' for key, text in {"mode": report["mode"], **labels}.items())
            yield f"{_PREFIX}{name}{{{pairs}}} {value}\n"


def _backlog(report: Json) -> Iterator[Sample]:
    """The cells were counted before the run, so take off what it did."""
    done: Counter[tuple[str, str, str]] = Counter()
    for name, step in report["steps"].items():
        for cell in step["cells"] if report["mode"] == RUN else ():
            done.update({(name, cell["uuid"], count): value for count, value in cell["counts"].items()})
    for cell in report["cells"]:
        if cell["reachable"]:
            uuid, found = cell["uuid"], cell["instances"]
            moved = done[ARCHIVE, uuid, "instances"]
            kept = moved - done[ARCHIVE, uuid, "discarded_instances"] - done[PURGE, uuid, "instances"]
            yield {"cell": cell["name"], "state": "deleted"}, max(0, found["deleted"] - moved)
            yield {"cell": cell["name"], "state": "archived"}, max(0, found["archived"] + kept)


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
