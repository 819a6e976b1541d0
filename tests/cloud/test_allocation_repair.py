import random
from contextlib import ExitStack

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.allocations.flavors import resources

from tests.cloud.lab import by_instance, provider_of
from tests.cloud.live import ALLOCATIONS, WITNESS, one, outage
from tests.lab import services
from tests.lab.config import SPARE_HOST, SQL
from tests.lab.http_faults import failing, holding, meanwhile, wait_until_quiet
from tests.lab.processes import LabError, wait_for

pytestmark = pytest.mark.usefixtures("moving")
WRITE = ("placement", "^POST /allocations")
BANDWIDTH = "NET_BW_EGR_KILOBIT_PER_SEC"
FLAVORS = {
    "disks": {},
    "overrides": {"resources:CUSTOM_LICENCE": "2", "resources:DISK_GB": "0", "resources1:VCPU": "3"},
    "pinned": {"hw:cpu_policy": "dedicated", "hw:emulator_threads_policy": "isolate"},
    "mixed": {"hw:cpu_policy": "mixed", "hw:cpu_dedicated_mask": "^0"},
}


def flavor(lab, name, specs):
    if not lab.call("nova", "GET", f"/flavors/{name}"):
        made = lab.admin.compute.create_flavor(id=name, name=name, ram=96, vcpus=4, disk=5, ephemeral=2, swap=1025)
        if specs:
            lab.admin.compute.create_flavor_extra_specs(made, specs)
    return name


def lose(lab, uuid):
    """Deletes the server's allocation and returns what Nova had claimed.

    `nova-manage placement audit --delete` does the same while a cell is unreachable.
    """
    claims = lab.claims(uuid)
    lab.call("placement", "DELETE", f"/allocations/{uuid}")
    return claims


@pytest.fixture
def reserve(lab):
    """Sets how many of compute1's CPUs are reserved."""
    update = (
        "UPDATE placement.inventories SET reserved = {} WHERE resource_class_id = 0 AND resource_provider_id = "
        "(SELECT id FROM placement.resource_providers WHERE name = 'compute1')"
    )
    yield lambda amount: SQL.query(update.format(amount))
    SQL.query(update.format(0))


def test_missing_allocation_comes_back_as_nova_made_it(lab):
    names = [flavor(lab, *item) for item in FLAVORS.items()]
    formats = {"disk_format": "raw", "container_format": "bare", "visibility": "public", "validate_checksum": False}
    pinning = lab.admin.image.create_image("pinning", data=bytes(4096), hw_cpu_policy="dedicated", **formats).id
    servers = [
        *(lab.boot(flavor=name, cell=2) for name in names),
        lab.boot(flavor="disks", cell=2, image=pinning),
        lab.boot(lab.new_volume(), flavor="disks"),
        lab.boot(lab.new_volume()),
    ]
    lab.act(servers[-1], "os-stop", "SHUTOFF")
    lab.shelve(lab.boot())
    lab.boot(flavor="impossible", until="ERROR")
    consumers = "SELECT c.uuid, project_id, user_id, consumer_type_id FROM placement.consumers c ORDER BY 1"
    owners = SQL.query(consumers)
    novas = {uuid: lose(lab, uuid) for uuid in servers}
    assert len({str(claims) for claims in novas.values()}) == len(servers)
    assert by_instance(lab.converge(ALLOCATIONS)) == dict.fromkeys(servers, "done")
    assert {uuid: lab.claims(uuid) for uuid in servers} == novas
    assert SQL.query(consumers) == owners
    # Delete these servers, or the host would keep counting their pinned CPUs.
    for uuid in servers[:5]:
        lab.delete(uuid)


@pytest.mark.extra
def test_scheduler_refuses_or_overbooks_until_the_allocations_are_right(lab, reserve):
    def boot(until):
        return lab.boot(flavor=flavor(lab, "disks", {}), until=until)

    claims = lab.claims(offloaded := boot("ACTIVE"))
    lab.shelve(offloaded)
    lab.allocate(offloaded, claims)
    # This leaves room for one server of this size.
    reserve("total - CEIL(4 / allocation_ratio)")
    boot("ERROR")
    assert one(lab.run(ALLOCATIONS))["action"] == "trim_allocation"
    lose(lab, boot("ACTIVE"))
    lab.delete(boot("ACTIVE"))
    assert one(lab.run(ALLOCATIONS))["action"] == "restore_allocation"
    boot("ERROR")


