"""Installs PyMySQL and openstacksdk on a host that lacks them, in a virtual environment in the state folder."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from .._base.errors import CleanupError
from .._base.files import alone_in, file_errors
from .._base.naming import named

_PACKAGES = {"pymysql": "PyMySQL", "openstack": "openstacksdk"}
_OTHERS_INSTALL_SECONDS = 900


def needed(*, cloud: bool) -> list[str]:
    return list(_PACKAGES) if cloud else ["pymysql"]


def lacks(names: Sequence[str]) -> bool:
    return not all(map(find_spec, names))


def install(names: Sequence[str], state_dir: Path, pip_arguments: Sequence[str]) -> Path:
    """Install the libraries, and return the folder to put on PYTHONPATH.

    The role does not switch to the environment's interpreter, because an extra variable would override that choice.
    """
    python = f"python{sys.version_info.major}.{sys.version_info.minor}"
    venv = state_dir.absolute() / python
    site, pip = venv / "lib" / python / "site-packages", venv / "bin/pip"
    with file_errors("create", venv.parent, named("state_dir")):
        venv.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with alone_in(venv, _OTHERS_INSTALL_SECONDS):  # several hosts of a play may be the same machine
            packages = [_PACKAGES[name] for name in names if not PathFinder.find_spec(name, [str(site)])]
            if packages and not pip.exists():
                _run([sys.executable, "-m", "venv", str(venv)])
            if packages:
                _run([str(pip), "install", "--quiet", *pip_arguments, *packages])
    except (OSError, CleanupError) as error:
        raise CleanupError(
            f"The host lacks PyMySQL or openstacksdk, and the role could not install them: {str(error).rstrip('.')}. "
            "Nova's own Python has both, so set ansible_python_interpreter to that. Or install Python's venv package, "
            f"and give pip a package index that it can reach in {named('pip_arguments')}."
        ) from None
    return site


def _run(command: list[str]) -> None:
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        # pip starts with warnings about each retry. Its last error is the result.
        lines = list(filter(None, (done.stderr + done.stdout).splitlines())) or [f"exit code {done.returncode}"]
        raise CleanupError(next((line for line in reversed(lines) if line.startswith("ERROR")), lines[0]))
