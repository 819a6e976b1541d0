"""Reads a JSON object whose lists may be too long for memory."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from typing import IO, Any

from .files import MAX_DOCUMENT_BYTES

_CHUNK = 1 << 20
_LOOK_AHEAD = 64  # a number may go on in the next chunk
_SPACE = re.compile(r"[ \t\r\n]*")


def members(file: IO[str], lists: Collection[str]) -> Iterator[tuple[str, Any]]:
    """Yield each key with its value. A key in `lists` comes once with each item. Bad JSON raises a ValueError."""
    text = _Text(file)
    for _member in text.between("{", "}"):
        key = text.value()
        text.expect(":")
        if key in lists:
            yield from ((key, text.value()) for _item in text.between("[", "]"))
        else:
            yield key, text.value()
    if text.peek():
        raise ValueError("there is more text after its end")


class _Text:
    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._buffer, self._place, self._ended = "", 0, False
        self._decode = json.JSONDecoder().raw_decode

    def between(self, opening: str, closing: str) -> Iterator[None]:
        """Yield before each member, which the caller must read."""
        self.expect(opening)
        more = self.peek() != closing or not self.expect(closing)
        while more:
            yield None
            more = self.expect(f",{closing}") == ","

    def expect(self, marks: str) -> str:
        if not (mark := self.peek()) or mark not in marks:
            raise ValueError(f"expected {' or '.join(map(repr, marks))}, but found {mark or 'its end'!r}")
        self._place += 1
        return mark

    def peek(self) -> str:
        while True:
            space = _SPACE.match(self._buffer, self._place)
            self._place = space.end() if space else self._place
            if self._place < len(self._buffer) or self._ended:
                return self._buffer[self._place : self._place + 1]
            self._read()

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._buffer, self._place)
            except json.JSONDecodeError as error:
                # Only an error near the end, or inside a text, can be cured by reading more.
                cut_off = error.pos + _LOOK_AHEAD > len(self._buffer) or error.msg.startswith("Unterminated")
                if self._ended or not cut_off:
                    raise ValueError(f"{error.msg} near {self._buffer[error.pos : error.pos + 40]!r}") from None
            else:
                if self._ended or end + _LOOK_AHEAD <= len(self._buffer):
                    self._place = end
                    return value
            self._read()

    def _read(self) -> None:
        rest = self._buffer[self._place :]
        if len(rest) > MAX_DOCUMENT_BYTES:
            raise ValueError(f"one of its values is larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
        more = self._file.read(max(_CHUNK, len(rest)))
        self._buffer, self._place, self._ended = rest + more, 0, not more
