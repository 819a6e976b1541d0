"""Plain facts for the table tests. The tests on the real services show that the readers give facts like these."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.reasons import Code
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.times import iso, now
from ansible_collections.stacktidy.cleanup.plugins.module_utils._cloud.attachments import Attachment
from ansible_collections.stacktidy.cleanup.plugins.module_utils._cloud.cinder import OWNER
from ansible_collections.stacktidy.cleanup.plugins.module_utils._cloud.placement import Consumer, Member
from ansible_collections.stacktidy.cleanup.plugins.module_utils._cloud.ports import Curl
from ansible_collections.stacktidy.cleanup.plugins.module_utils._db.deployment import CELL0_UUID, Cell
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.compute_nodes import Providers
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.verdict import Report
from ansible_collections.stacktidy.cleanup.plugins.module_utils._hypervisors.lists import HostList
from ansible_collections.stacktidy.cleanup.plugins.module_utils._hypervisors.matching import NovaHost
from ansible_collections.stacktidy.cleanup.plugins.module_utils._hypervisors.witness import Hypervisors
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.compute_services import Hosts
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.evacuations import LostEvacuation
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.guest_holds import Hold
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.instance import (
    DELETED,
    LIVE,
    UNKNOWN,
    CellRow,
    Instance,
    InstanceMapping,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.migrations import Move, Moves
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.allocations.needs import Shape
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.hosts.records import (
    ComputeService,
    HostRecords,
    Node,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.actions import Act, Event, Timeline
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.block_devices import (
    AttachedVolume,
    BlockDevice,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.extra import Extra
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.server import (
    LastAction,
    Mark,
    Server,
    State,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.sightings import locate
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.whereabouts import Whereabouts
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.migrations.leftovers import BoundPort
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.migrations.rollback import (
    Rollback,
    RollbackDisk,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.migrations.stalled import Stalled
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.servers.facts import Standing

CELL0 = Cell(0, CELL0_UUID, "cell0", False, "cell0")
CELL, OTHER_CELL = (Cell(n, f"uuid-of-cell{n}", f"cell{n}", False, f"cell{n}") for n in (1, 2))
UUID, OTHER = (f"{letter * 8}-0000-4000-8000-000000000000" for letter in "ab")
CURL = Curl("http://neutron/v2.0")
HELD = Hold("Its guest may still be on a.", ("a",), keeps_rows=True)
_NOW = now().replace(microsecond=0)


def table(names, cases):
    """Parametrise a test with cases that have names."""
    return pytest.mark.parametrize(names, cases.values(), ids=cases.keys())


def outcome(found):
    """Sum up a decision: its action or the kind of its report, and then its reason code if it has a special one."""
    if found is None:
        return None
    if isinstance(found, Report):
        code = found.reason.code
        return f"report {found.facts.kind}" + ("" if code is Code.NEEDS_PERSON else f": {code.key}")
    return found.action.name + (f": {found.obstacle.code.key}" if found.obstacle else "")


def ago(hours):
    return _NOW - timedelta(hours=hours)


def row(**changes):
    plain = CellRow(CELL, False, "web", "shop", "a", "a", "active", None, ago(900), None, ago(100), 1, False)
    return plain._replace(**changes)


def mapping(**changes):
    return InstanceMapping(CELL, False, "shop", ago(900), False)._replace(**changes)


def live(uuid=UUID, **changes):
    return Instance(uuid, LIVE, row(**changes), mapping(), (CELL,))


def deleted(uuid=UUID, **changes):
    gone = row(**{"deleted": True, "vm_state": "deleted", "deleted_at": ago(100), **changes})
    return Instance(uuid, DELETED, gone, mapping(queued_for_delete=True))


def unknown(uuid=UUID):
    return Instance(uuid, UNKNOWN)


def move(status, source="a", destination="b", kind="live-migration", hours=50):
    return Move(0, None, UUID, kind, status, source, destination, source, destination, ago(hours), ago(hours))


def server(*moves, host="a", vm_state="active", task=None, locked=False, last_action="create", **changes):
    """Return a live server. Its migrations are called m0, m1 and so on."""
    numbered = Moves(tuple(one._replace(id=n, uuid=f"m{n}") for n, one in enumerate(moves)))
    action = last_action and LastAction(1, last_action, ago(200))
    mark = Mark(State(0, host, host, vm_state, task, locked), action, numbered)
    return replace(
        Server(UUID, CELL, 1, {"project_id": "shop", "user_id": "u"}, ago(800), True, ago(100), mark), **changes
    )


def offloaded(*moves, **changes):
    return server(*moves, host=None, vm_state="shelved_offloaded", **changes)


def lost_evacuation(hours=50):
    return LostEvacuation(0, UUID, "m0", "accepted", "a", ago(hours))


def guest(uuid=UUID, *, active=True, made_by_nova=True, disks=(), **changes):
    state = "running" if active else "shut off"
    return {
        "uuid": uuid,
        "name": "g",
        "state": state,
        "active": active,
        "memory_mb": 1,
        "made_by_nova": made_by_nova,
        "disks": list(disks),
        "saved": False,
        "job": "none",
        **changes,
    }


def host_list(name, *guests, **more):
    return HostList(name, hostname=name, guests=guests, instances_path="/i", **more)


def silent(name):
    return HostList(name, error="No route.")


def hypervisors(*lists):
    """Return these lists, taken an hour ago in a cloud with the hosts a, b and c."""
    return Hypervisors(ago(1), lists, [NovaHost(name, True, name, libvirt=True) for name in "abc"])


def where(own, *lists, unshelved=None):
    return Whereabouts(own, set("abc"), hypervisors(*lists), unshelved)


def on(**guests):
    """Return the lists of all three hosts."""
    return [host_list(name, *([guests[name]] if name in guests else [])) for name in "abc"]


def located(own, lists=(), **more):
    return locate(own, hypervisors(*lists), set("abc"), **more)


def hosts(down=""):
    up = frozenset("abc") - set(down)
    return Hosts(up, frozenset(down), up)


def act(name, *results, hours=50, **others):
    """Return an action with one event on a host for each result. None is an event that never finished."""
    events = [*((f"compute_{name}", result) for result in results), *others.items()]
    return Act(name, ago(hours), [Event(event, result and ago(hours), result) for event, result in events])


def flavor(id_=1, **specs):
    return {"nova_object.data": {"id": id_, "extra_specs": specs}}


def extra(*, resizing=False, **changes):
    """During a resize, the context is that of the migration m0."""
    flavors = {"cur": flavor(), "old": flavor(2) if resizing else None, "new": flavor(3) if resizing else None}
    return Extra(1, json.dumps(flavors), '{"migration_id": 0}' if resizing else None)._replace(**changes)


def bound(host="a", inactive=""):
    return BoundPort(port(host_id=host), bindings(host or "", inactive))


def used_disk(*own, named="att", **changes):
    return RollbackDisk(device(named), attached(*own or [attachment()], **changes))


def stalled(subject, *acts, lists=(), down="", **changes):
    """Return the facts about the server's last move. `changes` may also have the fields of its records."""
    last, in_records = subject.moves.all[-1], {key: changes.pop(key) for key in Rollback._fields if key in changes}
    records = Rollback(subject, last, CURL, "", ports=[bound(subject.host)], node=subject.host.upper())._replace(
        **in_records
    )
    seen = located(subject, lists, excused=last.source if last.type == "evacuation" else None)
    return Stalled(records, Timeline(acts), hosts(down), seen, hypervisors(*lists))._replace(**changes)


