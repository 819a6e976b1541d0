"""Ends a task's commands when the controller or the task has ended. Ansible itself leaves them running.

Each task runs in a worker that leads its own process group, so a signal to that group reaches only the processes that
the task started. When SSH ends, the remote module sees that its output is closed, and stops.
"""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ansible import constants

_POLL_SECONDS = 0.25
# This shell ends the process group if the worker is killed too, and so cannot send the signal itself.
_GUARD = "trap '' HUP; read finished || kill -HUP 0"


@contextmanager
def on_a_leash(last_wish: Callable[[], None]) -> Iterator[None]:
    """End the block's child processes if the controller dies, and then call `last_wish` to clean up."""
    if os.getpgrp() != os.getpid():
        yield
        return
    controller, finished = os.getppid(), threading.Event()

    def watch() -> None:
        last_look = False
        while not last_look:
            last_look = finished.wait(_POLL_SECONDS)
            if os.getppid() != controller:
                _end(last_wish)

    before = signal.signal(signal.SIGHUP, lambda _number, _frame: None)
    guard = subprocess.Popen(["sh", "-c", _GUARD], stdin=subprocess.PIPE)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    except BaseException:  # for example, the task's timeout
        # If the controller has died, the watcher sends the signal. A second signal would interrupt its cleanup.
        if os.getppid() == controller:
            os.killpg(0, signal.SIGHUP)
        raise
    finally:
        finished.set()
        watcher.join()
        guard.communicate(b"\n")
        signal.signal(signal.SIGHUP, before)


def _end(last_wish: Callable[[], None]) -> None:
    try:
        os.killpg(0, signal.SIGHUP)
        last_wish()
        shutil.rmtree(constants.DEFAULT_LOCAL_TMP, ignore_errors=True)
    finally:
        os._exit(1)  # the controller has died, so nobody would read a result
