"""Stopping when whoever started the module is gone. Under `async` that is Ansible's wrapper, which stays."""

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


class ControllerWatch:
    """`own_folder` is the one that Ansible made for this task, and would have removed."""

    def __init__(self, own_folder: str | None) -> None:
        self.gone: str | None = None
        self._own_folder = own_folder
        self._parent = os.getppid()
        self._output = select.poll()
        self._signalled = False
        self._beat: tuple[float, float] | None = None

    def start(self) -> None:
        self._output.register(sys.__stdout__ or 1, 0)  # for no event but an error or a hang-up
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
        # Time to end a transaction or a fix. After that, being killed is safe: the server rolls back.
        time.sleep(_GRACE_SECONDS)
        for folder in Path(__file__).parents:
            if folder.name.startswith("ansible_") and "_payload_" in folder.name:
                shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    def _why_gone(self) -> str | None:
        if self._signalled:
            return "the module got a signal to end"
        if self._output.poll(0) or os.getppid() != self._parent:
            return "whoever started the module is gone"
        # A controller that loses its power or its network closes nothing. Not every connection can send a heartbeat.
        with suppress(KeyError, OSError):
            touched = Path(os.environ[HEARTBEAT]).stat().st_mtime
            if not self._beat or self._beat[0] != touched:
                self._beat = (touched, time.monotonic())
            elif time.monotonic() - self._beat[1] > _SILENT_SECONDS:
                return f"the controller has been silent for {_SILENT_SECONDS} seconds"
        return None
