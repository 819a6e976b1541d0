"""Runs the examples of the README, the docs and the modules. Only their paths and ids are changed.

A `sh` block is run. A `yaml` block that starts with a comment naming a file is saved as that file.
"""

import getpass
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.cloud.lab import TEARDOWN
from tests.lab.commands import PLUGINS, ansible, environment, passed, report
from tests.lab.config import CLOUDS_YAML, NOVA_CONF, SQL, auth
from tests.lab.paths import ROOT

BLOCK = re.compile(r"^```(sh|yaml)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(page.read_text())]


@pytest.fixture
def leaked_volume(lab):
    """Returns a volume whose server was deleted long enough ago for every step except the purge."""
    volume = lab.new_volume()
    lab.delete(uuid := lab.boot(volume), leaking=["volumes"])
    lab.pass_time(70, uuid)
    return volume


def furnish(home, hypervisor):
    """Creates the configuration files and the inventory that the examples expect."""
    for folder in ("etc/nova/nova.conf.d", "etc/kolla/nova-api", "host_vars"):
        (home / folder).mkdir(parents=True)
    for config in ("etc/nova/nova.conf", "etc/kolla/nova-api/nova.conf"):
        shutil.copy(NOVA_CONF, home / config)
    admin = json.loads(CLOUDS_YAML.read_text())["clouds"]["admin"]
    (home / "etc/kolla/clouds.yaml").write_text(json.dumps({"clouds": {"kolla-admin": admin}}))
    (home / "inventory").write_text("[control]\ntop\nedge\n[nova_api_os_compute]\ntop\n[compute]\ncompute1\n")
    (home / "host_vars/compute1").write_text(json.dumps({**hypervisor.variables(), "ansible_become": False}))
    here = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable, "ansible_become": False}
    for host in ("top", "edge"):
        (home / "host_vars" / host).write_text(json.dumps({**here, "cleanup_admin_auth": auth("admin", "admin")}))


def moved(text, home):
    text = re.sub(r"(?<![\w.~])/(etc|var)/", rf"{home}/\1/", text)
    text = re.sub(r".*# only with database TLS\n", "", text)
    if text.startswith("# schedule.yml"):
        aside = {"unit_dir": home, "config_dir": home, "activate": False, "user": getpass.getuser()}
        text += "".join(f"nova_cleanup_schedule_{name}: {value}\n" for name, value in aside.items())
    return text


@pytest.mark.parametrize(
    "page", [pytest.param(p, id=p.name, marks=[pytest.mark.extra] * (p.name != "README.md")) for p in PAGES]
)
def test_pages_examples_work(lab, leaked_volume, libvirt_daemons, estate, tmp_path, page):
    if page.name == "hosts.md":
        estate.host("compute17")
    furnish(tmp_path, libvirt_daemons[0])
    env = environment(HOME=tmp_path, PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    ids = {
        "PORT_ID": lab.new_port(),
        "VOLUME_ID": leaked_volume,
        "PROJECT_NAME": "demo",
        "SERVER_ID": SQL.value("SELECT uuid FROM nova_cell1.instances"),
    }
    for language, block in BLOCK.findall(page.read_text()):
        text = re.sub("|".join(ids), lambda name: ids[name[0]], moved(block, tmp_path))
        if language == "yaml":
            (tmp_path / re.match(r"# (\S+)\n", text)[1]).write_text(text)
        else:
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            output = passed(subprocess.run(["sh", "-ec", text], cwd=tmp_path, env=env, text=True, **streams))  # noqa: PLW1510
            assert "no hosts matched" not in output
    assert not SQL.value("SELECT 1 FROM nova_api.host_mappings WHERE host = 'compute17'")
    runs = "stacktidy.cleanup.run" in page.read_text() and page.name not in ("hosts.md", "symptoms.md")
    assert (lab.volume_status(leaked_volume) == "available") == runs
    assert lab.backend_calls(leaked_volume) == (TEARDOWN if runs else [])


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
