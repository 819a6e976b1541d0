"""Reads the instance folders of a compute host. It changes nothing."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from .._base.naming import named
from .._base.values import as_uuid
from .lists import ListedFolder

_NAME = re.compile(r"([0-9a-f-]{36})(?:_del|_resize)?")
_BLOCK = 512


def read_folders(path: Path, skip_storage: Collection[str], timeout: int) -> dict[str, object]:
    """Read the folders in a thread, because a dead NFS server blocks every read and we still need the guest list."""
    found: dict[str, object] = dict.fromkeys(("folders", "folder_count", "storage", "node_id", "folders_not_checked"))

    def work() -> None:
        try:
            _read(path, skip_storage, found)
        except OSError as error:
            found["folders_not_checked"] = (
                f"Cannot read {error.filename or path}: {error.strerror}. Check {named('instances_path')}, and "
                "Ansible's become setting for this host."
            )

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(timeout)
    if thread.is_alive():
        return {**found, "folders": None, "folders_not_checked": f"Reading {path} took more than {timeout} seconds."}
    return found


def _read(path: Path, skip_storage: Collection[str], found: dict[str, object]) -> None:
    with suppress(OSError), (path.parent / "compute_id").open(errors="replace") as file:  # since Nova 2023.1
        found["node_id"] = as_uuid(file.read(100))
    with os.scandir(path) as entries:
        names = sorted(one.name for one in entries if _server(one.name) and one.is_dir(follow_symlinks=False))
    found["folder_count"] = len(names)
    with suppress(FileNotFoundError):
        found["storage"] = f"{names[0]}:{_identity((path / names[0]).stat())}" if names else None
    if found["storage"] not in skip_storage:
        found["folders"] = [folder for name in names if (folder := _folder(path / name))]


def _server(name: str) -> str | None:
    match = _NAME.fullmatch(name)
    return as_uuid(match[1]) if match else None


def _identity(status: os.stat_result) -> str:
    """Return an id that is the same on every client of shared storage. The device number would differ by client."""
    return f"{status.st_ino}:{status.st_mtime_ns}"


def _folder(path: Path) -> ListedFolder | None:
    try:
        status = path.stat()
    except FileNotFoundError:  # its server was deleted a moment ago
        return None
    size = status.st_blocks * _BLOCK + _bytes_in(str(path))
    return {
        "name": path.name,
        "instance_uuid": _server(path.name) or "",
        "bytes": size,
        "id": _identity(status),
        "has_disk": os.path.isfile(path / "disk"),  # noqa: PTH113 - Path.is_file raises if it may not look
    }


def _bytes_in(folder: str) -> int:
    """Return the size as du counts it: only the used blocks of a sparse disk, and a link without its target."""
    total, folders = 0, [folder]
    while folders:
        with suppress(FileNotFoundError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                total += entry.stat(follow_symlinks=False).st_blocks * _BLOCK
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
    return total
