"""Runs a module in a fork of a Python that has already loaded all its code. Loading takes longer than most runs."""

import importlib
import json
import multiprocessing
import os
import runpy
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from .commands import NO_CA_BUNDLE, PLUGINS, Json, environment, module_arguments, module_result

_PRELOADED = "tests.lab.preloaded"
_FORKS = multiprocessing.get_context("forkserver")
# Each fork imports the main program, which is pytest.
_FORKS.set_forkserver_preload(["pytest", __name__, _PRELOADED])


def run_module(name: str, options: Mapping[str, object]) -> Json:
    with tempfile.TemporaryDirectory(prefix="stacktidy-") as temporary:
        folder = Path(temporary)
        (folder / "arguments").write_text(module_arguments(options))
        process = _FORKS.Process(target=_become_module, args=(name, folder, environment(**NO_CA_BUNDLE)))
        process.start()
        try:
            process.join(900)
        finally:
            process.kill()
        return module_result((folder / "output").read_text(), (folder / "errors").read_text())


@contextmanager
def serving_ansible(address: Path) -> Iterator[None]:
    """During the block, run the modules that tests/lab/quick_start/sitecustomize.py hands over."""

    def serve() -> None:
        with suppress(OSError):  # the listener was shut down
            while True:
                with listener.accept()[0] as caller:
                    _FORKS.Process(target=_stand_in, args=(caller,)).start()

    with socket.create_server(str(address), family=socket.AF_UNIX) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def _become_module(name: str, folder: Path, env: Mapping[str, str]) -> None:
    _take_over([0, *(os.open(folder / file, os.O_WRONLY | os.O_CREAT) for file in ("output", "errors"))], env)
    sys.argv[1:] = [str(folder / "arguments")]
    runpy.run_module(f"{PLUGINS}.modules.{name}", run_name="__main__", alter_sys=True)


def _stand_in(caller: socket.socket) -> None:
    """Do what the caller was started for, with its streams, folder and environment."""
    streams = socket.recv_fds(caller, 1, 3)[1]
    script, folder, env = json.loads(caller.makefile().readline())
    _take_over(streams, env)
    os.chdir(folder)
    sys.argv[:] = [script]
    code = 1
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as end:
        code = int(end.code or 0)
    finally:
        sys.stdout.flush()
        caller.send(bytes([code]))


def _take_over(streams: Sequence[int], env: Mapping[str, str]) -> None:
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    tempfile.tempdir = None
    sys.dont_write_bytecode = False
    importlib.import_module(_PRELOADED).start_afresh()