def test_resources_are_those_of_novas_own_code_for_random_flavors(lab):
    choose = random.Random(13).choice
    options = {
        "hw:cpu_policy": ["shared", "dedicated", "mixed"],
        "hw:emulator_threads_policy": ["share", "isolate"],
        "hw:cpu_dedicated_mask": ["0", "^0-1", "1-3, ^2,"],
        "hw:pmem": ["4GB", "a-b, 4GB,4GB"],
        "resources:VCPU": ["0", " 2"],
        "resources:PCPU": ["3"],
        "resources:MEMORY_MB": ["0", "many", "-1"],
        "resources_a:DISK_GB": ["0", "7"],
        "resources2:CUSTOM_X": ["1"],
        "resources:CUSTOM_X": ["2"],
    }
    compared = 0
    for _ in range(300):
        specs = {key: choose(values) for key, values in options.items() if choose([0, 0, 1])}
        image = choose([{}, {}, {"hw_cpu_policy": "dedicated"}, {"hw_cpu_policy": "shared"}])
        if specs.get("hw:cpu_policy") == "mixed" and "hw:cpu_dedicated_mask" not in specs:
            specs.update({"hw:cpu_realtime": "yes", "hw:cpu_realtime_mask": "^0"})
            image = choose([{}, {"hw_cpu_realtime_mask": "1-2"}])
        if image.get("hw_cpu_policy") == "dedicated" and specs.get("hw:cpu_policy") in ("shared", "mixed"):
            continue  # Nova refuses to boot it
        sizes = {"root_gb": choose([0, 20]), "ephemeral_gb": choose([0, 3]), "swap": choose([0, 1, 1024, 1025])}
        asked = {"vcpus": 4, "memory_mb": 512, "extra_specs": specs, **sizes}
        from_volume, pins = choose([False, True]), choose([False, True, True])
        ours = resources(asked, image, from_volume=from_volume, pins=pins)
        assert ours == lab.ask_nova("resources", asked, image, from_volume, pins), (asked, image)
        compared += 1
    assert compared > 250


def test_claim_is_taken_back_if_the_server_is_deleted_or_moves_just_then(lab):
    def start_move():
        lab.start_live_migration(uuid)
        wait_until_quiet("placement", 1)  # the conductor has found no allocation, and now waits for the scheduler

    lose(lab, uuid := lab.boot())
    assert not meanwhile("nova", WITNESS, lambda: lab.run(ALLOCATIONS), lambda: lab.reboot(uuid))["changed"]
    with lab.spare_host():
        with services.frozen("nova-scheduler"):
            result = meanwhile(*WRITE, lambda: lab.run(ALLOCATIONS), start_move)
        assert "taken back" in one(result)["reason"]
        wait_for(lambda: SQL.value("SELECT 1 FROM nova_cell1.migrations WHERE status = 'completed'"), "the move")
    assert list(lose(lab, uuid)) == [lab.provider(SPARE_HOST)]
    # A move that ends before our write has created a consumer. The consumer's generation makes Placement refuse our
    # write.
    result = meanwhile(*WRITE, lambda: lab.run(ALLOCATIONS), lambda: lab.live_migrate(uuid))
    assert result["changed"] is False
    assert list(lose(lab, uuid)) == [lab.provider("compute1")]
    result = meanwhile(*WRITE, lambda: lab.run(ALLOCATIONS), lambda: lab.delete(uuid))
    assert "taken back" in one(result)["reason"]
    assert lab.claims(uuid) == {}


def test_interrupted_write_is_finished_by_the_next_run(lab):
    novas = lose(lab, uuid := lab.boot())
    with outage(WRITE):
        assert not lab.fail(ALLOCATIONS)["changed"]
    with failing(*WRITE, once=True, after_effect=True):
        assert one(lab.run(ALLOCATIONS))["outcome"] == "done"
    assert lose(lab, uuid) == novas
    # The module is killed before it checks the server again, and the server is deleted in the meantime.
    with holding(*WRITE) as arrival:
        process = lab.start(ALLOCATIONS)
        arrival()
        process.kill()
        process.communicate()
        lab.delete(uuid)
    wait_for(lambda: lab.claims(uuid), "the write of the run that was killed")
    assert one(lab.run("allocation_cleanup"))["outcome"] == "done"


