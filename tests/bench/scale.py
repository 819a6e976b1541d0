"""Measures the time for each server, and the memory, of the role and each module on a small and a large cloud."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tests.lab.commands import environment, passed, report
from tests.lab.processes import LabError

from . import contenders
from .arena import Arena


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """Of the largest process, which may be Ansible's own."""


def _timed(field: Arena, program: str, *arguments: str) -> Cost:
    peak, began = field.server.folder / "peak", time.monotonic()
    command = ["/usr/bin/time", "--format=%M", f"--output={peak}", Path(sys.executable).parent / program, *arguments]
    passed(
        subprocess.run(
            list(map(str, command)),
            env=environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
    )
    return Cost(time.monotonic() - began, int(peak.read_text()) * 1024 / 1e6)


def costs(field: Arena, instances: int) -> dict[str, Cost]:
    config, folder, found = field.databases.config, field.server.folder / "state", {}
    variables = f"nova_cleanup_nova_config={config} nova_cleanup_cloud_steps=false nova_cleanup_state_dir={folder}"
    variables += f" nova_cleanup_purge_older_than={contenders.PURGE_AGE}"
    field.restore()
    for name in ("audit", "run"):
        found[f"The {name}"] = _timed(field, "ansible-playbook", f"stacktidy.cleanup.{name}", "-e", variables)
        if (totals := report(folder, name)["totals"])["purged_instances"] != instances // 2:
            raise LabError(f"The {name} did not do all its work: {totals}")
        print(f"  {instances:,} instances: {name}, {found[f'The {name}']}")
    field.restore()
    contenders.unmap(field.databases)
    for module, rest in (
        ("nova_archive_deleted", "nova_cell1.instances WHERE deleted <> 0"),
        ("nova_instance_mapping_purge", "nova_api.instance_mappings WHERE queued_for_delete"),
        ("nova_shadow_purge", "nova_cell1.shadow_instances"),
    ):
        found[module] = _timed(field, "ansible", *contenders.call(field.databases, module.removeprefix("nova_")))
        if field.server.value(f"SELECT COUNT(*) FROM {rest}"):
            raise LabError(f"{module} did not do all its work.")
        print(f"  {instances:,} instances: {module}, {found[module]}")
    return found


def compare(small: dict[str, Cost], large: dict[str, Cost], factor: float) -> None:
    print(f"\nWith {factor:g} times the instances (targets: 1.3 times the time for each, and 300 MB)")
    for name, cost in large.items():
        both = "".join(f"{one.seconds:7.1f} s {one.megabytes:4.0f} MB" for one in (small[name], cost))
        print(f"  {name:<30}{both} {cost.seconds / factor / small[name].seconds:6.2f} x")
