"""Checks two compatibility promises: the playbook of release 1.0.0 still works, and its files can still be read."""

import getpass
import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.cloud.lab import by_resource
from tests.lab.commands import NO_CA_BUNDLE, ansible, passed, report
from tests.lab.config import NOVA_CONF, SQL, auth
from tests.lab.paths import ROOT

RELEASED = ROOT / "tests/released"
MODULES = json.loads((RELEASED / "interface.json").read_text())["modules"]
DATABASE = {"mapping_repair", "archive", "mapping_purge", "shadow_purge"}
CLOUD = {"port_preserve", "volumes", "ports", "allocations", "volume_mismatches"}


@pytest.fixture
def ids(lab, tmp_path):
    """Rebuilds the cloud as it was when the samples were written, and copies the samples to tmp_path with the
    new ids.
    """
    volume, port, kept = lab.new_volume(), lab.new_port(), lab.new_port()
    dead, live, held = lab.boot(volume, ports=[port]), lab.boot(ports=[kept]), lab.boot()
    lab.delete(held), lab.delete(dead, leaking=["volumes", "ports", "allocations"])
    lab.lose_flags(live)
    SQL.query("UPDATE nova_api.instance_mappings SET cell_id = NULL WHERE instance_uuid = %s", live)
    cells = {row["name"]: row["uuid"] for row in SQL.query("SELECT name, uuid FROM nova_api.cell_mappings")}
    ids = {"dead": dead, "live": live, "held": held, "volume": volume, "port": port, "kept": kept, **cells}
    ids.update(attachment=lab.attachments(volume)[0]["id"], project=lab.project_id)
    old = json.loads((RELEASED / "ids.json").read_text())
    for name in ("plan.json", "ledger.json"):
        text = (RELEASED / name).read_text()
        for key, id_ in old.items():
            text = text.replace(id_, ids[key])
        (tmp_path / name).write_text(text)
    plan = json.loads((tmp_path / "plan.json").read_text())
    for step in (step for name, step in plan["steps"].items() if name != "shadow_purge"):
        step["before"] = f"{datetime.now(UTC) + timedelta(seconds=1):%Y-%m-%dT%H:%M:%SZ}"
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    return ids


def play(ids, folder, tag):
    settings = {
        **ids,
        **{f"{name}_url": SQL.url(f"nova_{name}") for name in ("api", "cell0", "cell2")},
        "config": NOVA_CONF,
        "auth": auth("admin", "admin"),
        "folder": folder,
        "plan": folder / "plan.json",
        "modules": list(MODULES),
        "user": getpass.getuser(),
        "ansible_playbook": Path(sys.executable).parent / "ansible-playbook",
    }
    command = ("ansible-playbook", RELEASED / "playbook.yml", "--tags", tag)
    output = passed(
        ansible(*command, variables={"lab": settings}, cold=True, ANSIBLE_SHOW_CUSTOM_STATS="true", **NO_CA_BUNDLE)
    )
    results = json.loads((folder / "results.json").read_text())
    for module, result in results.items():
        for key in MODULES[module]["results"]:
            outer, _dot, inner = key.partition(".")
            value = result[outer]
            assert not inner or inner in (value[0] if isinstance(value, list) else value), f"{module} lacks {key}"
    return results, output


@pytest.mark.extra
def test_each_released_module_option_and_result_works(lab, ids, tmp_path):
    results, _output = play(ids, tmp_path, "modules")
    done = {module for module, result in results.items() if result.get("counts", {}).get("done")}
    sweeps = (
        "instance_mapping_repair",
        "port_preserve",
        "shelved_volume_cleanup",
        "port_cleanup",
        "allocation_cleanup",
    )
    assert done == {f"nova_{sweep}" for sweep in sweeps}
    assert by_resource(results["nova_port_preserve"], "evidence")[ids["kept"]].startswith("ledger")
    keys = "id kind resource instance_uuid instance_state cell project_id action outcome evidence reason details"
    assert set(keys.split()) <= set(results["nova_port_cleanup"]["findings"][0])
    assert results["nova_archive_deleted"]["counts"]["held"] == 1
    assert results["nova_shadow_purge"]["counts"]["instances"] == 1
    assert results["nova_journal_restore"]["counts"]["irreversible"] == 1
    assert results["nova_cleanup_report"]["totals"]["done"] == 1


def test_each_released_variable_works_and_a_released_plan_is_applied(lab, ids, tmp_path):
    results, output = play(ids, tmp_path, "role")
    result = results["nova_cleanup_report"]
    assert [result["totals"][name] for name in ("done", "archived_instances", "purged_instances")] == [4, 1, 0]
    assert lab.volume_status(ids["volume"]) == "available"
    assert lab.server(ids["live"])["status"] == "ACTIVE"
    assert '"nova_cleanup": {' in output.partition("CUSTOM STATS")[2]
    pages = tmp_path / "state/pages"
    assert (pages / "run-latest.json").resolve() == Path(result["files"]["json"])
    assert 'nova_cleanup_success{mode="run"} 1' in (pages / "nova_cleanup_run.prom").read_text()
    assert len((tmp_path / "journal.jsonl").read_text().splitlines()) == 4
    assert ids["kept"] in (tmp_path / "ledger.json").read_text()
    assert "stacktidy.cleanup.audit" in (tmp_path / "nightly.service").read_text()
    assert '"400s"' in (tmp_path / "nightly.yml").read_text()


def test_released_journal_opens_whole(lab, tmp_path):
    old = json.loads((RELEASED / "ids.json").read_text())["cell1"]
    cell = SQL.value("SELECT uuid FROM nova_api.cell_mappings WHERE name = 'cell1'")
    text = (RELEASED / "journal.jsonl").read_text().replace(old, cell)
    (tmp_path / "journal.jsonl").write_text(text)
    (row,) = json.loads(text.splitlines()[0])["rows"]
    columns = ", ".join(f"{name} = %s" for name in row["after"])
    SQL.query(f"INSERT INTO nova_api.instance_mappings SET {columns}", *row["after"].values())
    counts = lab.run("journal_restore", journal=tmp_path / "journal.jsonl")["counts"]
    assert counts["done"] == 1
    assert counts["irreversible"] == 3
    assert SQL.query("SELECT cell_id FROM nova_api.instance_mappings") == [{"cell_id": None}]


@pytest.mark.parametrize(
    ("arguments", "steps"),
    [
        (
            ["--tags=database,port_preserve,ports", "--skip-tags=archive,shadow_purge"],
            {"mapping_repair", "mapping_purge", "port_preserve", "ports"},
        ),
        (
            ["--tags=cloud,mapping_repair", "--skip-tags=volumes,allocations"],
            {"mapping_repair", "port_preserve", "ports", "volume_mismatches"},
        ),
        (["--skip-tags=mapping_purge,volume_mismatches"], (DATABASE | CLOUD) - {"mapping_purge", "volume_mismatches"}),
    ],
)
def test_each_released_tag_picks_its_steps(running_lab, tmp_path, arguments, steps):
    passed(running_lab.playbook("audit", tmp_path, *arguments))
    ran = {name for name, step in report(tmp_path, "audit")["steps"].items() if step["status"] == "ok"}
    assert ran & (DATABASE | CLOUD) == steps


def test_released_tags_are_listed():
    listed = passed(ansible("ansible-playbook", "stacktidy.cleanup.run", "--list-tags")).partition("TASK TAGS: [")[2]
    assert {*DATABASE, *CLOUD, "database", "cloud"} <= set(listed.partition("]")[0].split(", "))
