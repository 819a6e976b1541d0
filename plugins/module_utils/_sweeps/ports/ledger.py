"""The ledger: the file that records, for each server, which ports were seen with preserve_on_delete set."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from ..._base.files import alone_in, file_errors, header, read_document, shape_errors, write_atomically
from ..._base.naming import named
from ..._base.options import Option
from ..._db.deployment import Deployment, same_deployment

LEDGER = Option(
    "ledger",
    "path",
    role="The path of the port ledger, the file that records which ports were seen with C(preserve_on_delete) set. An "
    "empty string means no ledger. The default is C(ledger.json) in the state folder.",
)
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


def is_of(path: Path, deployment: Deployment) -> bool:
    with shape_errors(f"The ledger {path}"):
        return same_deployment(read_document(path, _KIND, VERSION)["deployment"], deployment.identity)


def update(path: Path, deployment: Deployment, seen: Preserved, finished: Callable[[set[str]], set[str]]) -> None:
    """Add the ports that were seen, and remove the servers that `finished` picks. Nothing else is ever removed."""
    # Lock, so that two runs do not lose each other's entries. The lock is on the folder, because the file is replaced.
    with file_errors("write the ledger", path, named("ledger")), alone_in(path.parent):
        earlier = read(path, deployment)
        servers = {*earlier, *seen} - finished(earlier.keys() - seen.keys())
        preserved = {uuid: sorted(earlier.get(uuid, set()) | seen.get(uuid, set())) for uuid in sorted(servers)}
        document = {**header(_KIND, VERSION), "deployment": deployment.identity, "preserved": preserved}
        write_atomically(path, [json.dumps(document, indent=1), "\n"], 0o600)
