from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.verdict import Report
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.volumes.disk import decide
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.volumes.disk_facts import (
    DiskFacts,
    Drop,
    OtherUse,
    Reattach,
    Release,
    Relink,
)

from tests.unit.facts import (
    OTHER,
    UUID,
    ago,
    attached,
    attachment,
    device,
    offloaded,
    outcome,
    reservation,
    server,
    table,
)

OWN, THEIRS = attachment(), attachment("theirs", of=OTHER)
LOST_ONE, CEPH, BLANK = device("lost"), device("lost", "rbd"), device(None, None, id_=2)


def disk(own, *devices, of=None, **more):
    return DiskFacts(of or server(), own, devices, **more)


@table(
    ("facts", "expected", "state"),
    {
        "healthy": (disk(attached(OWN), device()), None, None),
        "healthy and shelved": (disk(attached(reservation()), device("res"), of=offloaded()), None, None),
        "attach under way": (disk(attached(reservation()), device("res", None)), None, None),
        "names the wrong attachment": (disk(attached(OWN), LOST_ONE), "relink_volume", "unlinked_attachment"),
        "Ceph disk has none": (disk(attached(), CEPH), "reattach_volume", "lost_attachment"),
        "shelved disk has none": (disk(attached(), LOST_ONE, of=offloaded()), "reattach_volume", "lost_attachment"),
        "interrupted reattach": (
            disk(attached(reservation()), device("res", "rbd")),
            "reattach_volume",
            "lost_attachment",
        ),
        "volume in error": (disk(attached(status="error"), CEPH), "reattach_volume: volume_state", "lost_attachment"),
        "volume on the move": (
            disk(attached(OWN, migration_status="migrating"), LOST_ONE),
            "relink_volume: volume_state",
            "unlinked_attachment",
        ),
        "spare reservation": (disk(attached(OWN, reservation()), device()), "drop_attachment", "spare_attachment"),
        "never attached": (disk(attached(), BLANK), "drop_block_device", "never_attached"),
        "perhaps still attaching": (
            disk(attached(), device(None, None, hours=0)),
            "drop_block_device: busy",
            "never_attached",
        ),
        "root disk of a young build": (disk(attached(), device(None, None, hours=0, root=True)), None, None),
        "duplicate while shelved": (
            disk(attached(reservation()), device("res"), device("res", id_=2), of=offloaded()),
            "drop_block_device",
            "duplicate_record",
        ),
        "volume is gone while shelved": (
            disk(attached(gone=True), LOST_ONE, of=offloaded()),
            "drop_block_device",
            "lost_volume",
        ),
        "old disk before Nova 28": (
            disk(attached(OWN), device(None), of=server(reboot_drops_attachments=False)),
            None,
            None,
        ),
    },
)
def test_repair(facts, expected, state):
    found = decide(facts)
    assert outcome(found) == expected
    assert (found and found.facts.details["state"]) == state


