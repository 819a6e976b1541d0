"""The shipped alert rules, through promtool, on the metrics that the report really writes."""

import re
import subprocess

import pytest
import yaml

from tests.lab.findings import finding, write_audit
from tests.lab.paths import ROOT

pytestmark = pytest.mark.slow

RULES = ROOT / "docs/alerts.yml"
FAILED = {"volumes": [{"failed": True, "msg": "Cinder is down."}]}


def series(folder):
    """Return the values of the metrics. The last success is moved to hour 0 of promtool's clock."""
    lines = (line for path in folder.glob("*.prom") for line in path.read_text().splitlines() if line[0] != "#")
    return {name: "0" if "last_success" in name else value for name, value in (line.rsplit(" ", 1) for line in lines)}


def assert_firing(folder, samples, expected):
    """Assert which alerts fire. `expected` has the alerts for each hour."""
    checks = [
        {
            "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": f"{hour}h",
            "exp_samples": [{"labels": f'{{alertname="NovaCleanup{name}"}}', "value": 1} for name in names],
        }
        for hour, names in expected.items()
    ]
    inputs = [{"series": name, "values": f"{value}+0x1000"} for name, value in samples.items()]
    test = {"interval": "4m", "input_series": inputs, "promql_expr_test": checks}
    (folder / "test.yml").write_text(
        yaml.dump({"rule_files": [str(RULES)], "evaluation_interval": "4m", "tests": [test]})
    )
    done = subprocess.run(
        ["promtool", "test", "rules", folder / "test.yml"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_good_run_is_quiet_until_it_is_two_days_old_whatever_an_old_audit_found(tmp_path):
    write_audit(tmp_path, [finding(1, "report", "needs_person")])
    assert_firing(tmp_path, series(tmp_path), {1: ["NeedsPerson"]})
    write_audit(tmp_path, [finding(1, code="accepted"), finding(2, code="too_recent")], audit=False)
    assert_firing(tmp_path, series(tmp_path), {1: [], 49: [], 51: ["NoRecentSuccess"]})
    write_audit(tmp_path, [finding(1, "report", "needs_person")], audit=False)
    assert_firing(tmp_path, series(tmp_path), {1: ["NeedsPerson"]})


def test_run_that_failed_was_killed_or_never_came_is_told_from_one_that_is_at_work(tmp_path):
    assert_firing(tmp_path, {}, {1: [], 51: ["NeverSucceeded"]})
    write_audit(tmp_path, [], FAILED, audit=False)
    assert_firing(tmp_path, series(tmp_path), {1: ["Failed"], 51: ["Failed", "NeverSucceeded"]})
    running = {
        name: "1" if re.match("nova_cleanup_running", name) else value for name, value in series(tmp_path).items()
    }
    assert_firing(tmp_path, running, {1: [], 7: ["DidNotEnd"]})
