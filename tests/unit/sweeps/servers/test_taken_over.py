from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.reasons import Code
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.servers.taken_over import objection

from tests.unit.facts import OTHER, attached, attachment, device, port, server, table

GOES, THEIRS = device(deleted_with_server=True), attachment("theirs", "b", of=OTHER)


@table(
    ("ports", "disks", "code"),
    {
        "all its own": ([port()], [(GOES, attached(attachment()))], None),
        "already freed or gone": ([None, port(device_id="")], [(GOES, attached(gone=True))], None),
        "port has a new server": ([port(device_id=OTHER)], [], Code.PORT_REUSED),
        "port has a router": ([port(device_owner="network:router_interface")], [], Code.PORT_REUSED),
        "volume has a new server": ([], [(device(), attached(others=[THEIRS]))], Code.VOLUME_REUSED),
        "volume is meant to be shared": (
            [],
            [(device(), attached(attachment(), others=[THEIRS], multiattach=True))],
            None,
        ),
        "volume was rescued": ([], [(GOES, attached())], Code.VOLUME_REUSED),
        "volume's state was reset": ([], [(GOES, attached(attachment(), status="available"))], Code.VOLUME_REUSED),
        "volume was given away": ([], [(GOES, attached(attachment(), project="other"))], Code.VOLUME_REUSED),
        "rescued volume that would stay anyway": ([], [(device(), attached())], None),
    },
)
def test_delete_must_not_harm_what_someone_has_taken_over(ports, disks, code):
    found = objection(server(), ports, disks)
    assert (found and found.code) == code


def test_sql_removes_only_that_ports_entry():
    assert "JSON_REMOVE(network_info, '$[1]')" in objection(server(), [None, port(device_id=OTHER)], []).text