def standing(subject, *acts, lists=(), down="", **changes):
    """Return the facts about a server whose port, disk and allocation are on the host a."""
    plain = Standing(subject, Timeline(acts), hosts(down), located(subject, lists), extra(), [bound()], [used_disk()])
    return plain._replace(**{"own": consumer(A=SMALL), "provider": "A", **changes})


def port(**changes):
    """Return a port. A key without its prefix binding: stands for that key, and a value of ... leaves it out."""
    plain = {"id": "port", "name": "", "project_id": "shop", "device_id": UUID, "device_owner": "compute:az"}
    plain |= {"fixed_ips": [{"subnet_id": "s", "ip_address": "10.0.0.5"}], "created_at": iso(ago(900))}
    plain |= {"updated_at": iso(ago(100)), "host_id": "a", "vif_type": "ovs", "profile": {}, **changes}
    bound = ("host_id", "vif_type", "vif_details", "vnic_type", "profile")
    return {f"binding:{key}" if key in bound else key: value for key, value in plain.items() if value is not ...}


def bindings(active="a", inactive=""):
    pairs = [*((host, "ACTIVE") for host in active), *((host, "INACTIVE") for host in inactive)]
    return [{"host": host, "status": status, "vnic_type": "normal", "profile": {}} for host, status in pairs]


def volume(project="shop", **changes):
    plain = {"id": "vol", "name": "data", "size": 1, "status": "in-use", "created_at": iso(ago(900))}
    return {**plain, "updated_at": iso(ago(100)), OWNER: project, **changes}


def attachment(id_="att", host="a", status="attached", of=UUID):
    return Attachment(id_, "vol", of, status, host)


def reservation(id_="res", of=UUID):
    return attachment(id_, None, "reserved", of)


def attached(*own, others=(), gone=False, **changes):
    return AttachedVolume("vol", None if gone else volume(**changes), list(own), list(others))


def device(attachment_id="att", driver="iscsi", id_=1, hours=100, **changes):
    connection = driver and json.dumps({"driver_volume_type": driver, "data": {}})
    return BlockDevice(id_, "vol", attachment_id, connection, False, ago(hours), ago(hours), False)._replace(**changes)


SMALL = {"VCPU": 2, "MEMORY_MB": 128, "DISK_GB": 1}
BANDWIDTH = "NET_BW_EGR_KILOBIT_PER_SEC"
PROVIDERS = Providers(
    {"A": "a", "B": "b"}, {"A": True, "B": True}, {"A": "A", "B": "B", "card": "A", "gpu": "A", "pool": "pool"}
)


def shape(from_volume=False, **specs):
    return Shape({"vcpus": 2, "memory_mb": 128, "root_gb": 1, "extra_specs": specs}, {}, from_volume)


def consumer(uuid=UUID, kind=None, hours=100, **allocations):
    body = {"allocations": {one: {"resources": amounts} for one, amounts in allocations.items()}}
    return Consumer(uuid, {**body, "project_id": "shop", "consumer_type": kind}, ago(hours))


def node(host="a", uuid="A", hours=100, **changes):
    return Node(CELL, uuid, host, host, False, None, False, ago(900), ago(hours))._replace(**changes)


def service(host="a", *, up=True, hours=900):
    return ComputeService(CELL, up, host, f"service-{host}", ago(hours), ago(0 if up else 800))


def host_records(*nodes, **hosts):
    """`hosts` has the fields to set for each host."""
    records = HostRecords()
    for one in nodes:
        records.add_node(one)
    for name, fields in hosts.items():
        vars(records.add(name)).update(fields)
    return records


def member(uuid="A", name="a", parent=None, inventories=("VCPU",), traits=(), aggregates=()):
    return Member(uuid, name, parent, dict.fromkeys(inventories), list(traits), list(aggregates))