def test_misplaced_allocation_is_moved_or_removed_in_one_request(lab):
    moved, doubled, offloaded = lab.boot(nova_ports=1), lab.boot(), lab.boot()
    lab.shelve(offloaded)
    here, there, pool = (
        lab.provider("compute1"),
        lab.provider(SPARE_HOST),
        provider_of(lab, "addresses", "CUSTOM_ADDRESS"),
    )
    novas = lab.claims(moved)
    shared = {**novas, pool: {"CUSTOM_ADDRESS": 1}}
    for uuid, claims in ((moved, {}), (doubled, shared), (offloaded, {})):
        lab.allocate(uuid, {**claims, there: novas[here]})
    early = meanwhile("nova", WITNESS, lambda: lab.run(ALLOCATIONS, instance_uuids=[moved]), lambda: lab.reboot(moved))
    assert not early["changed"]
    mine = {"instance_uuids": [offloaded]}
    assert not meanwhile(
        *WRITE, lambda: lab.run(ALLOCATIONS, **mine), lambda: lab.act(offloaded, "unshelve", "ACTIVE")
    )["changed"]
    assert here in lab.claims(offloaded)
    lab.shelve(offloaded)
    lab.allocate(offloaded, {there: novas[here]})
    assert by_instance(lab.converge(ALLOCATIONS), "action") == {
        moved: "move_allocation",
        doubled: "trim_allocation",
        offloaded: "trim_allocation",
    }
    assert [lab.claims(uuid) for uuid in (moved, doubled, offloaded)] == [novas, shared, {}]
    # Someone has edited the server's host. The server's port binding shows that the allocation is right.
    SQL.query("UPDATE nova_cell1.instances SET host = %s, node = host WHERE uuid = %s", SPARE_HOST, moved)
    assert "the guest may be on compute1" in one(lab.converge(ALLOCATIONS))["reason"]


@pytest.mark.extra
def test_full_host_unknown_node_and_nested_provider_are_reported_with_cures_that_work(lab, reserve):
    for host in ("compute1", SPARE_HOST):
        provider_of(lab, f"{host}-fpga", "CUSTOM_FPGA", lab.provider(host))
    plain, nested = lab.boot(), lab.boot(flavor=flavor(lab, "fpga", {"resources:CUSTOM_FPGA": "1"}))
    novas, _ = lose(lab, plain), lose(lab, nested)
    reserve("total")
    reasons = by_instance(lab.converge(ALLOCATIONS), "reason")
    assert "compute1 has no room for the server's allocation: the server needs 1 VCPU" in reasons[plain]
    assert "CUSTOM_FPGA would come from a nested" in reasons[nested]
    reserve(0)
    lab.move(nested, "migrate", "VERIFY_RESIZE")
    lab.act(nested, "confirmResize", "ACTIVE")
    assert len(lab.claims(nested)) == 2
    result = meanwhile(*WRITE, lambda: lab.run(ALLOCATIONS), lambda: reserve("total"))
    assert result["changed"] is False
    assert one(result)["reason_code"] == "no_room"
    reserve(0)
    rename = "UPDATE nova_cell1.instances SET node = %s WHERE uuid = %s"
    SQL.query(rename, "compute1.old", plain)
    assert "no provider for node compute1.old" in one(lab.converge(ALLOCATIONS))["reason"]
    lab.allocate(plain, novas)
    assert one(lab.run(ALLOCATIONS))["action"] == "report"
    assert lab.claims(plain) == novas
    SQL.query(rename, "compute1", plain)
    lose(lab, plain)
    assert one(lab.run(ALLOCATIONS))["outcome"] == "done"
    assert lab.claims(plain) == novas


