"""Runs a module in a fork of a Python that has already loaded all its code. Loading takes longer than most runs."""

import importlib
import multiprocessing
import os
import runpy
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from .commands import NO_CA_BUNDLE, PLUGINS, Json, environment, module_arguments, module_result
from .paths import ROOT
from .stand_in import stand_in, take_over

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
def serving_ansible(folder: Path) -> Iterator[None]:
    """During the block, run the commands and modules that tests/lab/quick_start/sitecustomize.py hands over."""

    def serve() -> None:
        with suppress(OSError):  # the listener was shut down
            while True:
                with modules.accept()[0] as caller:
                    _FORKS.Process(target=_stand_in, args=(caller,)).start()

    with (
        socket.create_server(str(folder / "modules"), family=socket.AF_UNIX) as modules,
        socket.create_server(str(folder / "commands"), family=socket.AF_UNIX) as commands,
        subprocess.Popen(
            [sys.executable, "-m", "tests.lab.forked_ansible"],
            cwd=ROOT,
            env=environment(),
            stdin=commands.fileno(),
            stdout=subprocess.DEVNULL,
        ) as ansible,
    ):
        commands.close()  # so that a command fails, and does not wait, if that process has ended
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield
        finally:
            ansible.terminate()
            modules.shutdown(socket.SHUT_RDWR)


def _become_module(name: str, folder: Path, env: Mapping[str, str]) -> None:
    take_over([0, *(os.open(folder / file, os.O_WRONLY | os.O_CREAT) for file in ("output", "errors"))], env)
    importlib.import_module(_PRELOADED).start_afresh()
    sys.argv[1:] = [str(folder / "arguments")]
    runpy.run_module(f"{PLUGINS}.modules.{name}", run_name="__main__", alter_sys=True)


def _stand_in(caller: socket.socket) -> None:
    importlib.import_module(_PRELOADED).start_afresh()
    stand_in(caller)
