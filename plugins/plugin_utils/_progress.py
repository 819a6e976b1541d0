"""Prints a long module's progress while it runs."""

from __future__ import annotations

import copy
import shlex
import threading
from contextlib import suppress
from typing import Any

from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ._step import StepAction

_INTERVAL_SECONDS = 15


class ProgressAction(StepAction):
    """Runs the module once, as any other, while a thread reads its progress file.

    Calling it in slices would make a purge index the shadow tables again for each slice.
    """

    def execute(self, variables: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
        path, finished = arguments.get("progress_file") or self._new_progress_file(), threading.Event()
        if not self._task.no_log:
            watched = (path, variables.get("inventory_hostname"), finished)
            threading.Thread(target=self._watch, args=watched, daemon=True).start()
        try:
            return super().execute(variables, {**arguments, "progress_file": path})
        finally:
            finished.set()

    def _new_progress_file(self) -> str:
        shell = self._connection._shell
        path = str(shell.join_path(shell.tmpdir or self._make_tmp_path(), "progress"))
        if self._is_become_unprivileged():
            # That user may enter the folder but not add to it. Nobody else may enter it.
            self._low_level_execute_command(f"umask 0 && touch {shlex.quote(path)}", sudoable=False)
        return path

    def _watch(self, path: str, host: object, finished: threading.Event) -> None:
        while not finished.wait(_INTERVAL_SECONDS):
            # A copy, since a connection keeps the state of its running command.
            with suppress(AnsibleError, OSError):
                _code, text, _errors = copy.copy(self._connection).exec_command(
                    f"cat {shlex.quote(path)}", sudoable=False
                )
                for line in text.decode(errors="replace").splitlines() if not _code else ():
                    # On standard error, so that a JSON callback's output stays JSON.
                    Display().display(f"[{host}] {line}", stderr=True)