def test_bandwidth_of_a_deleted_port_is_freed_and_that_of_other_ports_stays(lab):
    network = lab.admin.network
    card = provider_of(lab, "compute1:card", BANDWIDTH, lab.provider("compute1"))
    traits = ["CUSTOM_PHYSNET_FAST", "CUSTOM_VNIC_TYPE_NORMAL"]
    if not list(network.networks(name="fast")):
        for trait in traits:
            lab.call("placement", "PUT", f"/traits/{trait}")
        lab.call(
            "placement",
            "PUT",
            f"/resource_providers/{card}/traits",
            {"resource_provider_generation": 1, "traits": traits},
        )
        made = network.create_network(
            name="fast", is_shared=True, provider_network_type="flat", provider_physical_network="fast"
        )
        network.create_subnet(network_id=made.id, ip_version=4, cidr="10.79.0.0/24", is_dhcp_enabled=False)
        policy = network.create_qos_policy(name="fast", is_shared=True)
        network.create_qos_minimum_bandwidth_rule(policy, min_kbps=5, direction="egress")
    fields = {"network_id": next(network.networks(name="fast")).id, "qos_policy_id": next(network.qos_policies()).id}
    first, second, third = (lab.new_port(project_id=lab.project_id, **fields) for _ in range(3))
    uuid = lab.boot(ports=[first, second])
    novas = lose(lab, uuid)
    assert one(lab.run(ALLOCATIONS))["outcome"] == "done"
    assert lab.claims(uuid) == novas
    lab.call("neutron", "DELETE", f"/ports/{first}")
    lab.wait_for_refreshes()
    attach = ("nova", "POST", f"/servers/{uuid}/os-interface", {"interfaceAttachment": {"port_id": third}})
    with pytest.raises(LabError, match="allocate additional resources"):
        lab.call(*attach)
    assert one(lab.run(ALLOCATIONS))["reason_code"] == "busy"
    SQL.query("UPDATE placement.allocations SET created_at = created_at - INTERVAL 2 HOUR, updated_at = NULL")
    assert one(lab.converge(ALLOCATIONS))["kind"] == "leaked_bandwidth"
    assert lab.claims(uuid)[card] == {BANDWIDTH: 5}
    right, node = lab.claims(uuid), lab.provider("compute1")
    lab.allocate(uuid, {**right, node: {**right[node], "MEMORY_MB": 16}})
    assert one(lab.run(ALLOCATIONS))["action"] == "correct_allocation"
    assert lab.claims(uuid) == right
    SQL.query("UPDATE placement.allocations SET created_at = created_at - INTERVAL 2 HOUR, updated_at = NULL")
    # An attach claims the bandwidth before the port belongs to the server.
    during = []
    meanwhile("neutron", "^PUT .*/ports/", lambda: lab.call(*attach), lambda: during.append(lab.run(ALLOCATIONS)))
    assert during[0]["findings"] == []
    assert lab.claims(uuid) == novas
    for port in (second, third):
        lab.call("neutron", "DELETE", f"/ports/{port}")
    lab.wait_for_refreshes()
    assert one(lab.run(ALLOCATIONS))["outcome"] == "done"
    assert card not in lab.claims(uuid)
    own = lab.boot(flavor=flavor(lab, "fast", {f"resources1:{BANDWIDTH}": "5"}))
    assert lab.run(ALLOCATIONS)["findings"] == []
    assert card in lab.claims(own)


def test_server_whose_offload_stopped_before_its_host_was_cleared_gets_no_allocation(lab):
    lab.shelve(uuid := lab.boot())
    SQL.query("UPDATE nova_cell1.instances SET host = 'compute1', node = 'compute1'")
    assert lab.converge(ALLOCATIONS)["findings"] == []
    lab.allocate(uuid, {lab.provider(SPARE_HOST): {"VCPU": 1}})
    assert one(lab.converge(ALLOCATIONS))["command"] == f"openstack resource provider allocation delete {uuid}"
    lab.call("placement", "DELETE", f"/allocations/{uuid}")
    assert lab.run(ALLOCATIONS)["findings"] == []
    lab.act(uuid, "unshelve", "ACTIVE")
    assert list(lab.claims(uuid)) == [lab.provider("compute1")]


