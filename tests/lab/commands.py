"""Runs the collection: either one module directly, which is quick, or through Ansible's commands."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .config import CLOUDS_YAML
from .paths import BUILD, LAB, REAL
from .sql_server import PASSWORD

PLUGINS = "ansible_collections.stacktidy.cleanup.plugins"
Json = dict[str, Any]
NO_CA_BUNDLE = {"SSL_CERT_FILE": os.devnull}
"""For tests, and not the benchmark: PyMySQL spends most of a short run on reading the system's bundle."""
MITOGEN = {
    "ANSIBLE_STRATEGY": "mitogen_linear",
    "ANSIBLE_STRATEGY_PLUGINS": Path(sysconfig.get_path("purelib"), "ansible_mitogen/plugins/strategy"),
}


def environment(**more: object) -> dict[str, str]:
    """Return the environment for a command, without the developer's own cloud, Ansible or Python settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("OS_", "ANSIBLE_", "PYTHON"))}
    ours = {
        "ANSIBLE_COLLECTIONS_PATH": BUILD,
        "ANSIBLE_CONFIG": LAB / "ansible.cfg",
        "ANSIBLE_LOCALHOST_WARNING": "false",
        "ANSIBLE_INVENTORY_UNPARSED_WARNING": "false",
        "OS_CLIENT_CONFIG_FILE": CLOUDS_YAML,
        "LC_ALL": "C.UTF-8",
        "TZ": "LAB-5:30",  # not UTC, so that tests fail if code relies on the local time zone
    }
    # Only pytest sets LAB_PAYLOADS, so the benchmark still includes the time that Ansible needs to build each module. A
    # copy of the collection that is installed elsewhere does not share the zip files either.
    if "LAB_PAYLOADS" in os.environ and "ANSIBLE_COLLECTIONS_PATH" not in more:
        ours |= {"ANSIBLE_CALLBACK_PLUGINS": LAB / "callbacks", "PYTHONPATH": LAB / "quick_start"}
        ours["ANSIBLE_CONFIG"] = LAB / "quick_start/ansible.cfg"
    return {**kept, **{name: str(value) for name, value in {**ours, **more}.items()}}


def module_arguments(options: Mapping[str, object]) -> str:
    arguments = {key: value for key, value in options.items() if key not in ("check_mode", "diff")}
    modes = {"_ansible_check_mode": options.get("check_mode", False), "_ansible_diff": options.get("diff", False)}
    return json.dumps({"ANSIBLE_MODULE_ARGS": {**arguments, **modes}}, default=str)


def start_module(
    name: str, options: Mapping[str, object], env: Mapping[str, object] | None = None, prefix: Sequence[object] = ()
) -> "subprocess.Popen[str]":
    with tempfile.TemporaryFile("w+") as stdin:  # a long list of ids would fill a pipe
        stdin.write(module_arguments(options))
        stdin.seek(0)
        return subprocess.Popen(
            [*map(str, prefix), sys.executable, "-m", f"{PLUGINS}.modules.{name}"],
            env=environment(**{"PYTHONPATH": BUILD, **(env or {})}),
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )


def finish_module(process: "subprocess.Popen[str]") -> Json:
    return module_result(*process.communicate(timeout=900))


def module_result(output: str, errors: str) -> Json:
    """Parse a module's output. This checks every result of every test for passwords and tracebacks."""
    output = re.sub(r', "_ansible_new_secrets": \[.*?"\]', "", output)  # how ansible-core 2.22 learns what to mask
    assert PASSWORD not in output + errors, output + errors
    assert "Traceback" not in output + errors, output + errors
    result: Json = json.loads(output)
    assert "This is a bug" not in result.get("msg", ""), result["msg"]
    return result


def succeeded(result: Json) -> Json:
    assert not result.get("failed"), result["msg"]
    return result


def ansible(
    *command: object,
    variables: Mapping[str, object] | None = None,
    cwd: Path | None = None,
    prefix: Sequence[object] = (),
    cold: bool = False,
    **env: object,
) -> "subprocess.CompletedProcess[str]":
    """Run `command`, which starts with one of Ansible's programs. The result has both output streams in `stdout`.

    With `cold`, Ansible and each module start as they do for a user, and not in a fork.
    """
    # A fork is outside whatever a prefix sets up. It also has all our code, whether or not Ansible has packed it.
    if not (prefix or cold or REAL):
        usual = {"LAB_USUAL_SETTINGS": 1} if env.keys() <= NO_CA_BUNDLE.keys() else {}
        env = {"LAB_FORKS_FOR": sys.prefix, **usual, **env}
    program, *arguments = map(str, command)
    extra = ["--extra-vars", json.dumps(variables, default=str)] if variables else []
    return subprocess.run(
        [*map(str, prefix), Path(sys.executable).parent / program, *arguments, *extra],
        env=environment(**env),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def with_etc(folder: Path) -> list[str]:
    """Return the prefix for a command that sees this folder as /etc/nova-cleanup. No other process does."""
    folder.mkdir(exist_ok=True)
    return ["proot", f"--bind={folder}:/etc/nova-cleanup"]


def passed(done: "subprocess.CompletedProcess[str]") -> str:
    assert done.returncode == 0, done.stdout
    return done.stdout


def warnings(output: str) -> list[str]:
    """Return the warnings, but for two that some releases of ansible-core give for any playbook or role."""
    theirs = ("running playbook inside collection", "Using a mapping for `action`")
    return [line for line in output.splitlines() if "WARNING]" in line and not any(one in line for one in theirs)]


def report(state_dir: Path, mode: str = "run") -> Json:
    return dict(json.loads((state_dir / f"reports/{mode}-latest.json").read_text()))
