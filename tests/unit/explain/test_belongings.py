from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.belongings import (
    about_addresses,
    volume_troubles,
    what_blocks_a_delete,
)

from tests.unit.facts import UUID, port, table, volume


@table(
    ("status", "attachments", "said"),
    {
        "in use": ("in-use", ["attached"], None),
        "free": ("available", [], None),
        "shelved": ("reserved", ["reserved"], None),
        "reset to available": ("available", ["attached"], "although it is attached"),
        "reset to reserved": ("reserved", ["reserved", "attached"], "although it is attached"),
        "error": ("error", ["attached"], "refuses most requests"),
    },
)
def test_volumes_status_must_agree_with_its_attachments(status, attachments, said):
    found = volume_troubles(volume(status=status), [{"instance": UUID, "status": one} for one in attachments])
    assert [said in one.text for one in found] == [True] * bool(said)


def test_snapshots_and_groups_block_a_delete():
    assert list(what_blocks_a_delete(volume(), [])) == []
    snapshots, group = what_blocks_a_delete(volume(group_id="g"), [{"id": "s", "name": "old"}])
    assert "1 snapshot: old (s)" in snapshots
    assert "group g" in group


def test_free_port_still_has_its_address():
    assert list(about_addresses(port(device_owner="", fixed_ips=[{"ip_address": "192.0.2.1"}])))
    assert not list(about_addresses(port(device_owner="network:dhcp", fixed_ips=[{"ip_address": "192.0.2.1"}])))
