"""Makes sure that a Python in a container has the host's folders, and not folders that are lost with the container."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .._base.errors import CleanupError


class AskHostError(CleanupError):
    """The controller must look at these paths on the host, and start the module again."""

    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__("Python runs in a container, and with async we cannot check its folders. Do not use async.")
        self.paths = paths


class Container(NamedTuple):
    on_host: Sequence[str] | None
    """A line for each path that exists on the host, with its identity and the path. None until the host is asked."""

    def require_shared(self, written: Mapping[str, Path], read: Iterable[Path] = ()) -> None:
        """`written` has the paths by what a message calls them. A path in `read` need not exist on the host."""
        existing = {
            name: next(one for one in (path.absolute(), *path.absolute().parents) if os.path.exists(one))  # noqa: PTH110 - Path.exists can raise PermissionError
            for name, path in written.items()
        }
        if self.on_host is None:
            raise AskHostError(sorted(map(str, {*existing.values(), *read})))
        host = {Path(path): identity for identity, _, path in (line.partition(" ") for line in self.on_host)}
        apart = [f"{written[name]} ({name})" for name, path in existing.items() if host.get(path) != _identity(path)]
        apart += (f"{path} (the policy)" for path in read if path in host and host[path] != _identity(path))
        if apart:
            raise CleanupError(
                f"Python runs in a container that does not share these with the host: {', '.join(apart)}. Files would "
                "be lost with the container, or a hold would be missed, so nothing was done. Mount the host's folders "
                "in the container, at the same paths."
            )


def _identity(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return ""
    return f"{status.st_dev}:{status.st_ino}"
