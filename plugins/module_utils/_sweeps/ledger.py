"""The ledger: which ports were seen with preserve_on_delete set, for which server."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .._base.files import file_errors, header, read_document, shape_errors, write_atomically
from .._db.deployment import Deployment

VERSION = 1
_KIND = "ledger"

Preserved = dict[str, set[str]]


def read(path: Path | None, deployment: Deployment) -> Preserved:
    with file_errors("read the ledger", path or Path()):
        if not path or not path.exists():
            return {}
    document = read_document(path, _KIND, VERSION)
    with shape_errors(f"The ledger {path}"):
        deployment.require_own(document["deployment"], f"The ledger {path}")
        return {uuid: {port.lower() for port in list.copy(ports)} for uuid, ports in document["preserved"].items()}


def update(path: Path, deployment: Deployment, seen: Preserved, finished: Callable[[set[str]], set[str]]) -> None:
    """Add what was seen, and drop the servers that `finished` picks. Nothing else is ever taken out."""
    with _alone(path):
        earlier = read(path, deployment)
        servers = {*earlier, *seen} - finished(earlier.keys() - seen.keys())
        preserved = {uuid: sorted(earlier.get(uuid, set()) | seen.get(uuid, set())) for uuid in sorted(servers)}
        document = {**header(_KIND, VERSION), "deployment": deployment.identity, "preserved": preserved}
        write_atomically(path, [json.dumps(document, indent=1), "\n"], 0o600)


@contextmanager
def _alone(path: Path) -> Iterator[None]:
    """Two runs must not lose each other's entries. The file is replaced, so the lock is on its folder."""
    with file_errors("write the ledger", path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
