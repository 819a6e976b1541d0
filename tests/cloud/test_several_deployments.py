"""Several deployments in one inventory. Their hosts are all this machine, so they share one state folder too."""

import json
import subprocess
import sys

import pytest

from tests.cloud.lab import by_resource
from tests.database.nova import Nova, new_uuid
from tests.lab.commands import NO_CA_BUNDLE, ansible, environment, passed
from tests.lab.config import NOVA_CONF
from tests.lab.nova_databases import NovaDatabases
from tests.lab.paths import BUILD, NUMBER, ROOT
from tests.lab.sql_server import scratch_server

NORTH = {"nova_config": [NOVA_CONF], "cloud": "admin", "region_name": "RegionOne", "sweep_older_than": "0"}


@pytest.fixture
def south():
    """Creates the databases of a second Nova deployment, on a separate database server."""
    with scratch_server() as server:
        databases = NovaDatabases(server)
        databases.create()
        nova = Nova(databases)
        for cell in ("cell1", "cell2"):
            nova.set_cell(cell, uuid=new_uuid())
        yield nova


def run(folder, hosts, *arguments):
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    named = {host: {f"nova_cleanup_{key}": value for key, value in own.items()} for host, own in hosts.items()}
    (folder / "inventory.json").write_text(json.dumps({"all": {"hosts": named, "vars": local}}, default=str))
    command = ("ansible-playbook", "stacktidy.cleanup.run", "-i", folder / "inventory.json", *arguments)
    variables = {"nova_cleanup_hosts": "all", "nova_cleanup_state_dir": folder}
    return ansible(*command, variables=variables, ANSIBLE_SHOW_CUSTOM_STATS="true", **NO_CA_BUNDLE)


def report_of(folder, name):
    return json.loads((folder / "reports" / name / "run-latest.json").read_text())


def test_each_deployment_has_its_own_run_and_files_and_keeps_its_ledger(lab, south, tmp_path):
    live = lab.boot(ports=[port := lab.new_port()])
    passed(run(tmp_path, {"north1": NORTH}))
    assert 'nova_cleanup_success{mode="run"} 1' in (tmp_path / "reports/nova_cleanup_run.prom").read_text()

    lab.delete(lab.boot(volume := lab.new_volume(), cell=2), leaking=["volumes"])
    lab.lose_flags(live)
    old, _unmapped = south.instance(200), south.instance(mapped_to=None)
    southern = {
        "nova_config": [south.databases.config],
        "cloud_steps": False,
        "name": "South",
        "purge_older_than": "90d",
    }
    hosts = {
        "north1": {**NORTH, "cells": ["cell0", "cell1"]},
        "south1": southern,
        "north2": {**NORTH, "cells": ["cell2"]},
        "south2": southern,
    }
    output = passed(run(tmp_path, hosts))
    assert lab.volume_status(volume) == "available"
    assert south.place(old) == "gone"
    assert by_resource(report_of(tmp_path, "RegionOne"), "evidence")[port].startswith("ledger")
    for name, fixed in (("RegionOne", 2), ("South", 1)):
        assert report_of(tmp_path, name)["name"] == name
        assert report_of(tmp_path, name)["totals"]["done"] == fixed
        (journal,) = (tmp_path / "journals" / name).iterdir()
        assert len(journal.read_text().splitlines()) == fixed
        metrics = (tmp_path / f"reports/nova_cleanup_run_{name}.prom").read_text()
        assert f'nova_cleanup_success{{mode="run",cloud="{name}"}} 1' in metrics
        assert output.count(f'"{name}: Cleanup: ') == 1
    assert '"done": 3' in output.partition("CUSTOM STATS")[2]
    assert not (tmp_path / "reports/nova_cleanup_run.prom").exists(), "it would go stale"

    old = south.instance(200)
    done = run(tmp_path, {**hosts, "north2": {**hosts["north2"], "purge_older_then": "1d"}})
    assert done.returncode == 2, done.stdout
    assert done.stdout.count("Did you mean") == 1, done.stdout
    assert south.place(old) == "gone", done.stdout
    assert report_of(tmp_path, "RegionOne")["ok"] is False
    assert report_of(tmp_path, "South")["ok"] is True

    south.server.stop(grace=0)
    assert run(tmp_path, hosts, "--limit", "south1,south2").returncode == 2
    (problem,) = report_of(tmp_path, "South")["problems"]
    assert problem.startswith("API database: Can't connect")


@pytest.mark.extra
def test_two_whole_clouds_without_names_each_get_their_sweeps_and_ledger(lab, tmp_path):
    def in_other_lab(*command):
        env = environment(LAB_NUMBER=1 - NUMBER)
        return subprocess.run([sys.executable, *command], cwd=ROOT, env=env, check=True, capture_output=True, text=True)

    leak = (
        "from tests.lab.tenant import Tenant; t = Tenant(); t.boot(ports=[t.new_port()]); "
        "t.delete(t.boot(t.new_volume()), leaking=['volumes', 'allocations'])"
    )
    etc = BUILD / f"lab{1 - NUMBER or ''}/etc"
    try:
        in_other_lab("-m", "tests.lab", "up")
        in_other_lab("-c", leak)
        lab.boot(ports=[lab.new_port()])
        lab.delete(lab.boot(ports=[lab.new_port()]), leaking=["ports"])
        login = json.loads((etc / "clouds.yaml").read_text())["clouds"]["admin"]
        other = {**NORTH, "nova_config": [etc / "nova.conf"], "cloud": login}
        passed(run(tmp_path, {"a1": NORTH, "b1": other, "a2": NORTH, "b2": other}))
    finally:
        in_other_lab("-m", "tests.lab", "down")
    for name, actions in (("RegionOne-a1", ["unbind_port"]), ("RegionOne-b1", ["release_volume", "remove_allocation"])):
        result = report_of(tmp_path, name)
        assert [(one["action"], one["outcome"]) for one in result["findings"]] == [(one, "done") for one in actions]
        ledger = json.loads((tmp_path / name / "ledger.json").read_text())
        assert ledger["deployment"] == result["deployment"]
        assert len(ledger["preserved"]) == 1
