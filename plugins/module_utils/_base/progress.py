"""Writes status lines to a file, so that others can follow the progress."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .budget import BUDGET
from .files import require_file

_INTERVAL_SECONDS = 2.0


@contextmanager
def showing_progress(path: Path | None, lines: Callable[[], Iterable[str]]) -> Iterator[None]:
    finished = threading.Event()

    def write() -> None:
        text = "".join(f"{line}\n" for line in (*lines(), *BUDGET.pause_lines()))
        # Overwrite the file in place, because it may belong to another user. A failed write must not stop the work.
        with suppress(OSError):
            if path:
                require_file(path)
                path.write_text(text, encoding="utf-8")

    def keep_writing() -> None:
        while not finished.wait(_INTERVAL_SECONDS):
            write()

    writer = threading.Thread(target=keep_writing, daemon=True)
    writer.start()
    try:
        yield
    finally:
        finished.set()
        writer.join()
        write()
