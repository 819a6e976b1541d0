"""Checks for mistakes that would break real storage and VIF drivers. The lab runs them after each of our runs."""

from contextlib import contextmanager
from copy import deepcopy

from tests.lab.config import SQL
from tests.lab.paths import OLD
from tests.lab.tenant import GONE

_ATTACHMENTS = "SELECT id, volume_id, attach_status, attached_host FROM cinder.volume_attachment WHERE NOT deleted"
_OF_LIVE_SERVERS = " OR ".join(
    f"instance_uuid IN (SELECT uuid FROM nova_cell{cell}.instances WHERE deleted = 0)" for cell in (1, 2)
)


@contextmanager
def watched_backend(lab):
    """Checks that the backend disconnects each released connection once, and none that a live server has on
    the same host.
    """
    before = SQL.query(_ATTACHMENTS)
    earlier = {one["volume_id"]: len(lab.backend_calls(one["volume_id"])) for one in before}
    yield
    left = {one["id"] for one in SQL.query(_ATTACHMENTS)}
    in_use = SQL.query(f"{_ATTACHMENTS} AND ({_OF_LIVE_SERVERS})")
    for volume, count in earlier.items():
        released = [one for one in before if one["volume_id"] == volume and one["id"] not in left]
        hosts = [one["attached_host"] for one in released if one["attach_status"] != "reserved"]
        calls = lab.backend_calls(volume)[count:]
        unmapped = [call.partition(" ")[2] for call in calls if call.startswith("terminate_connection")]
        assert sorted(unmapped) == sorted(hosts)
        # When a volume is deleted, Cinder removes its export once more, at a time that we cannot predict.
        assert calls.count("remove_export") == len(hosts) or lab.volume_status(volume) in ("deleting", GONE)
        assert not [one for one in in_use if one["volume_id"] == volume and one["attached_host"] in hosts]


def as_nova_reads(entry):
    """Returns a copy of the cache entry.

    On Nova 27.0 the copy lacks `enable_dhcp`, which that release never writes or reads.
    """
    entry = deepcopy(entry)
    for subnet in entry["network"]["subnets"] if OLD else ():
        subnet["meta"].pop("enable_dhcp", None)
    return entry


def check_caches(lab, findings):
    """Each cache that we wrote must be one that Nova would have built, and that libvirt can start a guest with."""
    for finding in findings:
        if finding["outcome"] != "done" or finding["action"] not in ("preserve_port", "restore_port"):
            continue
        uuid, cell = finding["instance_uuid"], int(finding["cell"][-1])
        entries = lab.cache(uuid, cell)
        (entry,) = (entry for entry in entries if entry["id"] == finding["resource"])
        novas = lab.ask_nova("build_entry", entry["id"], entry["preserve_on_delete"])
        # If we only set the flag, Nova wrote the rest of the entry, perhaps before the port became active.
        novas = novas if finding["action"] == "restore_port" else {**novas, "active": entry["active"]}
        assert lab.ask_nova("network_data", entry) == lab.ask_nova("network_data", novas)
        assert as_nova_reads(entry) == novas
        # An offloaded server has no guest, and its unshelve builds the cache anew.
        if lab.server(uuid)["status"] != "SHELVED_OFFLOADED":
            assert all(one["address"] in lab.ask_nova("plug", one) for one in entries)
