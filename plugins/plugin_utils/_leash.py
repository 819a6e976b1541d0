"""The controller's end of the leash, which stops a module when the controller or the task has ended.

Ansible itself leaves a task's commands running. Each task runs in a worker that leads its own process group, so a
signal to that group reaches only the processes that the task started. module_utils/_ansible/leash.py is the other end.
"""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from ansible import constants
from ansible.utils.display import Display

from ..module_utils._base.naming import HEARTBEAT, PROGRESS
from ..module_utils._base.options import Settings
from ..module_utils._base.values import Json
from ._internals import RunningTask, Variables
from ._releases import lead_own_processes

_POLL_SECONDS = 0.25
_FIRST_BEAT_SECONDS, _INTERVAL_SECONDS = 3, 15

# This shell ends the process group if the worker is killed too, and so cannot send the signal itself.
_GUARD = "trap '' HUP; read finished || kill -HUP 0"


def execute_on_leash(action: RunningTask, variables: Variables, arguments: Settings, folder: str | None = None) -> Json:
    """Run the module once, in the normal way, while a thread reads its progress file.

    Several short calls would make a purge index the shadow tables again in each call. `folder` is the survey's folder
    on this host. It is removed if the controller dies.
    """
    finished = threading.Event()
    path = arguments.get("progress_file") or action.writable_file("progress")
    heartbeat = action.temporary("heartbeat")
    action.tell_module({HEARTBEAT: heartbeat, PROGRESS: path})

    def watch() -> None:
        beat = f"touch {shlex.quote(heartbeat)}"
        if not finished.wait(_FIRST_BEAT_SECONDS):
            action.run_command(beat)
            finished.wait(_INTERVAL_SECONDS - _FIRST_BEAT_SECONDS)
        while not finished.is_set():
            for line in action.run_command(
                beat if action.task.no_log else f"{beat}; cat {shlex.quote(path)}"
            ).splitlines():
                # Print to standard error, so that the output of a JSON callback stays valid JSON.
                Display().display(f"[{variables.get('inventory_hostname')}] {line}", stderr=True)
            finished.wait(_INTERVAL_SECONDS)

    threading.Thread(target=watch, daemon=True).start()
    try:
        with on_a_leash(partial(_remove, action, folder)):
            return action.run_module(arguments, variables)
    finally:
        finished.set()


def _remove(action: RunningTask, folder: str | None) -> None:
    if folder:
        action.run_command(f"rm -rf {shlex.quote(folder)}")


@contextmanager
def on_a_leash(last_wish: Callable[[], None]) -> Iterator[None]:
    """End the block's child processes if the controller dies, and then call `last_wish` to clean up."""
    lead_own_processes()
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
