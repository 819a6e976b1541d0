"""Every difference between the releases of ansible-core that we run on.

Before 2.19, any text is a template unless it is marked as unsafe. Since then, only text from a trusted file is one.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ansible import constants, release
from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible.playbook.task import Task
from ansible.template import Templar

from ..module_utils._base.oldest_ansible import release_of

_BEFORE_2_19 = release_of(release.__version__) < (2, 19)
_TO_CONNECT = [
    name
    for key in ("connection", "remote_addr", "port", "remote_user", "password", "private_key_file", "ssh_common_args")
    for name in constants.MAGIC_VARIABLE_MAPPING[key]
]
_SSH_DEBUG = re.compile(r"(?:OpenSSH_|debug\d: |Transferred: sent|Bytes per second: ).*\n?")

if _BEFORE_2_19:
    from ansible.parsing.yaml.objects import AnsibleVaultEncryptedUnicode
    from ansible.utils.unsafe_proxy import wrap_var


def load_file(loader: DataLoader, path: str) -> Any:
    """Read a file of variables, whose values may be templates."""
    return loader.load_from_file(path, **({} if _BEFORE_2_19 else {"trusted_as_template": True}))


def not_a_template(value: object) -> object:
    return wrap_var(value) if _BEFORE_2_19 else value


def evaluate(templar: Templar, value: object) -> Any:
    """Return the value with its templates filled in, as plain data. Never evaluate the result again."""
    result = templar.template(value)
    return _plain(result, templar.available_variables.get("omit")) if _BEFORE_2_19 else result


def _plain(value: object, omit: object) -> object:
    """Do what later releases do by themselves: decrypt what is vaulted, and drop what is omitted."""
    if isinstance(value, AnsibleVaultEncryptedUnicode):
        value = value.data
    if isinstance(value, str):
        return str.__str__(value)  # str() would keep Ansible's subclass, which pathlib refuses
    if isinstance(value, Mapping):
        return {_plain(key, omit): _plain(one, omit) for key, one in value.items() if not _is(one, omit)}
    if isinstance(value, (list, tuple)):
        return [_plain(one, omit) for one in value if not _is(one, omit)]
    return value


def _is(value: object, omit: object) -> bool:
    return isinstance(value, str) and value == omit


def lost_lists(variables: object) -> list[str]:
    """Return the names whose list or dictionary Ansible may have emptied. `variables` are not yet evaluated.

    Before 2.19, the tag !unsafe on a dictionary empties the lists and dictionaries in it. It also marks the names.
    """
    if not (_BEFORE_2_19 and isinstance(variables, Mapping)):
        return []
    marked = (name for name in variables if hasattr(name, "__UNSAFE__"))
    return [str(name) for name in marked if isinstance(variables[name], (list, dict)) and not variables[name]]


def registered(task: Task) -> list[str]:
    """Return the variables that the task registers. The newest releases allow several."""
    return list(task.register) if isinstance(task.register, Mapping) else list(filter(None, [task.register]))


def to_delegate_to(names: Sequence[str], templar: Templar, variables: Mapping[str, Any]) -> list[str]:
    """Return the hosts that a delegated loop can take, in a safe order.

    Before 2.19, the loop ends at a host whose address or login is a template that fails. So those are left out.
    In 2.22, a host with no ansible_connection gets the connection of the loop's last host. So those go first.
    """
    has_connection = {}
    for name in names:
        theirs = variables["hostvars"].raw_get(name)
        templates = [one for one in map(theirs.get, _TO_CONNECT) if isinstance(one, str) and "{" in one]
        with suppress(AnsibleError):
            if templates:
                evaluate(templar.copy_with_new_env(available_variables={**variables, **theirs}), templates)
            has_connection[name] = "ansible_connection" in theirs
    return sorted(has_connection, key=lambda name: has_connection[name])


def lead_own_processes() -> None:
    """Give this worker its own process group, as every worker has since 2.19."""
    if os.getpgrp() != os.getpid():
        os.setsid()


def cause_of_crash(result: Mapping[str, Any]) -> str | None:
    """Return the error with which a module ended before it could give a result of its own."""
    if not (result.get("failed") and "exception" in result):
        return None
    if _BEFORE_2_19:  # a traceback as text, which the module's own failures do not have
        return str(result["exception"]).strip().rpartition("\n")[2].split(": ", 1)[-1]
    return None if "msg" in result else str(result["exception"].event.msg)


def without_ssh_debug(error: object) -> str:
    """2.17 and 2.18 pass each -v on to ssh, whose debug lines then hide the cause."""
    return _SSH_DEBUG.sub("", str(error)).strip()


def last_words(result: Mapping[str, Any]) -> str:
    """Return the last line that a module wrote to stderr."""
    return without_ssh_debug(result.get("module_stderr", "")).rpartition("\n")[2]
