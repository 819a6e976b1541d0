import re

import pytest

from tests.cloud.lab import by_instance, by_resource
from tests.cloud.live import copy_record
from tests.lab.config import SQL
from tests.lab.http_faults import meanwhile
from tests.lab.processes import wait_for
from tests.lab.services import LOW_PAGE_LIMIT

MISMATCHES = "volume_mismatch_info"


def test_mismatches_are_reported_in_both_directions_and_never_changed(lab):
    volumes = [lab.new_volume() for _ in range(4)]
    lost_attachment, lost_record, healthy = (lab.boot(volume) for volume in volumes[:3])
    lab.shelve(lost_attachment)
    lab.call("cinder", "DELETE", f"/attachments/{lab.attachments(volumes[0])[0]['id']}")
    SQL.query("UPDATE nova_cell1.block_device_mapping SET deleted = id WHERE instance_uuid = %s", lost_record)
    expected = {lost_attachment: "missing_attachment", lost_record: "missing_block_device"}
    assert by_instance(lab.converge(MISMATCHES), "kind") == expected
    assert lab.run(MISMATCHES, older_than="1h")["findings"] == []
    lab.call("nova", "POST", f"/servers/{healthy}/action", {"resize": {"flavorRef": "small"}})
    lab.reach(healthy, "VERIFY_RESIZE")
    lab.reserve(volumes[3], healthy)
    assert by_instance(lab.run(MISMATCHES), "kind") == expected
    lab.act(healthy, "confirmResize", "ACTIVE")
    wait_for(lambda: healthy in by_instance(lab.run(MISMATCHES)), "the stray attachment to be reported", 20)


def test_record_that_was_never_attached_is_reported_only_after_an_hour(lab):
    uuid, volume = lab.boot(), lab.new_volume()
    under_way = []
    meanwhile(
        "cinder",
        "^POST .*/attachments",
        lambda: lab.attach_volume(uuid, volume),
        lambda: under_way.append(lab.run(MISMATCHES)["findings"]),
    )
    assert under_way == [[]]
    # Add two unfinished block device mappings: one for the attached volume, and one for a volume with no other mapping.
    copy_record(uuid, volume, attachment_id=None, connection_info=None)
    copy_record(uuid, volume, attachment_id=None, connection_info=None, volume_id=(other := lab.new_volume()))
    reasons = by_resource(lab.run(MISMATCHES), "reason")
    assert ["Run module nova_volume_repair" in reasons[one] for one in (volume, other)] == [True] * 2
    lab.run("volume_repair")
    lab.attach_volume(uuid, other)
    assert lab.run(MISMATCHES)["findings"] == []
    assert lab.volume_status(other) == "in-use"


@pytest.mark.extra
def test_volume_that_no_longer_exists_is_reported_with_a_cure_that_works(lab):
    uuid, volume = lab.boot(), lab.new_volume()
    lab.attach_volume(uuid, volume)
    SQL.query("UPDATE cinder.volume_attachment SET deleted = 1")
    assert "refresh" in by_instance(lab.run(MISMATCHES), "reason")[uuid]
    SQL.query("UPDATE cinder.volumes SET deleted = 1")
    assert "Cinder does not show" in lab.fail(MISMATCHES)["msg"]  # a Cinder with no volumes may be hiding them
    lab.boot(lab.new_volume())
    reason = by_instance(lab.run(MISMATCHES), "reason")[uuid]
    assert "no longer exists" in reason
    lab.act(uuid, "os-stop", "SHUTOFF")
    SQL.query(re.search("UPDATE .*", reason)[0], database="nova_cell1")
    lab.act(uuid, "os-start", "ACTIVE")
    assert lab.run(MISMATCHES)["findings"] == []


@pytest.mark.parametrize("attachments", [1, LOW_PAGE_LIMIT + 1])
def test_listing_goes_on_when_the_only_item_of_its_last_page_is_deleted(lab, attachments):
    volume = lab.new_volume()
    uuid = lab.boot()
    oldest, *_others = (lab.reserve(volume, uuid) for _ in range(attachments))
    SQL.query("UPDATE cinder.volume_attachment SET created_at = '2020-01-01' WHERE id = %s", oldest)
    result = meanwhile(
        "cinder",
        f"marker={oldest}",
        lambda: lab.run(MISMATCHES),
        lambda: lab.call("cinder", "DELETE", f"/attachments/{oldest}"),
    )
    assert len(result["findings"]) == (attachments > 1)
