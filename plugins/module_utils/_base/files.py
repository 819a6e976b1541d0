"""Opening and locking files, reading versioned JSON documents, and writing files atomically."""

from __future__ import annotations

import fcntl
import json
import os
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from .budget import BUDGET
from .errors import CleanupError
from .values import Json

MAX_DOCUMENT_BYTES = 1 << 30
_NOT_A_FILE = "it is a folder, a device or a pipe, and not a regular file"
_LOCK_SECONDS, _BRIEF_SECONDS, _POLL_SECONDS = 60, 1, 0.02


@contextmanager
def file_errors(doing: str, path: Path, option: str | None = None) -> Iterator[None]:
    advice = f"Fix the cause, or set {option} to another path." if option else "Fix the cause, then run again."
    try:
        yield
    except OSError as error:
        raise CleanupError(f"Cannot {doing} {path}: {error.strerror or error}. {advice}") from None
    except UnicodeError:
        raise CleanupError(
            f"Cannot {doing} {path}: it is not UTF-8 text. Check that this is the right file, and save it as UTF-8."
        ) from None


@contextmanager
def shape_errors(what: str) -> Iterator[None]:
    """Report a wrong structure in a stored file as bad input and not as a bug, because people edit these files."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise CleanupError(
            f"{what} is damaged ({type(error).__name__}: {error}), so it cannot be used. Repair it, or replace it "
            "with a good copy."
        ) from None


def require_file(path: Path) -> None:
    """Raise an OSError if the path exists and is not a regular file. A pipe can block us, and a device may not end."""
    with suppress(FileNotFoundError):
        # /dev/stdout is a link that may lead to a regular file.
        if not stat.S_ISREG(path.stat().st_mode) or path.parent.resolve() == Path("/dev"):
            raise OSError(_NOT_A_FILE)


def open_file(path: Path, mode: str = "r", **options: Any) -> IO[Any]:
    """Open a regular file. A new file is private."""
    require_file(path)
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600), **options)


def read_text(path: Path, what: str, most_bytes: int) -> str:
    with file_errors(f"read the {what}", path), open_file(path, encoding="utf-8-sig") as file:
        if path.stat().st_size > most_bytes:
            raise CleanupError(
                f"The {what} {path} is larger than the limit of {most_bytes >> 20} MiB, so it was not read. Check "
                "that this is the right file."
            )
        return str(file.read(most_bytes))


def header(kind: str, version: int) -> dict[str, object]:
    return {"format": f"stacktidy.cleanup.{kind}", "version": version}


def check_header(document: object, kind: str, version: int, where: str) -> None:
    if not isinstance(document, dict) or document.get("format") != header(kind, version)["format"]:
        raise CleanupError(
            f"{where} is not a {kind} of stacktidy.cleanup, so it cannot be used. Check the path, and whether the "
            "file was edited or damaged."
        )
    if document.get("version") != version:
        raise CleanupError(
            f"{where} has {kind} format version {document.get('version')!r}, but this release can read only version "
            f"{version}. Upgrade the collection to use this file."
        )


def read_document(path: Path, kind: str, version: int) -> Json:
    with shape_errors(f"The {kind} {path}"):
        document: Json = json.loads(read_text(path, kind, MAX_DOCUMENT_BYTES))
    check_header(document, kind, version, str(path))
    return document


def write_atomically(path: Path, parts: Iterable[str], mode: int) -> None:
    with file_errors("write", path):
        require_file(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8", errors="backslashreplace") as file:
                os.fchmod(descriptor, mode)
                file.writelines(parts)
                file.flush()
                os.fsync(descriptor)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
        sync_folder(path.parent)


def lock(descriptor: int, path: Path, most_seconds: int = _LOCK_SECONDS) -> None:
    """Lock the open file against other runs. The wait ends at the time limit, and fails after `most_seconds`."""
    began = time.monotonic()
    with BUDGET.pausing() as pause:
        while True:
            with suppress(BlockingIOError):
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            waited = time.monotonic() - began
            if waited > most_seconds:
                raise OSError(f"another process has kept {path} locked for {most_seconds} seconds")
            if waited < _BRIEF_SECONDS:
                time.sleep(_POLL_SECONDS)
            else:
                pause(str(path), "is locked by another process", _POLL_SECONDS)


@contextmanager
def alone_in(folder: Path, most_seconds: int = _LOCK_SECONDS) -> Iterator[None]:
    """Create the folder with private permissions if it is missing, and lock it against other runs."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        lock(descriptor, folder, most_seconds)
        yield
    finally:
        os.close(descriptor)


def sync_folder(folder: Path) -> None:
    """Flush the folder to disk. Without this, a new file's name may be lost in a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def expanded(path: str) -> Path:
    """Expand ~ and environment variables, as Ansible does for a module's path."""
    return Path(os.path.expanduser(os.path.expandvars(path)))  # noqa: PTH111 - Path.expanduser fails on unknown users