@table(
    ("facts", "state"),
    {
        "export is gone": (disk(attached(), LOST_ONE), "lost_export"),
        "Ceph volume was migrated": (disk(attached(migration_status="success"), CEPH), "lost_export"),
        "unshelve has failed": (disk(attached(), CEPH, of=server(host=None, vm_state="error")), "lost_export"),
        "build has failed": (disk(attached(), CEPH, of=server(launched=None)), "failed_build"),
        "delete has failed": (
            disk(attached(), CEPH, of=server(vm_state="error", last_action="delete")),
            "failed_delete",
        ),
        "swap has failed": (disk(attached(), CEPH, unfinished_swap=ago(50)), "failed_swap"),
        "another volume has no mapping": (disk(attached(), CEPH, unrecorded_volumes=["new"]), "failed_swap"),
        "swap has deleted the old volume": (
            disk(attached(gone=True), CEPH, of=offloaded(), unfinished_swap=ago(50)),
            "failed_swap",
        ),
        "shared": (disk(attached(others=[THEIRS], multiattach=True), CEPH), "volume_shared"),
        "shared and connected": (disk(attached(OWN, others=[THEIRS], multiattach=True), CEPH), "volume_shared"),
        "shared and shelved": (
            disk(attached(others=[THEIRS], multiattach=True), CEPH, of=offloaded()),
            "volume_shared",
        ),
        "attached elsewhere": (disk(attached(others=[THEIRS]), CEPH), "volume_reused"),
        "another server names it": (
            disk(attached(), CEPH, other_uses=[OtherUse(OTHER, True, ago(900))]),
            "volume_reused",
        ),
        "another server had it since": (
            disk(attached(), CEPH, other_uses=[OtherUse(OTHER, False, ago(5))]),
            "volume_reused",
        ),
        "given to another project": (disk(attached(project="other"), CEPH), "volume_reused"),
        "attached on another host": (disk(attached(attachment(host="b")), CEPH), "unclear_attachment"),
        "no mapping": (disk(attached(OWN)), "no_record"),
        "extra connection": (disk(attached(OWN, attachment("second")), device()), "no_record"),
        "volume is gone": (disk(attached(gone=True), LOST_ONE), "lost_volume"),
        "root volume is gone": (disk(attached(gone=True), device(root=True), of=offloaded()), "lost_volume"),
        "duplicate with a guest": (disk(attached(OWN), device(), device(id_=2)), "duplicate_record"),
        "duplicate root disk": (
            disk(attached(reservation()), device("res", root=True), device("res", id_=2), of=offloaded()),
            "duplicate_record",
        ),
        "root disk never attached": (disk(attached(), device(None, None, root=True)), "never_attached"),
        "from before Queens": (disk(attached(OWN), device(None)), "unnamed_attachment"),
        "from before Queens, with no host": (disk(attached(attachment(host=None)), device(None)), "unnamed_attachment"),
    },
)
def test_what_is_only_reported(facts, state):
    found = decide(facts)
    assert isinstance(found, Report)
    assert found.facts.details["state"] == state


def test_what_happened_before_the_mapping_was_made_does_not_count():
    earlier = disk(attached(), CEPH, unfinished_swap=ago(500), other_uses=[OtherUse(OTHER, False, ago(500))])
    assert outcome(decide(earlier)) == "reattach_volume"


def test_new_volume_of_a_swap_is_urgent_and_nobody_is_told_to_delete_its_attachment():
    found = decide(disk(attached(OWN), unfinished_swap=ago(2)))
    assert found.facts.urgent
    assert found.reason.command is None
    assert decide(disk(attached(OWN))).reason.command.endswith("attachment delete att")


@table(
    ("facts", "writes"),
    {
        "relink before the spare goes": (
            disk(attached(OWN, reservation()), device("res")),
            [Relink(device("res"), OWN), Release(reservation())],
        ),
        "reuse a reservation": (disk(attached(reservation()), CEPH), [Reattach(CEPH, reservation())]),
        "reservation before its mapping": (
            disk(attached(reservation()), BLANK),
            [Release(reservation()), Drop([BLANK])],
        ),
        "only the blank mapping": (disk(attached(OWN), device(), BLANK), [Drop([BLANK])]),
        "look for the volume again": (
            disk(attached(gone=True), CEPH, of=offloaded()),
            [Drop([CEPH], volume_is_gone=True)],
        ),
    },
)
def test_writes_and_their_order(facts, writes):
    assert decide(facts).writes == writes


@table(
    ("changes", "command"),
    {
        "active": ({}, f"openstack server migrate --live-migration {UUID}"),
        "shelved": ({"vm_state": "shelved"}, f"openstack server shelve --offload {UUID}"),
        "bare metal": ({"bare_metal": True}, None),
        "stopped": ({"vm_state": "stopped"}, f"openstack server migrate {UUID}"),
        "suspended": ({"vm_state": "suspended"}, None),
    },
)
def test_cure_for_a_lost_export_is_one_that_nova_allows(changes, command):
    assert decide(disk(attached(), LOST_ONE, of=server(**changes))).reason.command == command
