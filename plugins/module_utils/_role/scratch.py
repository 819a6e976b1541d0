"""The temporary folder in which a run's tasks store their findings for the report."""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from .._base.files import file_errors

_PREFIX = "nova-cleanup-survey-"
_MARKER = ".stacktidy.cleanup"
PROJECT_NAMES, SENT_PLAN = "projects.json", "plan.json"
_ABANDONED_SECONDS = 3 * 86400


def new_folder() -> Path:
    """Create the folder. Also remove old folders that killed runs have left behind."""
    with file_errors("create a folder in", Path("the temporary folder"), "TMPDIR"):
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
        (folder / _MARKER).touch()
    now = folder.stat().st_mtime  # by the clock that dated the other folders, which need not be ours
    for old in folder.parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            status = old.lstat()
            abandoned = status.st_uid == os.geteuid() and now - status.st_mtime > _ABANDONED_SECONDS
            if abandoned and (old / _MARKER).exists():
                shutil.rmtree(old)
    return folder
