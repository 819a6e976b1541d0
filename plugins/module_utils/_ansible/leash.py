"""The module's end of the leash: it stops when the process that started it has ended.

With `async`, that process is Ansible's wrapper.
"""

from __future__ import annotations

import os
import select
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from .._base.budget import BUDGET
from .._base.naming import HEARTBEAT

_POLL_SECONDS = 0.25
_SILENT_SECONDS = 60
_GRACE_SECONDS = 2


class Leash:
    """Watches for the end of the controller. `own_folder` is the task's folder, which Ansible would have removed."""

    def __init__(self, own_folder: str | None) -> None:
        self.gone: str | None = None
        self._own_folder = own_folder
        self._parent = os.getppid()
        self._output = select.poll()
        self._signalled = False
        self._beat: tuple[float, float] | None = None

    def start(self) -> None:
        self._output.register(sys.__stdout__ or 1, 0)  # a mask of 0 reports only errors and hang-ups
        for number in (signal.SIGHUP, signal.SIGTERM):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, self._note_signal)
        threading.Thread(target=self._watch, daemon=True).start()

    def _note_signal(self, _number: int, _frame: object) -> None:
        self._signalled = True

    def _watch(self) -> None:
        while not (why := self._why_gone()):
            time.sleep(_POLL_SECONDS)
        self.gone = why
        if self._own_folder:
            shutil.rmtree(self._own_folder, ignore_errors=True)
        BUDGET.end(why)
        # Allow time to finish a transaction or a fix. After that it is safe to exit, because the database rolls back.
        time.sleep(_GRACE_SECONDS)
        for folder in Path(__file__).parents:
            if folder.name.startswith("ansible_") and "_payload_" in folder.name:
                shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    def _why_gone(self) -> str | None:
        if self._signalled:
            return "the module got a signal to end"
        if self._output.poll(0) or os.getppid() != self._parent:
            return "the process that started the module has ended"
        # A controller that loses power or its network does not close the connection, so check its heartbeat. Not every
        # type of connection can send one.
        with suppress(KeyError, OSError):
            touched = Path(os.environ[HEARTBEAT]).stat().st_mtime
            if not self._beat or self._beat[0] != touched:
                self._beat = (touched, time.monotonic())
            elif time.monotonic() - self._beat[1] > _SILENT_SECONDS:
                return f"the controller has sent no heartbeat for {_SILENT_SECONDS} seconds"
        return None
