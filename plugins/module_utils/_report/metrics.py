"""The report as a Prometheus textfile."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from datetime import timezone

from .._base.times import parse_date
from .groups import ACCEPTED, PERSON, group_of
from .names import weight
from .report import backlog, reclaimable
from .shapes import JsonReport
from .words import succeeded

MetricLabels = dict[str, str]
Sample = tuple[MetricLabels, float]

_PREFIX = "nova_cleanup_"
_LAST_SUCCESS = "last_success_timestamp_seconds"
_MEANINGS = {
    "success": "Whether the last run has ended, did all of its work, and had no problem.",
    "running": "Whether the last run has started and not ended. After a run is killed, this stays 1.",
    _LAST_SUCCESS: "When the last successful run ended.",
    "duration_seconds": "How long the last run took.",
    "findings": "The number of findings in the last run.",
    "needs_person": "The number of findings in the last run that are not accepted and that an operator must handle.",
    "backlog_instances": "The number of deleted and of archived instances after the last run.",
    "reclaimable_bytes": "An estimate of the disk space that rebuilding the cell's tables would free.",
    "cell_reachable": "Whether the cell's database could be read.",
}


def metrics(report: JsonReport, labels: MetricLabels, earlier: str) -> Iterator[str]:
    """Return the metrics. `earlier` is the old file's text, so a failed run keeps the time of the last success."""
    ended = (
        parse_date(report["started"], "started").replace(tzinfo=timezone.utc).timestamp() + report["duration_seconds"]
    )
    success = succeeded(report)
    successes = [ended] if success else re.findall(rf"^{_PREFIX}{_LAST_SUCCESS}{{.*}} (\d+)$", earlier, re.MULTILINE)
    findings: Counter[tuple[str, str]] = Counter()
    for finding in report["findings"]:
        findings[finding["kind"], ACCEPTED if group_of(finding) == ACCEPTED else finding["outcome"]] += weight(finding)
    open_ones = (one for one in (*report["findings"], *report["left_by_plan"]) if group_of(one) == PERSON)
    sizes = {cell["name"]: reclaimable(cell) for cell in report["cells"]}
    families: dict[str, list[Sample]] = {
        "success": [({}, int(success))],
        "running": [({}, 0)],
        _LAST_SUCCESS: [({}, int(time)) for time in successes[:1]],
        "duration_seconds": [({}, report["duration_seconds"])],
        "findings": [({"kind": kind, "outcome": outcome}, n) for (kind, outcome), n in sorted(findings.items())],
        "needs_person": [({}, sum(map(weight, open_ones)))],
        "backlog_instances": [
            ({"cell": cell["name"], "state": state}, n) for cell, after in backlog(report) for state, n in after.items()
        ],
        "reclaimable_bytes": [({"cell": name}, size) for name, size in sizes.items() if size is not None],
        "cell_reachable": [({"cell": cell["name"]}, int(cell["reachable"])) for cell in report["cells"]],
    }
    return _text(families, labels)


def started_metrics(labels: MetricLabels, earlier: str) -> Iterator[str]:
    """Return the metrics for the start of a run. Success is set to 0 now, because a killed run writes nothing more."""
    yield from _text({"success": [({}, 0)], "running": [({}, 1)]}, labels)
    ours = re.compile(rf"(# \w+ )?{_PREFIX}(success|running)\b")
    yield from (f"{line}\n" for line in earlier.split("\n") if line and not ours.match(line))


def _text(families: dict[str, list[Sample]], labels: MetricLabels) -> Iterator[str]:
    for name, samples in families.items():
        yield f"# HELP {_PREFIX}{name} {_MEANINGS[name]}\n# TYPE {_PREFIX}{name} gauge\n"
        for own, value in samples:
            pairs = ",".join(f'{key}="{_escaped(text)}"' for key, text in {**labels, **own}.items())
            yield f"{_PREFIX}{name}{{{pairs}}} {value}\n"


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
