"""Times the role in a real cloud that has nothing to clean.

The role is compared with one module, and an audit is compared with Cinder's own listing.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.lab import catalog, services
from tests.lab.commands import environment, passed, report
from tests.lab.config import NOVA_CONF, URLS
from tests.lab.http_faults import sdk_requests
from tests.lab.paths import STATE
from tests.lab.processes import LabError

from .healthy import HealthyCloud

_PAGE = 1000
_AUDITS = 5
_HOSTS = 100
_FOLDER, _PEAK = STATE / "bench", STATE / "peak"


def _ansible(program: str, *arguments: str) -> str:
    """Run an Ansible command, with the warnings that a user gets. Write its largest process's peak memory to _PEAK."""
    command = [
        "/usr/bin/time",
        "--format=%M",
        f"--output={_PEAK}",
        str(Path(sys.executable).parent / program),
        *arguments,
    ]
    env = environment(ANSIBLE_LOCALHOST_WARNING="true", ANSIBLE_INVENTORY_UNPARSED_WARNING="true")
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    return passed(done) + done.stderr


def _ad_hoc() -> None:
    _ansible("ansible", "localhost", "-m", "stacktidy.cleanup.nova_cell_info", "-a", f"nova_config={NOVA_CONF}")


def _playbook(name: str) -> str:
    variables = f"nova_cleanup_nova_config={NOVA_CONF} nova_cleanup_cloud=admin nova_cleanup_state_dir={_FOLDER}"
    variables += " nova_cleanup_purge_older_than=90d"
    output = _ansible("ansible-playbook", f"stacktidy.cleanup.{name}", "-e", variables)
    result = report(_FOLDER, name)
    not_ok = {key for key, step in result["steps"].items() if step["status"] != "ok"}
    if any(result["totals"].values()) or not_ok - {"history_trim", "guests"}:  # these are off by default
        raise LabError(f"Every step should have looked, and found nothing:\n{output}")
    return output


def _list_cinder(servers: int) -> None:
    session, headers = catalog.connect("admin", "admin").session, {"OpenStack-API-Version": "volume 3.44"}
    query: dict[str, object] = {"all_tenants": 1, "limit": _PAGE}
    while page := session.get(f"{URLS['cinder-api']}/v3/attachments", params=query, headers=headers).json()[
        "attachments"
    ]:
        servers -= len(page)
        query["marker"] = page[-1]["id"]
    if servers:
        raise LabError("Cinder did not list an attachment for each server.")


def _in_turns(contenders: Mapping[str, Callable[[], object]], repeats: int) -> list[float]:
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            began = time.monotonic()
            contender()
            times[name].append(time.monotonic() - began)
    for name, seconds in times.items():
        print(f"  {name:<24}{statistics.median(seconds):6.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")
    return [statistics.median(seconds) for seconds in times.values()]


def _memory_and_requests(servers: int) -> None:
    with ExitStack() as logs:
        names = ("keystone", "nova", "cinder", "neutron", "placement")
        seen = {name: logs.enter_context(sdk_requests(name)) for name in names}
        _playbook("audit")
    requests = ", ".join(f"{len(entries)} to {name}" for name, entries in seen.items())
    print(f"  {servers:>7,} servers {int(_PEAK.read_text()) * 1024 / 1e6:4.0f} MB, {requests}")


def _audit_beside_listing(servers: int, start: float) -> None:
    listing, audit = _in_turns(
        {"Cinder's listing": partial(_list_cinder, servers), "the audit": partial(_playbook, "audit")}, _AUDITS
    )
    ratio = (audit - start) / listing
    print(f"  Less the ad-hoc call's {start:.1f} s, that is {ratio:.2f} times the listing (target: 1.25)")


def measure(servers: int, repeats: int) -> None:
    try:
        services.up(page_limit=_PAGE)
        cloud = HealthyCloud()
        print(f"\nA run with nothing to do prints {len(_playbook('run').splitlines())} lines (target: 50)")
        start, idle = _in_turns({"nova_cell_info, ad hoc": _ad_hoc, "the role": partial(_playbook, "run")}, repeats)
        print(f"  That is {idle / start:.2f} times the one module (target: 3.5)")
        print("\nAn audit's largest process, and its requests")
        _memory_and_requests(cloud.servers)
        for size in (servers // 4, servers):
            cloud.grow(size)
            _memory_and_requests(size)
        print(f"\n{servers:,} healthy servers")
        _audit_beside_listing(servers, start)
        cloud.spread(_HOSTS)
        print(f"\nThe same, spread over {_HOSTS} hosts")
        _memory_and_requests(servers)
        _audit_beside_listing(servers, start)
    finally:
        services.down()
