"""Gives every database step something to do, and runs them all."""

from tests.database.nova import ago


def plant_history(nova, uuid):
    """Insert old rows into each place from which the archive, the trim or the purge would remove them."""
    old = {"created_at": ago(400), "deleted": 1, "deleted_at": ago(400)}
    nova.insert("instance_metadata", instance_uuid=uuid, **old)
    for table in ("instance_faults", "pci_devices", "volume_usage_cache"):
        nova.insert(f"shadow_{table}", id=nova.count(f"shadow_{table}") + 900, instance_uuid=uuid, **old)
    for _ in range(2):
        nova.insert("instance_faults", instance_uuid=uuid, created_at=ago(400))
    action = nova.sql("SELECT id FROM instance_actions WHERE instance_uuid = %s", uuid)[0]["id"]
    nova.insert("shadow_instance_actions_events", id=action + 900, action_id=action, created_at=ago(400))


def clean_up(nova, **options):
    steps = {"archive_deleted": {"discard_older_than": "90d"}, "history_trim": {}, "instance_mapping_purge": {}}
    return [nova.run(step, **own, **options) for step, own in {**steps, "shadow_purge": {}}.items()]
