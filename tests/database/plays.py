"""Playbooks and inventories of an operator's own."""

import getpass
import json
import sys
from pathlib import Path

from tests.lab.commands import NO_CA_BUNDLE, ansible

ROLE = "stacktidy.cleanup.nova_cleanup"


def ours(**variables):
    return {f"nova_cleanup_{key}": value for key, value in variables.items()}


def own_playbook(nova, folder, plays, *arguments, **variables):
    (folder / "site.yml").write_text(json.dumps(plays))
    named = {**nova.variables(folder / "state"), **variables}
    named = {name: value for name, value in named.items() if value is not None}
    return ansible("ansible-playbook", folder / "site.yml", *arguments, variables=named, **NO_CA_BUNDLE)


def play(**parts):
    return {"hosts": "localhost", "gather_facts": False, **parts}


def controllers(folder, **hosts):
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    named = {host: ours(**own) for host, own in hosts.items()}
    (folder / "inventory.json").write_text(json.dumps({"all": {"hosts": named, "vars": local}}, default=str))
    return "-i", folder / "inventory.json"


def timer(folder, **more):
    """Return the variables of a timer whose units go into this folder, and that systemd does not hear of."""
    aside = {"unit_dir": folder, "activate": False, "user": getpass.getuser()}
    aside["ansible_playbook"] = Path(sys.executable).parent / "ansible-playbook"
    return {f"nova_cleanup_schedule_{name}": value for name, value in {**aside, **more}.items()}


def schedule(folder, *arguments, **listed):
    variables = timer(folder, config_dir=folder, variables=listed)
    return ansible("ansible-playbook", "stacktidy.cleanup.schedule", *arguments, variables=variables, cwd=folder)
