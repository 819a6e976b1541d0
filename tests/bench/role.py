"""Times the role in a real cloud that has nothing to clean.

The role is compared with one module, and an audit is compared with Cinder's own listing.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from tests.lab import catalog
from tests.lab.commands import report
from tests.lab.config import NOVA_CONF, SQL, URLS
from tests.lab.http_faults import sdk_requests
from tests.lab.paths import STATE
from tests.lab.processes import LabError

from .healthy import PAGE, HealthyCloud, large_lab
from .timing import Cost, in_turns, playbook, timed

_AUDITS = 5
_HOSTS = 100
_FOLDER = STATE / "bench"
_GIVEN = {"nova_config": NOVA_CONF, "cloud": "admin", "state_dir": _FOLDER, "purge_older_than": "90d"}


def _ad_hoc(module: str, options: str = "") -> None:
    timed("ansible", "localhost", "-m", f"stacktidy.cleanup.{module}", "-a", f"nova_config={NOVA_CONF} {options}")


def _playbook(name: str) -> Cost:
    cost, result = playbook(name, _GIVEN), report(_FOLDER, name)
    not_ok = {key for key, step in result["steps"].items() if step["status"] != "ok"}
    if any(result["totals"].values()) or not_ok - {"history_trim", "guests"}:  # these are off by default
        raise LabError(f"Every step should have looked, and found nothing:\n{cost.output}")
    return cost


def _explain(uuid: str, *, cloud: bool) -> None:
    told = playbook("explain", {**_GIVEN, "subject": uuid, "cloud_steps": cloud}).output
    if "We find nothing wrong" not in told:
        raise LabError(f"Explain should have found nothing:\n{told}")


def _list_cinder(servers: int) -> None:
    session, headers = catalog.connect("admin", "admin").session, {"OpenStack-API-Version": "volume 3.44"}
    query: dict[str, object] = {"all_tenants": 1, "limit": PAGE}
    while page := session.get(f"{URLS['cinder-api']}/v3/attachments", params=query, headers=headers).json()[
        "attachments"
    ]:
        servers -= len(page)
        query["marker"] = page[-1]["id"]
    if servers:
        raise LabError("Cinder did not list an attachment for each server.")


def _memory_and_requests(servers: int) -> None:
    with ExitStack() as logs:
        names = ("keystone", "nova", "cinder", "neutron", "placement", "glance")
        seen = {name: logs.enter_context(sdk_requests(name)) for name in names}
        cost = _playbook("audit")
    requests = ", ".join(f"{len(entries)} to {name}" for name, entries in seen.items())
    print(f"  {servers:>7,} servers {cost.megabytes:4.0f} MB, {requests}")


def _audit_beside_listing(servers: int, start: float) -> None:
    listing, audit = in_turns(
        {"Cinder's listing": partial(_list_cinder, servers), "the audit": partial(_playbook, "audit")}, _AUDITS
    )
    ratio = (audit - start) / listing
    print(f"  Less the ad-hoc call's {start:.1f} s, that is {ratio:.2f} times the listing.")


def _starts(repeats: int) -> float:
    """Time the calls that have almost nothing to do. Return the time of the simplest."""
    server = SQL.value("SELECT uuid FROM nova_cell1.instances")
    calls: dict[str, Callable[[], object]] = {
        "nova_cell_info, ad hoc": partial(_ad_hoc, "nova_cell_info"),
        "nova_port_cleanup, ad hoc": partial(_ad_hoc, "nova_port_cleanup", "cloud=admin"),
        "the role": partial(_playbook, "run"),
        "explain, databases only": partial(_explain, server, cloud=False),
        "explain": partial(_explain, server, cloud=True),
    }
    start, login, idle, brief, told = in_turns(calls, repeats)
    print(f"  As multiples of the first: {idle / start:.2f}, {brief / start:.2f} and {told / start:.2f}.")
    print(f"  Explain takes {told / login:.2f} times as long as the module that also logs in.")
    return start


def measure(servers: int, repeats: int) -> None:
    with large_lab():
        cloud = HealthyCloud()
        print(f"\nA run with nothing to do prints {len(_playbook('run').output.splitlines())} lines")
        start = _starts(3 * repeats)  # short times vary most
        print("\nAn audit's largest process, and its requests")
        _memory_and_requests(cloud.servers)
        for size in (servers // 4, servers):
            cloud.grow(size)
            _memory_and_requests(size)
        print(f"\n{servers:,} healthy servers")
        _audit_beside_listing(servers, start)
        cloud.spread(_HOSTS)
        print(f"\nThe same, spread over {_HOSTS} hosts")
        with cloud.hosts_up():
            _memory_and_requests(servers)
            _audit_beside_listing(servers, start)
