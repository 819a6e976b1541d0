"""Users act on real guests while services and hosts fail at random, and the role runs again and again."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.commands import report
from tests.lab.config import SQL
from tests.lab.real import hosts
from tests.lab.real.layout import HOSTS
from tests.real.lab import EVERYTHING, SERVICE
from tests.real.outages import Outages, Vandal
from tests.real.users import User

USERS = 4
RELEASES = ("release_volume", "delete_volume", "unbind_port", "delete_port", "remove_allocation")
# A server that found no host is in cell0, and rightly keeps its volume reserved.
_INSTANCES = "(SELECT * FROM nova_cell0.instances UNION ALL SELECT * FROM nova_cell1.instances) i"
_LIVE = f"SELECT uuid FROM {_INSTANCES} WHERE deleted = 0"
_SETTLED = f"{_LIVE} AND vm_state <> 'resized'"
_BUILDING = "SELECT instance_uuid FROM nova_api.build_requests"
_ATTACHED = "SELECT instance_uuid, id FROM cinder.volume_attachment WHERE NOT deleted AND instance_uuid IS NOT NULL"
_RECORDED = " UNION ".join(
    f"SELECT instance_uuid, attachment_id FROM nova_cell{cell}.block_device_mapping WHERE deleted = 0"
    for cell in (0, 1)
)
_MOVES = "SELECT uuid, instance_uuid, status FROM nova_cell1.migrations"
_PORTS = "SELECT device_id, status FROM (SELECT id, device_id FROM neutron.ports WHERE device_owner LIKE 'compute:%') p"
_FAILED_SHELVES = (
    "SELECT instance_uuid, e.finish_time FROM nova_cell1.instance_actions a JOIN nova_cell1.instance_actions_events e "
    "ON e.action_id = a.id WHERE action = 'shelve' AND result = 'Error'"
)
_CLAIMS = (
    "SELECT DISTINCT consumer_id, name FROM placement.allocations "
    "JOIN placement.resource_providers p ON p.id = resource_provider_id"
)


def rows(query):
    return {tuple(row.values()) for row in SQL.query(query)}


def leftovers():
    """Return each server that has something wrong, worked out from the services' own tables and not by our code."""
    live, settled = ({row[0] for row in rows(query)} for query in (f"{_LIVE} UNION {_BUILDING}", _SETTLED))
    resizing, moves = live - settled, rows(_MOVES)
    owners = {move: server for move, server, _status in moves}
    hosted = rows("SELECT uuid, node FROM nova_cell1.instances WHERE deleted = 0 AND node IS NOT NULL")
    ports = rows(f"{_PORTS} JOIN neutron.ml2_port_bindings ON port_id = p.id")
    ended = ("completed", "confirmed", "reverted", "error", "failed", "cancelled")
    found = {
        "attachment": {server for server, _id in rows(_ATTACHED) ^ rows(_RECORDED)},
        "port": {server for server, status in ports if server not in live or status != "ACTIVE"},
        "allocation": {owners.get(consumer, consumer) for consumer, _node in rows(_CLAIMS) ^ hosted},
        "migration": {server for _move, server, status in moves if status not in ended and server in live},
        "task": {row[0] for row in rows(f"{_LIVE} AND task_state IS NOT NULL")},
        "guest": {uuid for host in HOSTS for uuid in hosts.guests(host, "--all")} - live,
    }
    return {(kind, server) for kind, servers in found.items() for server in servers - resizing}


