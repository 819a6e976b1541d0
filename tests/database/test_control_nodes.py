"""Control nodes that Ansible reaches through Mitogen, or whose Python is in a container or cannot install anything."""

import json
import subprocess
import sys

import pytest

from tests.hypervisors import inventory
from tests.lab import container
from tests.lab.commands import MITOGEN, ansible, passed, report
from tests.lab.processes import HOST, free_port

pytestmark = [pytest.mark.slow, pytest.mark.own_server]


def test_role_and_modules_run_under_mitogen(nova, ssh, hypervisors, tmp_path):
    nova.service("one", up=True)
    broken, old, held = nova.instance(mapped_to=None), nova.instance(200), hypervisors[0].guest(nova.instance(200))
    (tmp_path / "node.json").write_text(json.dumps({"all": {"hosts": {"node": ssh}}}, default=str))
    hosts = ("-i", tmp_path / "node.json", *inventory(tmp_path, one=hypervisors[0].variables()))
    passed(nova.playbook("run", tmp_path, *hosts, hosts="node", fetch_dir=tmp_path / "fetched", env=MITOGEN))
    assert [nova.place(old), nova.place(held)] == ["gone", "main"]
    assert json.loads((tmp_path / "fetched/run-latest.json").read_text())["totals"]["done"] == 1
    arguments = f"nova_config={nova.databases.config} instance_uuids={broken}"
    told = ansible("ansible", "localhost", "-m", "stacktidy.cleanup.nova_instance_info", "-a", arguments, **MITOGEN)
    assert '"state": "live"' in passed(told)


@pytest.fixture
def python_in_container(tmp_path):
    """Provide a function that takes the folders to mount, and returns Ansible's arguments for that Python."""
    (host := tmp_path / "host").mkdir(), (host / "tmp").mkdir()
    docker = container.install(tmp_path, [host])

    def with_mounts(*folders):
        mounts = " ".join(f"-v {host / name}:{host / name}" for name in folders)
        (tmp_path / "python").write_text(f'#!/bin/sh\nexec {docker} run --rm -i {mounts} nova-api "$@"\n')
        (tmp_path / "python").chmod(0o755)
        named = {"ansible_python_interpreter": tmp_path / "python", "ansible_remote_tmp": host / "tmp"}
        return "-e", json.dumps({**named, "ansible_pipelining": True}, default=str)

    return with_mounts


@pytest.mark.parametrize(
    ("mounts", "lost"),
    [(["tmp"], "nova_cleanup_state_dir"), (["state"], "ansible_remote_tmp")],
)
def test_container_that_would_lose_files_is_refused_before_any_change(
    nova, python_in_container, tmp_path, mounts, lost
):
    nova.instance(200), nova.instance(mapped_to=None)
    before = nova.snapshot()
    done = nova.playbook("run", tmp_path / "host/state", *python_in_container(*mounts))
    assert done.returncode == 2
    assert f"({lost})" in done.stdout
    assert nova.snapshot() == before


def test_container_that_has_the_hosts_folders_leaves_its_files_there(nova, python_in_container, tmp_path):
    broken = nova.instance(mapped_to=None)
    state = tmp_path / "host/state"
    passed(nova.playbook("run", state, *python_in_container("state", "tmp"), "--tags", "mapping_repair"))
    assert report(state)["totals"]["done"] == 1
    assert broken in next(state.glob("journals/*")).read_text()


def test_container_that_cannot_see_the_hosts_policy_is_refused(nova):
    """The test cannot give the host a policy that the container lacks, so it answers in the controller's place."""
    uuid = nova.archived(400)
    (policy,) = nova.fail("shadow_purge", older_than="0", _stacktidy={"environment": {}})["shared_paths"]
    result = nova.fail("shadow_purge", older_than="0", _stacktidy={"on_host": [f"1:1 {policy}"]})
    assert "/etc/nova-cleanup/policy.d (the policy)" in result["msg"]
    assert nova.place(uuid) == "shadow"


@pytest.mark.extra
def test_host_with_no_package_index_is_told_of_novas_python(nova, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    nowhere = ["--isolated", "--retries=1", f"--index-url=http://{HOST}:{free_port()}/", "--no-cache-dir"]
    bare = ("-e", f"ansible_python_interpreter={tmp_path}/bare/bin/python")
    assert (
        nova.playbook("run", tmp_path, *bare, pip_arguments=nowhere, env={"PIP_CONFIG_FILE": "/dev/null"}).returncode
        == 2
    )
    (problem,) = report(tmp_path)["problems"]
    assert "No matching distribution found for PyMySQL" in problem
    assert "ansible_python_interpreter" in problem
