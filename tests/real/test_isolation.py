"""The real lab runs as root, so it must reach nothing and leave nothing."""

import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.lab.processes import run, wait_for


def processes_in(namespace):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found += [process.name] * (str((process / "ns/net").readlink()) == namespace)
    return found


def test_lab_has_only_loopback():
    assert [line.split()[0] for line in run(["ip", "-brief", "link", "show", "up"]).splitlines()] == ["lo"]
    assert run(["ip", "route"]) == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupt_leaves_no_process_even_one_that_has_detached(number):
    script = "setsid sh -c 'trap \"\" INT TERM HUP; readlink /proc/self/ns/net; sleep 600' & sleep 600"
    command = [sys.executable, "-m", "tests.lab.real", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrapper:
        namespace = wrapper.stdout.readline().strip()
        assert namespace != str(Path("/proc/self/ns/net").readlink())
        assert processes_in(namespace)
        wrapper.send_signal(number)
    wait_for(lambda: not processes_in(namespace), "the namespace to end")
