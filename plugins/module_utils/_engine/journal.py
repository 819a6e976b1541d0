"""The journal: one JSON line for each change, written to disk before the change is made."""

from __future__ import annotations

import json
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from .._base.caller import Caller, caller
from .._base.errors import CleanupError
from .._base.files import check_header, file_errors, header, lock, open_file, shape_errors, sync_folder
from .._base.naming import named
from .._base.times import iso, now
from .._db.rows import KEYS, RowChange
from .finding import Finding
from .fix import REPAIR, Change

VERSION = 1
MAX_LINE_BYTES = 128 << 20
_KIND = "journal"
ERASED = "erased"
_SPARE = 1.2  # the size is an estimate
_ONE_WRITER = threading.Lock()
_OPENING = json.dumps(header(_KIND, VERSION)).split(",")[0].encode()


@dataclass(frozen=True)
class Journal:
    path: Path
    identity: Sequence[str]
    run_by: Callable[[], Caller] = caller
    erase: bool = False
    """An erasure records only ids, because rows and other services' answers have names and users in them."""

    def append(self, findings: Sequence[Finding], changes: Sequence[Change]) -> None:
        run_by = self.run_by()
        lines = "".join(self._line(finding, change, run_by) for finding, change in zip(findings, changes))
        with file_errors("write the journal", self.path, named("journal")), _ONE_WRITER:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open_file(self.path, "a+b") as file:
                lock(file.fileno(), self.path)
                size = os.fstat(file.fileno()).st_size
                # Check all the first lines: an indented JSON file also starts like an entry that was cut off at "{".
                if not all(map(_opens_like_entry, os.pread(file.fileno(), 3 * len(_OPENING), 0).split(b"\n"))):
                    raise CleanupError(
                        f"{self.path} is not a journal of stacktidy.cleanup, so it is left as it is. No change is "
                        f"made without a journal entry. Set {named('journal')} to another path."
                    )
                torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
                file.write((b"\n" if torn else b"") + lines.encode())
                file.flush()
                os.fsync(file.fileno())
                os.fchmod(file.fileno(), 0o600)
            if not size:
                sync_folder(self.path.parent)

    def size_of(self, findings: Sequence[Finding], changes: Sequence[Change]) -> int:
        return sum(len(self._line(finding, change, self.run_by())) for finding, change in zip(findings, changes))

    def require_room(self, size: int) -> None:
        if why := no_room(self.path, size):
            raise CleanupError(
                f"{why} So no more is changed. Free some space, or set {named('journal')} to another path."
            )

    def _line(self, finding: Finding, change: Change, run_by: Caller) -> str:
        entry = {
            **header(_KIND, VERSION),
            "time": iso(now()),
            "deployment": self.identity,
            "run_by": run_by,
            **finding.names(nameless=self.erase),
            "rows": [] if self.erase else [asdict(row) for row in change.rows],
            "remote": {ERASED: True} if self.erase else change.remote,
        }
        return json.dumps(entry) + "\n"


def no_room(path: Path, size: int) -> str | None:
    """Return why a journal of about this many bytes does not fit."""
    with file_errors("write the journal", path, named("journal")):
        folder = next(one for one in path.absolute().parents if one.exists())
        free = shutil.disk_usage(folder).free
    if size * _SPARE <= free:
        return None
    return f"The journal needs about {size * _SPARE / 2**20:,.1f} MiB, but {folder} has {free / 2**20:,.1f} MiB free."


@dataclass(frozen=True)
class JournalEntry:
    deployment: list[str]
    id: str
    kind: str
    instance_uuid: str | None
    owner: str
    """The id of the server, host or provider that the entry is about."""
    rows: list[RowChange]
    remote: bool
    repair: bool
    erased: bool


def entries(file: IO[bytes], path: Path) -> Iterator[tuple[int, int, JournalEntry | None]]:
    """Yield each line's number, offset and entry. The entry is None if a crash cut the line short."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
        if len(line) == MAX_LINE_BYTES:
            raise CleanupError(
                f"Line {number} of {path} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB, so the file cannot "
                "be read. Check that this file is a journal."
            )
        if line.strip():
            yield number, file.tell() - len(line), parse(line, f"Line {number} of {path}")


def parse(line: bytes, where: str) -> JournalEntry | None:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        if _opens_like_entry(line):
            return None  # the line was never fully written, so its change was never made
        entry = None
    check_header(entry, _KIND, VERSION, where)
    with shape_errors(where):
        rows = [RowChange(**row) for row in entry["rows"]]
        uuid = entry["instance_uuid"] and str(entry["instance_uuid"])
        owner = uuid or str(entry["subject"]["id"])
        for row in rows:
            values = [*(row.before or {}).values(), *(row.after or {}).values()]
            if row.table not in KEYS or row.owner.lower() != owner or ("instance_uuid" in row.key) != bool(uuid):
                raise ValueError("it has a row that no sweep changes")
            if any(isinstance(value, (dict, list)) for value in values):
                raise ValueError("it has a value that no column can store")
        identity = [str(cell) for cell in entry["deployment"]]
        id_, kind, remote = str(entry["id"]), str(entry["kind"]), entry["remote"]
        marks = remote if isinstance(remote, dict) else {}
        return JournalEntry(identity, id_, kind, uuid, owner, rows, bool(remote), REPAIR in marks, ERASED in marks)


def _opens_like_entry(line: bytes) -> bool:
    # After a power cut, the unwritten end of a file may read as zeros.
    return _OPENING.startswith(line.rstrip(b"\r\n\0")[: len(_OPENING)])
