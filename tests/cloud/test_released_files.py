"""The plan, journal, ledger, export and timer file that release 1.1.0 wrote still work."""

import json
from datetime import UTC, datetime

import pytest

from tests.cloud import released_cloud
from tests.cloud.lab import by_resource
from tests.lab.commands import NO_CA_BUNDLE, ansible, passed, report
from tests.lab.config import NOVA_CONF, SQL


@pytest.fixture
def ids(lab, tmp_path):
    ids = released_cloud.build(lab)
    released_cloud.copy_samples(ids, tmp_path)
    return ids


def remaining():
    rows = SQL.query("SELECT uuid FROM instances UNION SELECT uuid FROM shadow_instances", database="nova_cell1")
    return {row["uuid"] for row in rows}


def test_plan_journal_ledger_and_export(lab, ids, tmp_path):
    plan, today = json.loads((tmp_path / "plan.json").read_text()), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    for name, step in plan["steps"].items():
        if name not in ("archive", "shadow_purge"):  # the leftovers of this cloud are newer than the plan
            step["before"] = today
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    lab.pass_time(0.01, ids["dead"], ids["live"])
    no_ages = {f"{step}_older_than": None for step in ("sweep", "archive", "purge")}
    passed(lab.playbook("run", tmp_path / "state", plan=tmp_path / "plan.json", **no_ages))
    assert report(tmp_path / "state")["totals"]["done"] == 2
    assert lab.volume_status(ids["volume"]) == "available"
    assert remaining() == {ids["dead"], ids["live"], ids["held"]}

    story = lab.run("explain_info", subject=ids["old"], export_dir=tmp_path)["story"]
    assert story[0] == f"Server old ({ids['old']}) is deleted and purged."

    lab.lose_flags(ids["live"])
    preserved = lab.run("port_preserve", ledger=tmp_path / "ledger.json")
    assert by_resource(preserved, "evidence")[ids["kept"]].startswith("ledger")

    (row,) = json.loads((tmp_path / "journal.jsonl").read_text().splitlines()[0])["rows"]
    columns = ", ".join(f"{name} = %s" for name in row["after"])
    SQL.query(
        f"DELETE FROM nova_api.instance_mappings; INSERT nova_api.instance_mappings SET {columns}",
        *row["after"].values(),
    )
    counts = lab.run("journal_restore", journal=tmp_path / "journal.jsonl")["counts"]
    assert (counts["done"], counts["irreversible"]) == (1, 1)


def test_timers_variables(lab, ids, tmp_path):
    lab.pass_time(400, ids["dead"])
    here = {"nova_cleanup_nova_config": [NOVA_CONF], "nova_cleanup_state_dir": tmp_path}
    command = ("ansible-playbook", "stacktidy.cleanup.run", "--extra-vars", f"@{tmp_path}/nova-cleanup.yml")
    passed(ansible(*command, variables=here, **NO_CA_BUNDLE))
    assert lab.volume_status(ids["volume"]) == "in-use"
    assert remaining() == {ids["dead"], ids["live"], ids["held"]}
