"""Failures that are the operator's to read, as opposed to bugs."""

from __future__ import annotations

import traceback
from pathlib import Path


class CleanupError(Exception):
    """The message names the cause and never holds a password."""


class MissingLibraryError(CleanupError):
    def __init__(self, library: str) -> None:
        super().__init__(f"This host's Python lacks {library}. Install it, or set nova_cleanup_install_libraries.")
        self.library = library


class NoCredentialsError(CleanupError):
    """Nothing says which cloud to talk to."""


def describe(error: Exception) -> str:
    """Any error as a message. A bug's own text may quote anything, a password too, so only its frames are given."""
    if isinstance(error, CleanupError):
        return str(error)
    frames = (f"{Path(frame.filename).name}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__))
    return (
        f"Unexpected {type(error).__name__}. This is a bug in stacktidy.cleanup. Report it with: {' > '.join(frames)}"
    )
