"""Runs the examples of the README, the docs and the modules. test_recipes.py has those of the deployers."""

import importlib
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.cloud.examples import BLOCK, run_examples
from tests.cloud.lab import TEARDOWN
from tests.lab.commands import PLUGINS, ansible, passed, report
from tests.lab.config import NOVA_CONF, SQL
from tests.lab.paths import ROOT

PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text()) and page.name != "deployers.md"
]
SETTINGS = BLOCK.search((ROOT / "docs/first-run.md").read_text())[0]


def furnish(home, hypervisor):
    """Creates the config and the inventory that the examples expect."""
    (home / "etc/nova").mkdir(parents=True), (home / "host_vars").mkdir()
    shutil.copy(NOVA_CONF, home / "etc/nova/nova.conf")
    (home / "inventory").write_text("[compute]\ncompute1\n")
    for host, own in (("compute1", hypervisor.variables()), ("localhost", {})):
        (home / "host_vars" / host).write_text(json.dumps({**own, "ansible_become": False}))


@pytest.mark.parametrize(
    "page", [pytest.param(p, id=p.name, marks=[pytest.mark.extra] * (p.name != "README.md")) for p in PAGES]
)
def test_pages_examples_work(lab, leaked_volume, libvirt_daemons, estate, tmp_path, page):
    if page.name == "hosts.md":
        estate.host("compute17")
    furnish(tmp_path, libvirt_daemons[0])
    server = SQL.value("SELECT uuid FROM nova_cell1.instances")
    ids = {"VOLUME_ID": leaked_volume, "PROJECT_NAME": "demo", "SERVER_ID": server}
    run_examples(f"{SETTINGS}\n{page.read_text()}", tmp_path, ids)
    assert not SQL.value("SELECT 1 FROM nova_api.host_mappings WHERE host = 'compute17'")
    runs = "stacktidy.cleanup.run" in page.read_text() and page.name != "hosts.md"
    assert (lab.volume_status(leaked_volume) == "available") == runs
    assert lab.backend_calls(leaked_volume) == (TEARDOWN if runs else [])


@pytest.mark.extra
def test_debians_own_ansible_core_runs_the_readmes_commands(lab, leaked_volume, libvirt_daemons, tmp_path):
    """Debian's Python has neither library, so the role installs them."""
    assert Path("/usr/bin/ansible-playbook").exists()
    furnish(tmp_path, libvirt_daemons[0])
    subprocess.run(["git", "clone", "-q", ROOT, tmp_path / "clone"], check=True)
    readme = (ROOT / "README.md").read_text()
    install = re.search(r"^    (ansible-galaxy .*)", readme, re.MULTILINE)[1]
    usual = tmp_path / ".ansible/collections"
    run_examples(f"```sh\ncd clone; {install}\n```\n{readme}", tmp_path, (), "/usr/bin", ANSIBLE_COLLECTIONS_PATH=usual)
    assert lab.volume_status(leaked_volume) == "available"


@pytest.mark.extra
def test_modules_examples_work(lab, leaked_volume, libvirt_daemons, tmp_path):
    state = tmp_path / ".local/state/nova-cleanup"
    passed(lab.playbook("audit", state))
    assert report(state, "audit")["totals"]["planned"] == 1
    (tmp_path / "nova-cleanup.jsonl").touch()
    tasks = [
        task
        for module in sorted(ROOT.glob("plugins/modules/nova_*.py"))
        for task in yaml.safe_load(importlib.import_module(f"{PLUGINS}.modules.{module.stem}").EXAMPLES)
    ]
    defaults = {"group/stacktidy.cleanup.nova": {"nova_config": [str(NOVA_CONF)]}}
    defaults["stacktidy.cleanup.nova_hypervisor_info"] = {"libvirt_uri": libvirt_daemons[0].uri}
    play = {"hosts": "localhost", "gather_facts": False, "module_defaults": defaults, "tasks": tasks}
    play["vars"] = {"disputed_servers": [SQL.value("SELECT uuid FROM nova_cell1.instances")]}
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    assert f"ok={len(tasks)} " in passed(ansible("ansible-playbook", tmp_path / "play.yml", HOME=tmp_path))
    assert lab.volume_status(leaked_volume) == "available"
    assert lab.backend_calls(leaked_volume) == TEARDOWN
