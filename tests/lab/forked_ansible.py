"""Loads Ansible once, and runs the commands that are handed over in forks, one at a time.

Its standard input is the listening socket. Ansible reads its settings while it loads, so this serves only commands
that have the tests' usual environment.
"""

import gc
import importlib
import os
import socket
import tempfile

from ansible import cli, constants
from ansible.plugins import loader

from .commands import PLUGINS
from .stand_in import stand_in

_BUILT_IN = "strategy.linear connection.local action.normal action.set_fact action.debug filter.core test.core"
_PRELOADED = (
    *(f"ansible.cli.{name}" for name in ("adhoc", "playbook")),
    *(f"ansible.plugins.{name}" for name in _BUILT_IN.split()),
    *(f"{PLUGINS}.plugin_utils.{name}" for name in ("_command", "_hypervisors", "_leash", "_role", "_schedule")),
)


def main() -> None:
    if hasattr(loader, "init_plugin_loader"):  # ansible-core 2.14 does that while it loads
        loader.init_plugin_loader()
    cli.init_plugin_loader = lambda _paths: None
    for name in _PRELOADED:
        importlib.import_module(name)
    for plugins in (loader.inventory_loader, loader.callback_loader, loader.shell_loader, loader.vars_loader):
        list(plugins.all(class_only=True))
    gc.freeze()
    listener = socket.socket(fileno=os.dup(0))
    while True:
        with listener.accept()[0] as caller, tempfile.TemporaryDirectory() as constants.DEFAULT_LOCAL_TMP:
            if not (fork := os.fork()):
                try:
                    stand_in(caller)
                finally:
                    os._exit(0)
            os.waitpid(fork, 0)


if __name__ == "__main__":
    main()
