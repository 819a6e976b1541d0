"""Lets a fork do the work of a Python command that tests/lab/quick_start/sitecustomize.py has handed over."""

import json
import os
import runpy
import socket
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence


def stand_in(caller: socket.socket) -> None:
    """Do what the caller was started for, with its arguments, streams, folder and environment."""
    streams = socket.recv_fds(caller, 1, 3)[1]
    sys.argv[:], folder, env = json.loads(caller.makefile().readline())
    take_over(streams, env)
    os.chdir(folder)
    code = 1
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as end:
        code = int(end.code or 0)
    finally:
        sys.stdout.flush()
        caller.send(bytes([code]))


def take_over(streams: Sequence[int], env: Mapping[str, str]) -> None:
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    tempfile.tempdir = None
    sys.dont_write_bytecode = False
