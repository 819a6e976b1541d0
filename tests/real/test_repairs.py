"""Each repair of a live server, on a guest that must then survive a hard reboot and a live migration."""

from tests.cloud.lab import by_instance, provider_of
from tests.cloud.live import ALLOCATIONS, MOVES, VOLUMES, copy_record, states
from tests.lab import services
from tests.lab.config import SPARE_HOST, SQL
from tests.lab.processes import wait_for
from tests.lab.real import hosts
from tests.real.lab import SERVICE

RECORDS = "nova_cell1.block_device_mapping"


def test_lost_flag_and_lost_network_cache_are_restored_and_the_ports_outlive_their_servers(lab):
    flagless, cacheless = guests = lab.guests(2)
    lab.lose_flags(flagless.uuid)
    lab.set_cache(cacheless.uuid, [])
    result = lab.run("port_preserve")
    assert by_instance(result, "action") == {flagless.uuid: "preserve_port", cacheless.uuid: "restore_port"}
    lab.survive(*guests)
    for guest in guests:
        lab.delete(guest.uuid)
        assert lab.port(guest.port)["device_id"] == ""


def test_each_volume_repair_that_rbd_allows(lab):
    lost, unlinked, spare, never_attached, duplicate = guests = lab.guests(5)
    lab.lose_attachment(lost.volume)
    SQL.query(f"UPDATE {RECORDS} SET attachment_id = UUID() WHERE volume_id = %s", unlinked.volume)
    lab.reserve(spare.volume, spare.uuid)
    for guest in (never_attached, duplicate):
        lab.attach_volume(guest.uuid, data := lab.new_volume())
        blank = {"attachment_id": None, "connection_info": None} if guest is never_attached else {}
        if guest is duplicate:
            lab.shelve(guest.uuid)
        copy_record(guest.uuid, data, **blank)
    expected = ("lost_attachment", "unlinked_attachment", "spare_attachment", "never_attached", "duplicate_record")
    assert states(lab.run(VOLUMES)) == {one.uuid: (state, "done") for one, state in zip(guests, expected, strict=True)}
    lab.act(duplicate.uuid, "unshelve", "ACTIVE")
    lab.survive(*guests)
    assert lab.run(VOLUMES)["findings"] == []
    for guest in (never_attached, duplicate):  # the guest cannot see a second disk, so ask libvirt
        listed = hosts.virsh(SPARE_HOST, "domblklist", guest.uuid)
        assert [listed.count(volume) for volume in lab.disks(guest.uuid)] == [1, 1]


def test_each_allocation_repair_and_a_spare_binding(lab):
    missing, moved, doubled, bound = guests = lab.guests(4)
    here, there = lab.node("compute1"), lab.node(SPARE_HOST)
    novas = lab.claims(missing.uuid)
    card = provider_of(lab, "card", "NET_BW_EGR_KILOBIT_PER_SEC", here)
    lab.call("placement", "DELETE", f"/allocations/{missing.uuid}")
    lab.allocate(moved.uuid, {there: novas[here]})
    lab.allocate(doubled.uuid, {**novas, there: novas[here], card: {"NET_BW_EGR_KILOBIT_PER_SEC": 1}})
    lab.allocate(bound.uuid, {here: {**novas[here], "MEMORY_MB": 16}})
    lab.service.network.post(f"/ports/{bound.port}/bindings", json={"binding": {"host": SPARE_HOST}}, raise_exc=True)
    assert by_instance(lab.run(MOVES, **SERVICE), "action") == {bound.uuid: "delete_binding"}
    assert by_instance(lab.run(ALLOCATIONS)) == {guest.uuid: "done" for guest in guests}
    assert [lab.claims(guest.uuid) for guest in guests] == [novas] * 4
    lab.survive(*guests)


def test_abandoned_migration_is_rolled_back_and_the_folder_that_it_left_is_reported(lab, tmp_path):
    guest, neighbour = lab.guests(2)
    with lab.spare_host(), services.frozen("cinder-volume"):
        lab.start_live_migration(guest.uuid)
        wait_for(lambda: len(lab.attachments(guest.volume)) == 2, "the second attachment")
        services.crash("compute1")
    try:
        lab.wait_for_actions(guest.uuid)
    finally:
        services.start("compute1")
    lab.reach(guest.uuid, "ACTIVE")
    lab.alive(guest)
    assert by_instance(lab.run(MOVES, **SERVICE), "action") == {guest.uuid: "roll_back_migration"}
    lab.pass_time(0.01, guest.uuid)
    (folder,) = lab.role(tmp_path, *lab.hypervisors(tmp_path), repair_live=True)
    assert (folder["kind"], folder["names"]["host"]) == ("stale_folder", SPARE_HOST)
    lab.follow(folder)
    lab.survive(guest, neighbour)
