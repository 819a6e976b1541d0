"""Runs Ansible's commands as a user does, and measures them."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from tests.lab.commands import environment, passed


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """Of the largest process, which may be Ansible's own."""
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s {self.megabytes:5.0f} MB"


def timed(program: str, *arguments: object, **env: object) -> Cost:
    warnings = {"ANSIBLE_LOCALHOST_WARNING": "true", "ANSIBLE_INVENTORY_UNPARSED_WARNING": "true"}
    with tempfile.NamedTemporaryFile("r") as peak:
        command = ["/usr/bin/time", "--format=%M", f"--output={peak.name}", Path(sys.executable).parent / program]
        began = time.monotonic()
        done = subprocess.run(
            list(map(str, (*command, *arguments))),
            env=environment(**warnings, **env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        seconds, output = time.monotonic() - began, passed(done)
        return Cost(seconds, int(peak.read()) * 1024 / 1e6, output)


def playbook(name: str, variables: Mapping[str, object], **env: object) -> Cost:
    named = json.dumps({f"nova_cleanup_{key}": value for key, value in variables.items()}, default=str)
    return timed("ansible-playbook", f"stacktidy.cleanup.{name}", "-e", named, **env)


def in_turns(
    contenders: Mapping[str, Callable[[], object]], repeats: int, before: Callable[[], object] = lambda: None
) -> list[float]:
    """Print and return each contender's median time."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            before()
            began = time.monotonic()
            contender()
            times[name].append(time.monotonic() - began)
    for name, seconds in times.items():
        print(f"  {name:<44}{statistics.median(seconds):6.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")
    return [statistics.median(seconds) for seconds in times.values()]
