"""Expected errors, whose messages are written for the operator. Any other exception is a bug."""

from __future__ import annotations

import errno
import traceback
from pathlib import Path

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class CleanupError(Exception):
    """An expected error. Its message names the cause and never contains a password."""


class MissingLibraryError(CleanupError):
    def __init__(self, library: str) -> None:
        super().__init__(
            f"This host's Python does not have {library}, so the task cannot run. Install that library, or set "
            "nova_cleanup_install_libraries."
        )
        self.library = library


class NoCredentialsError(CleanupError):
    """No option or environment variable says which cloud to log in to."""


class NotCheckedError(CleanupError):
    """A sweep cannot do its check on this cloud. The result says so, and the task does not fail."""


def describe(error: Exception) -> str:
    """Return a message for any error.

    The text of an unexpected exception could contain a password, so only its type and stack frames are given.
    """
    if isinstance(error, CleanupError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The task ran out of memory. Give this host more memory, or narrow the scope, and run again."
    if isinstance(error, OSError) and error.errno in _NO_SPACE:
        return f"Cannot write {error.filename or 'a temporary file'}: {error.strerror}. Free some space, and run again."
    frames = (f"{Path(frame.filename).name}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__))
    return (
        f"Unexpected {type(error).__name__}. This is a bug in stacktidy.cleanup. Report it with: {' > '.join(frames)}"
    )
