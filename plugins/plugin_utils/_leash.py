"""Ends a task's commands when the controller or the task is gone. Ansible itself leaves them running.

Each task runs in a worker that leads a process group of its own, so a signal to that group reaches only what the task
started. When SSH ends, the module on the other side finds its output closed, and stops.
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
# For when the worker is killed too, and can do nothing.
_GUARD = "trap '' HUP; read finished || kill -HUP 0"


@contextmanager
def on_a_leash(last_wish: Callable[[], None]) -> Iterator[None]:
    """`last_wish` is for tidying up after the controller."""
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
    except BaseException:  # such as the task's timeout
        if os.getppid() == controller:  # or the watcher does it, and a second signal would end its tidying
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
        os._exit(1)  # nobody is left to take a result
