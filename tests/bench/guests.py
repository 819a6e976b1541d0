"""Times the comparison of the hypervisors' guest lists with Nova's servers, and asking many hosts for those lists."""

import json
import shutil
import statistics
import sys
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from tests.lab.commands import Json, ansible, module_result, passed, report, start_module, succeeded
from tests.lab.processes import LabError

from .arena import Arena, arena

_HOSTS, _GUESTS, _STRAYS, _FORKS = 1000, 50_000, 500, 20


def _write_lists(path: Path, servers: Sequence[Json]) -> None:
    """Write the hypervisors' guest lists. Each guest has a disk and a folder."""
    hosts: dict[str, Json] = {}
    for server in servers:
        uuid, name = server["uuid"], server["host"]
        host = hosts.setdefault(name, {"name": name, "hostname": name, "storage": name, "guests": [], "folders": []})
        disk = {"target": "vda", "source": f"/var/lib/nova/instances/{uuid}/disk", "volume_id": None}
        guest = {"name": "instance-00000001", "state": "running", "active": True, "memory_mb": 4096, "disks": [disk]}
        host["guests"].append({"uuid": uuid, "made_by_nova": True, **guest})
        host["folders"].append({"name": uuid, "instance_uuid": uuid, "bytes": 1 << 30, "id": "1:1"})
    head = {"format": "stacktidy.cleanup.hypervisors", "version": 1, "taken": f"{datetime.now(UTC):%FT%TZ}"}
    path.write_text(json.dumps({**head, "hosts": list(hosts.values())}))


def _survey(field: Arena, lists: Path) -> tuple[float, int, int]:
    """Run the role's survey with only the step `guests`.

    Return its seconds, its megabytes and its number of findings.
    """
    settings = {"audit": True, "state_dir": str(field.server.folder / "state")}
    host = {"name": "bench", "started": "", "steps": ["guests"], "settings": settings, "hypervisors": ["all"]}
    request = {"group": {"hosts": [host], "bystanders": []}, "may_install": False, "hypervisor_lists": str(lists)}
    options = {"phase": "survey", "request": json.dumps(request), "nova_config": [field.databases.config]}
    began = time.monotonic()
    output, kilobytes = start_module("_phase", options, prefix=["time", "--format=%M"]).communicate()
    seconds, answer = time.monotonic() - began, succeeded(module_result(output, kilobytes))["answer"]
    shutil.rmtree(answer["folder"])
    return seconds, int(kilobytes) // 1000, answer["calls"][0]["result"]["counts"]["found"]


def _ask(field: Arena, count: int) -> float:
    """Time an audit that asks `count` hosts. Every host is this machine, with libvirt's own test driver."""
    folder = field.server.folder
    same = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable, "ansible_pipelining": True}
    hosts = {f"compute-{n}": {"nova_cleanup_nova_host": f"compute-{n}"} for n in range(count)}
    (folder / "hosts.json").write_text(json.dumps({"compute": {"hosts": hosts, "vars": same}}))
    settings = {"nova_config": [field.databases.config], "state_dir": folder / "state", "hypervisors": "compute"}
    settings.update(libvirt_uri="test:///default", instances_path=folder)
    command = ("stacktidy.cleanup.audit", "-i", folder / "hosts.json", "--tags=guests", f"--forks={_FORKS}")
    began = time.monotonic()
    passed(ansible("ansible-playbook", *command, variables={f"nova_cleanup_{k}": v for k, v in settings.items()}))
    seconds = time.monotonic() - began
    if report(folder / "state", "audit")["steps"]["guests"]["status"] != "ok":
        raise LabError("Some hosts were not checked.")
    return seconds


def measure(repeats: int) -> None:
    with arena(2 * _GUESTS + 2000) as field:
        field.server.query(
            f"UPDATE instances SET host = CONCAT('compute-', id MOD {_HOSTS}), node = host, task_state = NULL;"
            "UPDATE services SET deleted = id; UPDATE compute_nodes SET deleted = id;"
            "INSERT INTO services (host, `binary`, deleted, report_count) "
            "SELECT DISTINCT host, 'nova-compute', 0, 1 FROM instances",
            database="nova_cell1",
        )
        live, dead = (
            list(field.server.query(f"SELECT uuid, host FROM nova_cell1.instances WHERE deleted {test} 0"))
            for test in "=>"
        )
        path = field.server.folder / "lists.json"
        print(f"\nComparing the lists of {_HOSTS:,} hosts with {len(live):,} live servers")
        for strays in (dead[:_STRAYS], dead):
            _write_lists(path, [*live, *strays])
            seconds, megabytes, found = zip(*(_survey(field, path) for _repeat in range(repeats)), strict=True)
            if set(found) != {2 * len(strays)}:
                raise LabError(f"There are {found} findings for {len(strays)} guests and their folders.")
            what = f"{len(live) + len(strays):,} guests, {found[0]:,} findings"
            print(f"  {what:<36}{statistics.median(seconds):6.1f} s{max(megabytes):6} MB")
        field.server.query("UPDATE nova_cell1.instances SET vm_state = 'stopped' WHERE deleted = 0")
        print(f"The audit playbook, asking the hosts {_FORKS} at a time")
        for count in (_HOSTS // 10, _HOSTS):
            print(f"  {f'{count:,} hosts':<36}{_ask(field, count):6.1f} s")