class Operator:
    """Runs the role with every age at 0, and with every repair and delete allowed."""

    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder
        self.runs, self.changes = Counter(), []
        self.released, self.under_a_guest = set(), []

    def run(self, *, asking_hosts):
        (self.folder / "reports/run-latest.json").unlink(missing_ok=True)
        arguments = self.lab.hypervisors(self.folder) if asking_hosts else ()
        done = self.lab.playbook("run", self.folder, *arguments, **SERVICE, **EVERYTHING)
        assert "Traceback" not in done.stdout, done.stdout
        assert "This is a bug" not in done.stdout, done.stdout
        self.runs["failed" if done.returncode else "passed"] += 1
        findings = report(self.folder)["findings"]
        for one in (one for one in findings if one["outcome"] == "done"):
            self.changes.append((one["action"], one["instance_uuid"]))
            if one["action"] in RELEASES and one["instance_state"] != "live":
                self.under_a_guest += [one] * self._still_prints(one["instance_uuid"])
                self.released.update([one["instance_uuid"]] * (one["action"] == "release_volume"))
        return findings

    def destroyed_before_our_repair(self):
        """A shelve destroys the guest before it calls Cinder. If that call fails, the server stays active."""
        lines = (line for file in sorted(self.folder.glob("journals/*")) for line in file.read_text().splitlines())
        first = {entry["id"][-36:]: entry["time"] for entry in reversed(list(map(json.loads, lines)))}
        return {uuid for uuid, failed in rows(_FAILED_SHELVES) if f"{failed.isoformat()}Z" < first.get(uuid, "")}

    def _still_prints(self, uuid):
        before = len(self.lab.consoles.lines(uuid))
        threading.Event().wait(1.5)
        return len(self.lab.consoles.lines(uuid)) > before


@pytest.mark.extra
def test_no_guest_is_harmed_and_each_leftover_is_fixed_or_reported(lab, tmp_path, pytestconfig):
    seed, ended, operator = pytestconfig.getoption("--seed"), threading.Event(), Operator(lab, tmp_path)
    outages, vandal = Outages(lab, seed), Vandal(lab, seed, lab.guests(3))
    users = [User(lab, f"{seed} {number}", operator.released, outages.in_progress) for number in range(USERS)]
    timer = threading.Timer(60 * pytestconfig.getoption("--minutes"), ended.set)
    with lab.spare_host(), ThreadPoolExecutor(USERS + 2) as pool:
        timer.start()
        work = [pool.submit(one, ended) for one in (outages.rage, vandal.live, *(user.live for user in users))]
        try:
            while not (ended.is_set() or any(one.done() for one in work)):
                operator.run(asking_hosts=operator.runs.total() % 3 == 2)
        finally:
            timer.cancel(), ended.set()
        for one in work:
            one.result()
        # Stuck work is reported only once it is a day old, and a repair can uncover another.
        lab.wait_for_refreshes()
        for _ in range(3):
            lab.pass_time(2, *(row[0] for row in rows("SELECT uuid FROM nova_cell1.instances")), "")
            findings = operator.run(asking_hosts=True)

    guests = [*vandal.guests, *(guest for user in users for guest in user.guests)]
    running = {row[0] for row in rows(f"{_LIVE} AND vm_state = 'active' AND task_state IS NULL")}
    silent = {uuid for user in users for uuid in user.silent}
    silent |= {guest.uuid for guest in guests if guest.uuid in running and not lab.is_writing(guest)}
    repaired = {server for action, server in operator.changes if action not in (*RELEASES, "purge_mapping")}
    left = leftovers()
    print(f"Seed {seed}: {len(guests)} guests, {sum(len(lab.consoles.lines(one.uuid)) for one in guests)} writes")
    print("Users:", dict(sum((user.done for user in users), Counter())))
    print("Outages:", dict(outages.done), "Damage:", dict(vandal.done), "Runs:", dict(operator.runs))
    print("Changes:", dict(Counter(action for action, _server in operator.changes)))
    print("Left:", dict(Counter(kind for kind, _server in left)), "Silent:", sorted(silent))
    print("Reported:", dict(Counter(one["kind"] for one in findings)))
    reported = {one["instance_uuid"] for one in findings}
    problems = {
        "two writers": lab.consoles.with_two_writers(),
        "lost writes": [guest.uuid for guest in guests if lab.lost_writes(guest)],
        "released under a guest": operator.under_a_guest,
        "silent after our repair": sorted(silent & repaired - operator.destroyed_before_our_repair()),
        "neither fixed nor reported": sorted(one for one in left if one[1] not in reported),
    }
    assert {name: found for name, found in problems.items() if found} == {}
    assert repaired
    assert outages.done
