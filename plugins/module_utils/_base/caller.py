"""Who runs the command. Reports and journals record that."""

from __future__ import annotations

import json
import os
import pwd
import socket
from typing import TypedDict

CALLER = "NOVA_CLEANUP_CALLER"
"""The role sets this environment variable, because a module sees only the account that Ansible logged in to."""


class Caller(TypedDict):
    user: str
    sudo_user: str | None
    host: str
    keystone_user: str | None


def caller(keystone_user: str | None = None) -> Caller:
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container may run with any id
        user = str(os.getuid())
    host, sudo_user = socket.gethostname(), os.environ.get("SUDO_USER")
    if CALLER in os.environ:
        user, sudo_user, host = json.loads(os.environ[CALLER])
    return {"user": user, "sudo_user": sudo_user, "host": host, "keystone_user": keystone_user}


def as_environment() -> dict[str, str]:
    who = caller()
    return {CALLER: json.dumps([who["user"], who["sudo_user"], who["host"]])}
