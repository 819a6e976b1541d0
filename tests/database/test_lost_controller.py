"""A module stops when the process that started it has ended. Each run here would otherwise take minutes."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.lab.commands import MITOGEN, NO_CA_BUNDLE, environment, finish_module
from tests.lab.processes import family, wait_for
from tests.lab.seed import seed

pytestmark = [pytest.mark.slow, pytest.mark.own_server]

SLOWLY = {"batch_size": 1, "workers": 1, "sleep": 0.3}
DELETED = 300


@pytest.fixture
def play(nova, tmp_path):
    """Provide a function that starts a playbook, and returns when the playbook's archive has begun to work."""
    seed(nova.server, "cell1", DELETED, 1.0)
    for folder in ("tmp", "remote", "local"):
        (tmp_path / folder).mkdir()
    started = []

    def start(body, variables, **env):
        local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
        variables = {**({} if "ansible_port" in variables else local), **variables}
        head = {"hosts": "far", "gather_facts": False, "environment": {"TMPDIR": f"{tmp_path}/tmp"}}
        (tmp_path / "play.yml").write_text(json.dumps([{**head, "vars": variables, **body}], default=str))
        folders = {"ANSIBLE_REMOTE_TMP": tmp_path / "remote", "ANSIBLE_LOCAL_TEMP": tmp_path / "local"}
        process = subprocess.Popen(
            [Path(sys.executable).parent / "ansible-playbook", "-i", "far,", tmp_path / "play.yml"],
            env=environment(**folders, **NO_CA_BUNDLE, **env, ANSIBLE_ASYNC_DIR=tmp_path / "async"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        started.append(process)
        wait_for(lambda: nova.count("instances") < DELETED, "the archive to begin")
        return process

    yield start
    for process in started:
        for pid in family(process.pid) if process.poll() is None else ():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        process.wait()


def archive(nova, options=SLOWLY, **keywords):
    return {"stacktidy.cleanup.nova_archive_deleted": {"nova_config": [nova.databases.config], **options}, **keywords}


def wait_for_the_stop(nova):
    connected = "SELECT 1 FROM information_schema.processlist WHERE db = 'nova_api'"
    wait_for(lambda: not nova.sql(connected), "the module to stop", 20)
    assert nova.count("instances") > DELETED / 2


def leftovers(tmp_path, *folders):
    return [path for folder in folders for path in (tmp_path / folder).iterdir()]


@pytest.mark.parametrize("far", [False, True])
def test_role_stops_and_leaves_no_folder_when_the_controller_is_killed(nova, play, request, tmp_path, far):
    variables = {**nova.variables(tmp_path, **SLOWLY), **(request.getfixturevalue("ssh") if far else {})}
    play({"roles": ["stacktidy.cleanup.nova_cleanup"]}, variables).kill()
    wait_for_the_stop(nova)
    wait_for(lambda: not leftovers(tmp_path, "tmp", "remote", "local"), "the temporary folders to go", 20)


@pytest.mark.parametrize("pipelining", [False, True])
def test_module_stops_over_ssh_when_the_worker_is_killed_too(nova, play, ssh, tmp_path, pipelining):
    """Without pipelining, the module has a terminal. A shared SSH connection stays open after the controller ends."""
    shared = f"{ssh['ansible_ssh_args']} -o ControlMaster=auto -o ControlPersist=8 -o ControlPath={tmp_path}/s"
    process = play({"tasks": [archive(nova)]}, {**ssh, "ansible_pipelining": pipelining, "ansible_ssh_args": shared})
    for pid in [pid for pid in family(process.pid) if b"ansible-playbook" in Path(f"/proc/{pid}/cmdline").read_bytes()]:
        os.kill(pid, signal.SIGKILL)
    wait_for_the_stop(nova)
    wait_for(lambda: not leftovers(tmp_path, "tmp", "remote"), "the temporary folders to go", 20)


@pytest.mark.parametrize("far", [pytest.param(False, marks=pytest.mark.extra), True])
def test_module_stops_when_its_task_times_out_and_the_play_goes_on(nova, play, request, tmp_path, far):
    after = {"ansible.builtin.copy": {"dest": f"{tmp_path}/after", "content": ""}}
    tasks = [archive(nova, timeout=7, ignore_errors=True), after]
    assert play({"tasks": tasks}, request.getfixturevalue("ssh") if far else {}).wait(60) == 0
    wait_for_the_stop(nova)
    assert (tmp_path / "after").exists()


def test_module_stops_under_mitogen_when_the_controller_is_killed(nova, play, ssh):
    play({"tasks": [archive(nova)]}, ssh, **MITOGEN).kill()
    wait_for_the_stop(nova)


@pytest.mark.extra
def test_module_under_mitogen_gets_its_heartbeat_until_its_task_times_out(nova, play, ssh):
    task = archive(nova, {**SLOWLY, "sleep": 1.2}, timeout=80, ignore_errors=True)
    play({"tasks": [task, {"ansible.builtin.pause": {"seconds": 100}}]}, ssh, **MITOGEN)
    wait_for(lambda: nova.count("shadow_instances") > 58, "more than a minute of work", 120)
    wait_for(lambda: not nova.sql("SELECT 1 FROM information_schema.processlist WHERE db = 'nova_api'"), "the stop", 80)


@pytest.mark.extra
def test_task_under_async_goes_on(nova, play):
    options = {"batch_size": 15, "workers": 1, "sleep": 0.3, "task_log": False}
    play({"tasks": [archive(nova, options, **{"async": 300, "poll": 1})]}, {}).kill()
    assert nova.count("instances")
    wait_for(lambda: not nova.count("instances"), "the archive to finish")
    wait_for(lambda: not nova.sql("SELECT 1 FROM information_schema.processlist WHERE db = 'nova_api'"), "its end")


def test_module_that_is_told_to_end_says_what_it_did(nova):
    seed(nova.server, "cell1", DELETED, 1.0)
    process = nova.start("archive_deleted", **SLOWLY)
    wait_for(lambda: nova.count("shadow_instances"), "the archive to begin")
    process.terminate()
    result = finish_module(process)
    assert result["failed"]
    assert "got a signal to end" in result["msg"]
    assert result["counts"]["instances"] == nova.count("shadow_instances")


@pytest.mark.extra
def test_module_stops_when_the_controller_falls_silent_and_not_while_it_lives(nova, play, ssh):
    process = play({"tasks": [archive(nova, {**SLOWLY, "sleep": 1.2})]}, ssh)
    wait_for(lambda: nova.count("shadow_instances") > 60, "more than a minute of work", 120)
    for pid in family(process.pid):
        os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: not nova.sql("SELECT 1 FROM information_schema.processlist WHERE db = 'nova_api'"), "the stop", 90)
    assert nova.count("instances") > DELETED / 2
