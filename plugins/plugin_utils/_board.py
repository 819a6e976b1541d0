"""The state that the role's tasks share. It is kept in files, because a caller could override variables."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.playbook.task import Task

from ..module_utils._base.files import write_atomically
from ._internals import id_of, own_role


class Board:
    """The shared state of one use of a role. Only its user can read it, and Ansible removes its folder on exit.

    The timer's variables are the only thing on it that may have a password.
    """

    def __init__(self, task: Task) -> None:
        self._folder = Path(constants.DEFAULT_LOCAL_TMP) / f"nova-cleanup-{id_of(own_role(task))}"

    def put(self, host: str, topic: str, value: object) -> None:
        self.write(host, topic, [json.dumps(value)])

    def write(self, host: str, topic: str, parts: Iterable[str]) -> None:
        write_atomically(self.path(host, topic), parts, 0o600)

    def forget(self, host: str, topics: Iterable[str]) -> None:
        for topic in topics:
            self.path(host, topic).unlink(missing_ok=True)

    def get(self, host: str, topic: str) -> Any:
        path = self.path(host, topic)
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None

    def path(self, host: str, topic: str) -> Path:
        # Hash the host's name, because it may be too long for a file name or contain any character.
        return self._folder / f"{topic}-{hashlib.sha256(host.encode()).hexdigest()}"
