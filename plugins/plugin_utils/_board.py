"""What the role's tasks tell each other. It is kept in files and not in variables, which a caller could override."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ansible import constants

from ..module_utils._base.files import write_atomically


class Board:
    """One for each use of the role. It holds no password, and Ansible removes its folder when it exits."""

    def __init__(self, task: Any) -> None:
        self._folder = Path(constants.DEFAULT_LOCAL_TMP) / f"nova-cleanup-{task._role._uuid}"

    def put(self, host: str, topic: str, value: Any) -> None:
        self.write(host, topic, [json.dumps(value)])

    def write(self, host: str, topic: str, parts: Iterable[str]) -> None:
        write_atomically(self.path(host, topic), parts, 0o600)

    def get(self, host: str, topic: str) -> Any:
        path = self.path(host, topic)
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None

    def path(self, host: str, topic: str) -> Path:
        # A host's name may be of any length, and have any characters.
        return self._folder / f"{topic}-{hashlib.sha256(host.encode()).hexdigest()}"
