"""Times the first cleanup of a cloud in which many deleted servers have left a volume, a port and an allocation."""

import os
import tempfile
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from tests.lab import services
from tests.lab.commands import report
from tests.lab.config import NOVA_CONF, PORTS, SQL, auth
from tests.lab.distance import at_a_distance
from tests.lab.http_faults import sdk_requests
from tests.lab.paths import ROOT, STATE
from tests.lab.processes import HOST, LabError, run

from .healthy import HealthyCloud, large_lab
from .timing import playbook

_RELEASED = "091f430"
_ROUND_TRIP, _HOSTS = 0.05, 100
_ENDPOINTS = {
    "compute": ("nova-api", "/v2.1"),
    "block_storage": ("cinder-api", "/v3"),
    "network": ("neutron", ""),
    "placement": ("placement", ""),
}
_STEPS = {"volumes": "cinder", "ports": "neutron", "allocations": "placement"}


def _cpu_seconds() -> Counter[str]:
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    names = ("nova-api", "cinder-api", "cinder-volume", "neutron", "placement", "keystone")
    used = {name: services.process(name).cpu_seconds for name in names}
    used.update({"MariaDB": SQL.process.cpu_seconds, "the playbook": sum(os.times()[2:4])})
    return Counter({f"all {os.cpu_count()} cores": (user + nice + system) / os.sysconf("SC_CLK_TCK"), **used})


def _clean(name: str, servers: int, env: Mapping[str, object]) -> float:
    folder = STATE / "bench"
    with large_lab():
        cloud = HealthyCloud(leaking=["volumes", "every port", "allocations"])
        cloud.grow(servers)
        cloud.spread(_HOSTS)
        with cloud.hosts_up(), ExitStack() as stack:
            login: dict[str, object] = {"auth": auth("admin", "admin"), "region_name": "RegionOne"}
            for kind, (service, path) in _ENDPOINTS.items():
                far = stack.enter_context(at_a_distance(PORTS[service], _ROUND_TRIP))
                login[f"{kind}_endpoint_override"] = f"http://{HOST}:{far}{path}"
            seen = {one: stack.enter_context(sdk_requests(one)) for one in ("nova", *_STEPS.values())}
            given = {"nova_config": NOVA_CONF, "cloud": login, "state_dir": folder}
            before = _cpu_seconds()
            cost = playbook("run", {**given, "sweep_older_than": "0", "max_changes": servers}, **env)
            used = _cpu_seconds() - before
        steps = report(folder)["steps"]
        if {steps[step]["counts"]["done"] for step in _STEPS} != {servers}:
            raise LabError(f"{name} did not free everything:\n{cost.output}")
    requests = ", ".join(f"{len(entries) / servers:.1f} to {service}" for service, entries in seen.items())
    print(f"  {name:<8}{cost}. Requests for each server: {requests}")
    print(f"{'':10}CPU seconds: {', '.join(f'{seconds:.0f} in {where}' for where, seconds in used.items())}")
    for step, service in _STEPS.items():
        writes = [entry["time"] for entry in seen[service] if not entry["request"].startswith("GET")]
        print(f"{'':10}{step}: {max(writes) - min(writes):.0f} s from the first write to the last")
    return cost.seconds


def measure(servers: int) -> None:
    print(f"\n{servers:,} deleted servers with three leaks each, and {_ROUND_TRIP * 1000:.0f} ms to each API")
    ours = _clean("now", servers, {})
    with tempfile.TemporaryDirectory() as folder:
        archive, prefix = Path(folder, "released.tar"), "ansible_collections/stacktidy/cleanup/"
        run(["git", "-C", ROOT, "archive", f"--prefix={prefix}", f"--output={archive}", _RELEASED])
        run(["tar", "-C", folder, "-xf", archive])
        released = _clean("1.1.0", servers, {"ANSIBLE_COLLECTIONS_PATH": folder})
    print(f"  That is {released / ours:.1f} times as fast.")
