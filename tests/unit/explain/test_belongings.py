from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.belongings import (
    snapshot_troubles,
    volume_troubles,
    what_blocks_a_delete,
    what_keeps_a_port,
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
        "offered": ("awaiting-transfer", [], "refuses most requests"),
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


def test_only_a_snapshot_that_is_not_available_is_a_trouble():
    plain = {"id": "s", "name": None, "created_at": "2020-01-02T03:04:05", "updated_at": None}
    (found,) = snapshot_troubles([{**plain, "status": "available"}, {**plain, "status": "deleting"}])
    assert "is deleting, and last changed on 2020-01-02" in found.text


def trunk(parent, *subports):
    return [{"id": "t", "name": None, "port_id": parent, "sub_ports": [{"port_id": one} for one in subports]}]


@table(
    ("owner", "trunks", "in_use", "said"),
    {
        "free": ("", trunk("other", "another"), False, "keeps its address"),
        "a live server's": ("compute:az", [], True, None),
        "Neutron's own": ("network:dhcp", [], False, None),
        "parent": ("", trunk("port"), False, "the parent port"),
        "subport": ("", trunk("other", "port"), False, "a subport"),
    },
)
def test_advice_to_reuse_or_delete_a_port_is_only_for_one_that_nothing_needs(owner, trunks, in_use, said):
    found = port(id="port", device_owner=owner, fixed_ips=[{"ip_address": "192.0.2.1"}])
    assert [said in text for text in what_keeps_a_port(found, trunks, in_use=in_use)] == [True] * bool(said)
