"""Rebuilds the operator's command line for another of our playbooks, without any password, and shows commands."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from ansible import constants, context
from ansible.parsing.dataloader import DataLoader
from ansible.utils.display import Display

from ..module_utils._base.commands import as_arguments
from ..module_utils._base.result import Values
from ..module_utils._role.arguments import may_be_shown
from ._layers import extra_variables

_WITH_VALUE = {
    "subset": "--limit",
    "remote_user": "--user",
    "private_key_file": "--private-key",
    "become_user": "--become-user",
    "vault_password_files": "--vault-password-file",
    "vault_ids": "--vault-id",
    "inventory": "-i",
    "connection": "--connection",
    "become_method": "--become-method",
    "timeout": "--timeout",
    "forks": "--forks",
    "module_path": "--module-path",
    "become_password_file": "--become-password-file",
    "connection_password_file": "--connection-password-file",
}
_DEFAULTS = {"connection": "DEFAULT_TRANSPORT", "become_method": "DEFAULT_BECOME_METHOD", "forks": "DEFAULT_FORKS"}
_FOR_SSH = ("ssh_common_args", "ssh_extra_args", "scp_extra_args", "sftp_extra_args")
_MAY_BE_SECRET = re.compile("pass|command|setenv", re.IGNORECASE)
_TAGS = {"tags": "--tags", "skip_tags": "--skip-tags"}
_SWITCHES = {"become": "--become", "ask_vault_pass": "--ask-vault-pass", "become_ask_pass": "-K", "ask_pass": "-k"}


def same_command(
    playbook: str, loader: DataLoader, without: Collection[str], limit: list[str] | None, more_hosts: Sequence[str] = ()
) -> tuple[str, list[str]]:
    """Return the command, and the names of the variables and options that were left out because they may be secret.

    `limit` replaces the operator's own --limit. `more_hosts` are added to the inventory.
    """
    given = {**context.CLIARGS, **({"subset": ",".join(limit)} if limit else {})}
    words, lacking = ["ansible-playbook", f"stacktidy.cleanup.{playbook}"], []
    for key, flag in _WITH_VALUE.items():
        values = [str(given[key])] if isinstance(given.get(key), (str, int)) else list(given.get(key) or ())
        if key in _DEFAULTS and given.get(key) == getattr(constants, _DEFAULTS[key]):
            continue
        if key == "inventory" and values == list(constants.DEFAULT_HOST_LIST):  # any -i replaces the default
            values = [value for value in values if more_hosts and Path(value).exists()]
        words += (word for value in values for word in (flag, value))
    words += ("-i", f"{','.join(more_hosts)},") if more_hosts else ()
    words += (flag for key, flag in _SWITCHES.items() if given.get(key))
    for key in filter(given.get, _FOR_SSH):
        flag = f"--{key.replace('_', '-')}"
        if _MAY_BE_SECRET.search(given[key]):
            lacking.append(flag)
        else:
            words.append(f"{flag}={given[key]}")
    for text in given.get("extra_vars") or ():
        if text.startswith("@"):
            words += ["-e", text]
            continue
        for name, value in extra_variables(loader, text).items():
            if not may_be_shown(name, value):
                lacking.append(name)
            elif name not in without:
                words += as_arguments(name, value, template="unsafe" not in text)
    return shlex.join(words), lacking


def same_work(loader: DataLoader, without: Collection[str], limit: list[str] | None, more_hosts: Sequence[str]) -> str:
    """Return a run that does no more than this command. It has the same tags, and shows which values it lacks."""
    command, lacking = same_command("run", loader, without, limit, more_hosts)
    tags = {flag: sorted(context.CLIARGS.get(key) or ()) for key, flag in _TAGS.items()}
    words = [word for flag, names in tags.items() if names not in ([], ["all"]) for word in (flag, ",".join(names))]
    for name in lacking:
        words += [f"{name}=GIVE_AGAIN"] if name.startswith("--") else ["-e", f"{name}=GIVE_AGAIN"]
    return f"{command} {shlex.join(words)}".rstrip()


def show_plainly(commands: list[str]) -> Values:
    """Print the commands as they are. Ansible shows a result as JSON, whose backslashes change what a shell runs."""
    for command in filter(str.isprintable, commands):
        # Print to standard error, so that the output of a JSON callback stays valid JSON.
        Display().display(f"\n{command}\n\n", stderr=True)
    return {"changed": False}
