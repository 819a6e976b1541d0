"""A list that may be too long for memory. It is written once, and can then be read any number of times."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .files import file_errors

_IN_MEMORY_BYTES = 1 << 20


class Spool:
    def __init__(self, values: Iterable[object] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, "w+")  # noqa: SIM115
        for value in values:
            self.add(value)

    def add(self, value: object) -> None:
        line = json.dumps(value) + "\n"
        with file_errors("write to", Path(tempfile.gettempdir()), "TMPDIR"):
            self._file.write(line)

    def lines(self) -> Iterator[str]:
        self._file.seek(0)
        return iter(self._file.readline, "")

    def __iter__(self) -> Iterator[Any]:
        return map(json.loads, self.lines())
