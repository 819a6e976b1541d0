"""Listens to what every guest prints. guest.c describes the lines."""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, NamedTuple

from .layout import HOSTS, instances

_LINE = re.compile(rb"boot=(\w+) tick=(\d+) disk0=(TWO_WRITERS:)?(\d+|ERR)(?: disk\S+)*(?: net0=(\S+))?.*\n")


class Line(NamedTuple):
    host: str
    boot: str
    tick: int
    two_writers: bool
    counter: int | None
    """None if the guest could not write to its disk."""
    address: str | None
    """None if the guest has no network card, and "ERR" if nobody answered it."""


class Consoles:
    def __init__(self, files: ExitStack) -> None:
        self._files = files
        self._lock = threading.Lock()
        self._open: dict[int, tuple[str, str, BinaryIO]] = {}
        self._lines: dict[str, dict[tuple[str, int], Line]] = defaultdict(dict)

    def lines(self, server: str) -> list[Line]:
        self.read()
        with self._lock:
            return list(self._lines[server].values())

    def with_two_writers(self) -> list[str]:
        self.read()
        with self._lock:
            return [server for server, lines in self._lines.items() if any(one.two_writers for one in lines.values())]

    def read(self) -> None:
        """The files stay open, because a forgotten guest still prints after Nova has removed its folder."""
        with self._lock:
            for host in HOSTS:
                for path in instances(host).glob("*/console.log"):
                    with suppress(FileNotFoundError):
                        if path.stat().st_ino not in self._open:
                            new = self._files.enter_context(path.open("rb", buffering=0))
                            self._open[os.fstat(new.fileno()).st_ino] = (host, path.parent.name[:36], new)
            for host, server, file in self._open.values():
                if os.fstat(file.fileno()).st_size < file.tell():  # a hard reboot empties the file
                    file.seek(0)
                text = file.read()
                file.seek(text.rfind(b"\n") + 1 - len(text), os.SEEK_CUR)
                for boot, tick, two, counter, address in _LINE.findall(text):
                    written = None if counter == b"ERR" else int(counter)
                    line = Line(host, boot.decode(), int(tick), bool(two), written, address.decode() or None)
                    self._lines[server][line.boot, line.tick] = line


@contextmanager
def listening() -> Iterator[Consoles]:
    ended = threading.Event()
    with ExitStack() as files:
        consoles = Consoles(files)

        def listen() -> None:
            while not ended.wait(0.3):
                consoles.read()

        listener = threading.Thread(target=listen)
        listener.start()
        try:
            yield consoles
        finally:
            ended.set()
            listener.join()
