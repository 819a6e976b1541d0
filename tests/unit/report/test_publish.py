import json
import re
import subprocess

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._report.summary import summary

from tests.lab.commands import finish_module, start_module, succeeded

HOSTILE = '<img src=x onerror="alert(1)"> \\ "quoted"\n{{ 7 * 7 }}'
AGES = {"under 7 days": 3, "over 1 year": 4}
CELL = {
    "name": HOSTILE,
    "uuid": "c",
    "reachable": True,
    "instances": {"live": 7, "deleted": 7, "archived": 7},
    "backlog": {"deleted": AGES, "archived": AGES},
    "bytes": {"main": 4 << 20, "shadow": 1 << 20},
}


def write(folder, findings=1, **options):
    finding = {
        **dict.fromkeys(("id", "resource", "instance_uuid", "cell", "project_id", "evidence"), HOSTILE),
        "kind": "leaked_attachment",
        "instance_state": "deleted",
        "action": "release_volume",
        "outcome": "skipped",
    }
    lines = (
        json.dumps(
            {
                **finding,
                "reason": f"reason {n}.",
                "reason_code": ("busy", "doubt", "unknown")[n],
                "details": {"volume_id": n, "volume_name": HOSTILE, "size_gb": 2},
            }
        )
        + "\n"
        for n in range(findings)
    )
    (folder / "volumes.jsonl").write_text("".join(lines))
    archived = {"instances": 5, "rows": 50, "discarded_instances": 1}
    steps = {
        "volumes": [{"complete": True, "counts": {"found": findings, "skipped": findings}}],
        "archive": [{"complete": True, "counts": archived, "cells": [{"name": "n", "uuid": "c", "counts": archived}]}],
    }
    arguments = {"report_dir": folder, "findings_dir": folder, "setup": {"cells": [CELL]}, "steps": steps, **options}
    return succeeded(finish_module(start_module("nova_cleanup_report", arguments)))


@pytest.mark.slow
def test_metrics_satisfy_promtool_and_keep_the_last_success(tmp_path):
    write(tmp_path)
    metrics = tmp_path / "nova_cleanup_run.prom"
    good = metrics.read_text()
    assert re.findall(r'state="(\w+)"} (\d+)', good) == [("deleted", "2"), ("archived", "11")]
    assert 'nova_cleanup_findings{mode="run",kind="leaked_attachment",outcome="skipped"} 1' in good
    assert not write(tmp_path, setup={"failed": True, "msg": "broken"})["ok"]
    last_success = re.compile(r"^nova_cleanup_last_success\S+ \d+$", re.MULTILINE)
    assert last_success.search(metrics.read_text())[0] == last_success.search(good)[0]
    for text in (good, metrics.read_text()):
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


def test_tickets_fixes_do_not_push_what_was_left_alone_off_the_summary(tmp_path):
    write(tmp_path, findings=3)
    report = json.loads((tmp_path / "run-latest.json").read_text())
    names, subject = {"volume": "data", "port": None}, {"type": "instance", "id": "a", "name": "web"}
    fixed = {**report["findings"][0], "outcome": "done", "names": names, "subject": subject}
    lines = summary({**report, "subject": "server:a", "findings": [*[fixed] * 6, *report["findings"]]}, None, None)
    assert sum(line.startswith(("Left alone", "Needs a person")) for line in lines) == 3
    assert lines[-2:] == ["Fixed: leaked attachment (volume data, server web).", "And 5 more."]


def test_only_old_reports_of_the_same_mode_are_removed(tmp_path):
    (tmp_path / "run-notes.json").write_text("mine")
    audit = write(tmp_path, audit=True)["files"]["json"]
    runs = [write(tmp_path, keep=2)["files"]["json"] for _ in range(3)]
    assert {str(path) for path in tmp_path.glob("*-2*.json")} == {audit, *runs[1:]}
    assert (tmp_path / "run-notes.json").exists()
    assert str((tmp_path / "run-latest.json").resolve()) == runs[2]


def test_check_mode_writes_nothing_and_a_bad_folder_still_gives_the_summary(tmp_path):
    write(tmp_path, check_mode=True)
    assert [path.name for path in tmp_path.iterdir()] == ["volumes.jsonl"]
    result = write(tmp_path, report_dir=tmp_path / "volumes.jsonl/reports")
    assert result["ok"] is False
    assert any(line.startswith("Problem: Cannot write") for line in result["summary"])


def test_report_that_cannot_be_written_is_no_success_in_the_metrics(tmp_path):
    write(tmp_path)
    (tmp_path / "run-latest.html").unlink()
    (tmp_path / "run-latest.html").mkdir()
    assert write(tmp_path)["verdict"].startswith("Cleanup FAILED")
    assert 'nova_cleanup_success{mode="run"} 0' in (tmp_path / "nova_cleanup_run.prom").read_text()


def test_report_that_lacks_findings_is_not_ok(tmp_path):
    assert "findings of step volumes are missing" in write(tmp_path, findings_dir=None)["problems"][0]


@pytest.mark.parametrize(
    ("today", "step", "before", "warned"),
    [
        ("2025-03-20", "archive", "2025-02-18", True),
        ("2025-03-20", "archive", "2025-02-01", False),
        ("2025-01-31T23:00", "archive", "2024-12-01T00:01", True),
        ("2025-01-31T23:00", "archive", "2024-11-30T23:00", False),
        ("2025-03-20", "shadow_purge", "2025-03-01", True),
    ],
)
def test_audit_warns_when_an_age_reaches_into_the_last_full_month(tmp_path, today, step, before, warned):
    steps = {step: [{"complete": True, "before": before}]}
    for audit in (True, False):
        summary = write(tmp_path, audit=audit, started=today, steps=steps)["summary"]
        assert any("usage report" in line for line in summary) == (warned and audit)


def test_summary_and_page_name_instances_that_are_held_back(tmp_path):
    cell = {
        "name": "n",
        "uuid": "c",
        "counts": {},
        "held": [{"instance_uuid": "u-1", "reason": "It is down. Wait.", "reason_code": "doubt"}],
    }
    result = write(tmp_path, steps={"archive": [{"complete": True, "counts": {"held": 1}, "cells": [cell]}]})
    assert result["verdict"] == "Cleanup: 1 server held back."
    assert "Held back: 1 server. The server may still be alive." in result["summary"]
    assert "<td>u-1</td><td>It is down. Wait.</td>" in (tmp_path / "run-latest.html").read_text()
