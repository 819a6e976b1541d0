"""Times a ticket on a small cloud and a large one, the cost of the export, and the opening of a huge HTML report."""

import json
import statistics
import tempfile
from functools import partial
from pathlib import Path

from tests.lab.browser import browser
from tests.lab.commands import ansible, passed
from tests.lab.findings import finding, write_audit
from tests.lab.processes import LabError

from . import contenders
from .arena import Arena
from .timing import in_turns

_FINDINGS = 100_000


def _explain(field: Arena, subject: str, expected: str) -> None:
    variables = {"nova_config": field.databases.config, "cloud_steps": False, "subject": subject}
    named = {f"nova_cleanup_{name}": value for name, value in variables.items()}
    if expected not in (told := passed(ansible("ansible-playbook", "stacktidy.cleanup.explain", variables=named))):
        raise LabError(f"The story does not say that it {expected}:\n{told}")


def tickets(field: Arena, instances: int, repeats: int) -> None:
    field.restore()
    live, dead = (
        field.server.value(f"SELECT uuid FROM nova_cell1.instances WHERE deleted {test} 0 LIMIT 1") for test in "=>"
    )
    name = field.server.value("SELECT display_name FROM nova_cell1.instances WHERE uuid = %s", live)
    contenders.ours(field.databases)
    print(f"\nThe explain playbook with {instances:,} instances, half of them archived")
    subjects = {
        "a live server": (live, "Last actions"),
        "an archived server": (dead, "was archived"),
        "a name": (name, live),
    }
    in_turns({what: partial(_explain, field, *case) for what, case in subjects.items()}, repeats)


def export(field: Arena, instances: int, repeats: int) -> None:
    field.restore()
    contenders.ours(field.databases)
    field.keep("archived, for the export")
    folder, restore = field.server.folder / "export", partial(field.restore, "archived, for the export")
    print("\nnova_shadow_purge")
    purge = partial(contenders.ours, field.databases, "shadow_purge")
    in_turns({"alone": purge, "with export_dir": partial(purge, f"export_dir={folder}")}, repeats, restore)
    lines = [line for path in folder.iterdir() for line in path.read_bytes().splitlines()]
    if len({json.loads(line)["uuid"] for line in lines}) != instances // 2:
        raise LabError("The export lacks some servers.")
    print(f"  {statistics.mean(map(len, lines)):,.0f} bytes for each server")


def page(repeats: int) -> None:
    """Time the opening of an HTML report in which every section is full."""
    fates = [("release_volume", code) for code in (None, "unknown", "too_recent", "accepted")]
    fates.append(("delete_volume", None))
    findings = (finding(n, *fates[n % len(fates)], project=f"project-{n % 307}") for n in range(_FINDINGS))
    with tempfile.TemporaryDirectory() as name:
        write_audit(folder := Path(name), findings)
        path = folder / "audit-latest.html"
        print(f"\nA page of {_FINDINGS:,} findings, {path.stat().st_size / 1e6:.1f} MB, in Chromium")
        with browser(folder / "profile") as chromium:
            in_turns({"opening": partial(chromium.open, path)}, repeats)
            if not chromium.value("document.body.innerText.includes('This page leaves out')"):
                raise LabError("The page does not say what it left out.")
