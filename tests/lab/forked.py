"""Runs a module in a fork of a Python that has already loaded the libraries. Loading takes longer than most runs."""

import multiprocessing
import os
import runpy
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from .commands import NO_CA_BUNDLE, PLUGINS, Json, environment, module_arguments, module_result

_FORKS = multiprocessing.get_context("forkserver")
_PROXIES = ("compute.v2", "block_storage.v3", "network.v2", "placement.v1")
# Each fork imports the main program, which is pytest. The collection's own code is loaded anew for each run.
_FORKS.set_forkserver_preload(
    ["pytest", "pymysql", "ansible.module_utils.basic", *(f"openstack.{proxy}._proxy" for proxy in _PROXIES)]
)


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


def _become_module(name: str, folder: Path, env: Mapping[str, str]) -> None:
    for stream, file in ((sys.stdout, "output"), (sys.stderr, "errors")):
        os.dup2(os.open(folder / file, os.O_WRONLY | os.O_CREAT), stream.fileno())
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    sys.dont_write_bytecode = False
    sys.argv[1:] = [str(folder / "arguments")]
    runpy.run_module(f"{PLUGINS}.modules.{name}", run_name="__main__", alter_sys=True)
