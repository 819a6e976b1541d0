"""Checks our results with Nova's own objects, network code and libvirt VIF driver."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .config import ENV
from .paths import LAB, OPENSTACK
from .processes import LabError

Ask = Callable[..., Any]


@contextmanager
def nova_itself(*config_files: Path) -> Iterator[Ask]:
    """Yield a function that calls a function of site/lab_nova.py by name. Reuse it, because Nova is slow to import."""
    command = [f"{OPENSTACK}/bin/python", f"{LAB}/site/lab_nova.py", *(f"--config-file={f}" for f in config_files)]
    with subprocess.Popen(command, env=ENV, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(name: str, *arguments: object) -> Any:
            assert process.stdin and process.stdout
            print(json.dumps([name, arguments]), file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
            if "error" in reply:
                raise LabError(reply["error"])
            return reply["answer"]

        yield ask
