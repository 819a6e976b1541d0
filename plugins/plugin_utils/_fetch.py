"""The fetch folder on the controller. Reports are copied to it, and a plan may be read from it."""

from __future__ import annotations

import os
from base64 import b64decode
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ansible.errors import AnsibleError

from ..module_utils._base.errors import CleanupError
from ..module_utils._base.files import expanded, write_atomically
from ..module_utils._base.naming import PREFIX
from ..module_utils._base.options import Settings
from ..module_utils._report.publish import kind_of, make_latest, try_folder
from ..module_utils._role.survey import SentPlan
from ..module_utils._steps.table import setting
from ._internals import RunningTask, Variables


def folder_problems(settings: Settings) -> list[str]:
    try:
        if "fetch_dir" in settings:
            try_folder(expanded(settings["fetch_dir"]))
    except CleanupError as error:
        return [f"{PREFIX}fetch_dir: {error}"]
    return []


def send_plan(action: RunningTask, settings: Settings) -> SentPlan | None:
    """Copy the plan from the controller to the host, if the controller has the file.

    The copy is removed together with the task's temporary folder.
    """
    if "plan" not in settings:
        return None
    given = expanded(settings["plan"])
    folder = expanded(settings["fetch_dir"]).resolve() if "fetch_dir" in settings else None
    found = next((path for path in (given, folder and folder / given) if path and os.path.isfile(path)), None)  # noqa: PTH113 - Path.is_file can raise PermissionError
    in_fetch_dir = bool(found and folder and folder in found.resolve().parents)
    if not (found and os.access(found, os.R_OK)) or (action.is_local and not in_fetch_dir):
        return None
    copy = action.copy_to_host(found.resolve(), "plan.json")
    return {"copy": copy, "origin": str(found.absolute()), "in_fetch_dir": in_fetch_dir}


def fetch(
    action: RunningTask, variables: Variables, settings: Settings, paths: Sequence[str], own: str
) -> dict[str, str]:
    """Copy the reports to the controller, and return the path of each copy by its suffix.

    `own` is the deployment's subfolder, if the play has several deployments.
    """
    copies = [expanded(settings["fetch_dir"]).absolute() / own / Path(path).name for path in paths]
    for path, copy in zip(paths, copies):
        write_atomically(copy, _text_of(action, variables, path), 0o640)
    make_latest(copies, setting(settings, "keep_reports"))
    return {kind_of(path): str(path) for path in copies}


def _text_of(action: RunningTask, variables: Variables, path: str) -> Iterator[str]:
    if action.becomes:  # only a module can read as that user, and it holds the whole file in memory
        read = action.read_as_become_user(path, variables)
        if read.get("failed"):
            raise CleanupError(f"Cannot read {path}: {read.get('msg')}")
        yield b64decode(read["content"]).decode()
        return
    with TemporaryDirectory() as folder:
        action.copy_from_host(path, copy := Path(folder) / "copy")
        with copy.open(encoding="utf-8", newline="") as file:
            yield from file


def file_to_bring(action: RunningTask) -> str:
    """Create a file on the host, for a module to write and the controller to copy."""
    try:
        return action.shared_file("purged.jsonl")
    except AnsibleError as error:
        raise CleanupError(f"Cannot create a temporary file on the host: {error}") from None
