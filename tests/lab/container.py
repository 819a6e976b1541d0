"""A stand-in for `docker run`. It starts this Python with other folders and a new environment, as a container does."""

import os
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

_KEPT = ("PATH", "LC_ALL", "SSL_CERT_FILE")


def install(folder: Path, own: list[Path]) -> Path:
    """Write the command `docker`, and return its path. In each container, the folders `own` are new and empty."""
    path = folder / "docker"
    path.write_text(f'#!/bin/sh\nOWN_FOLDERS={":".join(map(str, own))} exec {sys.executable} {__file__} "$@"\n')
    path.chmod(0o755)
    return path


def main(verb: str, *words: str) -> int:
    if verb == "inspect":
        print("nova-api")
        return 0
    options, arguments = words[: words.index("nova-api")], words[words.index("nova-api") + 1 :]
    mounts = [value.split(":") for flag, value in pairwise(options) if flag == "-v"]
    with tempfile.TemporaryDirectory() as layer:
        binds = [(tempfile.mkdtemp(dir=layer), own) for own in os.environ["OWN_FOLDERS"].split(":")]
        binds += ((host, inside) for host, inside, *_mode in mounts)
        for host, _inside in binds:
            Path(host).mkdir(parents=True, exist_ok=True)
        command = ["proot", *(f"--bind={host}:{inside}" for host, inside in binds), sys.executable, *arguments]
        return os.spawnvpe(
            os.P_WAIT, "proot", command, {name: os.environ[name] for name in _KEPT if name in os.environ}
        )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
