"""Builds made-up findings in the sweeps' format, and has the report module write its files for them."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from .commands import Json, finish_module, start_module, succeeded


def finding(number: int, action: str = "release_volume", code: str | None = None, **more: object) -> Json:
    """Return a finding. If it has a `code`, the finding is skipped. `more` may also contain entries for `names`."""
    uuid, resource = (f"{prefix}-0000-4000-8000-{number:012}" for prefix in ("aaaaaaaa", "bbbbbbbb"))
    given = {"server": f"web-{number}", "project": "shop", "volume": "disk", "port": None, "host": "compute1"}
    names = {key: more.pop(key, name) for key, name in given.items()}
    return {
        "id": f"{action}:{resource}:{uuid}",
        "kind": "leaked_attachment",
        "action": action,
        "outcome": "skipped" if code else "planned",
        "resource": resource,
        "instance_uuid": uuid,
        "instance_state": "deleted",
        "cell": "cell1",
        "project_id": f"id-{names['project']}",
        "names": names,
        "evidence": f"Volume {resource} is in-use for a server whose state is deleted.",
        "reason": f"The reason is {code}.",
        "reason_code": code,
        "details": {},
        **more,
    }


def write_audit(folder: Path, findings: Iterable[Json], steps: Json | None = None, **options: object) -> Json:
    """Write a report in which all the findings belong to the step `volumes`."""
    counts: Counter[str] = Counter()
    with (folder / "volumes.jsonl").open("w") as file:
        for one in findings:
            counts.update(["found", one["outcome"]])
            file.write(json.dumps(one) + "\n")
    results = {"volumes": [{"complete": True, "counts": {"found": 0, **counts}}], **(steps or {})}
    cells = [{"name": name, "uuid": name, "reachable": True} for name in ("cell1", "cell2")]
    arguments = {"report_dir": folder, "findings_dir": folder, "steps": results, "setup": {"cells": cells}}
    return succeeded(finish_module(start_module("nova_cleanup_report", {"audit": True, **arguments, **options})))