def test_revert_on_one_host_while_placement_fails_gets_its_right_allocation_back(lab):
    reverted, confirmed, edited = (lab.boot(flavor="small") for _ in range(3))
    small = lab.claims(reverted)
    for uuid in (reverted, confirmed):
        lab.act(uuid, "resize", "VERIFY_RESIZE", {"flavorRef": "tiny"})
        lab.wait_for_actions(uuid)
    tiny, failed = lab.claims(confirmed), "SELECT 1 FROM nova_cell1.instance_faults WHERE instance_uuid = %s"
    with failing("placement", "^(POST|PUT|DELETE) /allocations", 404):
        for uuid, action in ((reverted, "revertResize"), (confirmed, "confirmResize")):
            lab.call("nova", "POST", f"/servers/{uuid}/action", {action: None})
            wait_for(lambda uuid=uuid: SQL.value(failed, uuid), "Nova to give up")
            lab.wait_for_actions(uuid)
    lab.allocate(edited, tiny)
    assert lab.claims(reverted) == tiny
    assert by_instance(lab.run("allocation_cleanup")) == {reverted: "skipped", confirmed: "done"}
    assert by_instance(lab.converge(ALLOCATIONS), "kind") == dict.fromkeys((reverted, edited), "wrong_allocation")
    assert [lab.claims(uuid) for uuid in (reverted, edited, confirmed)] == [small, small, tiny]
    assert lab.run("allocation_cleanup")["findings"] == []


@pytest.mark.extra
def test_resize_on_one_host_that_failed_has_the_allocation_of_the_flavor_that_it_ended_with(lab):
    early, late = (lab.boot(lab.new_volume(), flavor="small") for _ in range(2))
    small, tiny = lab.claims(early), lab.claims(lab.boot(lab.new_volume()))
    failed = "SELECT 1 FROM nova_cell1.instances WHERE uuid = %s AND vm_state = 'error' AND task_state IS NULL"
    # Nova creates an attachment before it changes the server's flavor, and connects the attachment afterwards.
    for uuid, method in ((early, "POST"), (late, "PUT")):
        with failing("cinder", f"^{method} .*/attachments", 400), ExitStack() as outages:
            with holding("placement", "^PUT /allocations") as arrival:
                lab.call("nova", "POST", f"/servers/{uuid}/action", {"resize": {"flavorRef": "tiny"}})
                arrival()
                outages.enter_context(services.frozen("compute1"))
            wait_for(lambda uuid=uuid: lab.claims(uuid), "the scheduler's claim")
            with failing("placement", "^(POST|PUT|DELETE) /allocations", 404):
                outages.close()
                wait_for(lambda uuid=uuid: SQL.value(failed, uuid), "the resize to fail")
                lab.wait_for_actions(uuid)
        lab.reboot(uuid)
    assert [lab.server(uuid)["flavor"]["original_name"] for uuid in (early, late)] == ["small", "tiny"]
    assert [lab.claims(uuid) for uuid in (early, late)] == [tiny, tiny]
    lab.run("allocation_cleanup")
    assert by_instance(lab.converge(ALLOCATIONS), "action") == {early: "correct_allocation"}
    assert [lab.claims(uuid) for uuid in (early, late)] == [small, tiny]
    assert lab.run("allocation_cleanup")["findings"] == []


def test_reverted_resize_that_holds_another_child_provider_is_left_to_a_person(lab):
    uuid, node = lab.boot(), lab.provider("compute1")
    lab.act(uuid, "resize", "VERIFY_RESIZE", {"flavorRef": "small"}), lab.wait_for_actions(uuid)
    lab.act(uuid, "revertResize", "ACTIVE"), lab.wait_for_actions(uuid)
    own, migration = lab.claims(uuid), SQL.value("SELECT uuid FROM nova_cell1.migrations")
    for consumer, name in ((uuid, "first"), (migration, "second")):
        lab.allocate(consumer, {**own, provider_of(lab, f"{name}-card", "CUSTOM_CARD", node): {"CUSTOM_CARD": 1}})
    assert "check which providers the guest really uses" in one(lab.converge("allocation_cleanup"))["reason"]


def test_advice_for_a_bare_metal_server_names_no_migration(lab):
    provider_of(lab, "compute1-fpga", "CUSTOM_FPGA", lab.provider("compute1"))
    lose(lab, lab.boot(flavor=flavor(lab, "fpga", {"resources:CUSTOM_FPGA": "1"})))
    kind = "UPDATE nova_cell1.compute_nodes SET hypervisor_type = %s WHERE host = 'compute1'"
    SQL.query(kind, "ironic")
    try:
        reasons = [one(lab.run(ALLOCATIONS))["reason"]]
        reasons += (one["reason"] for one in lab.run("host_cleanup", retired_hosts=["compute1"])["findings"])
    finally:
        SQL.query(kind, "fake")
    assert not [reason for reason in reasons if "server migrate" in reason or "evacuate" in reason]
