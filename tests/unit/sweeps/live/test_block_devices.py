import json

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.block_devices import disagreement

from tests.unit.facts import device


def test_new_connection_details_replace_the_old_and_the_edit_expects_the_row_as_it_was():
    old = device(
        connection_info=json.dumps({"driver_volume_type": "iscsi", "data": {"lun": 1, "device_path": "/dev/x"}})
    )
    for details, data in (({"lun": 2}, {"lun": 2}), ({"lun": 1}, {"lun": 1})):
        edit = old.pointing_at("new", {"driver_volume_type": "iscsi", **details})
        assert json.loads(edit.new["connection_info"])["data"] == data
        assert edit.expected == {"deleted": 0, "connection_info": old.connection_info, "attachment_id": "att"}
    assert "connection_info" not in old.pointing_at("new", {}).new


def test_removal_marks_the_row_as_nova_does_and_no_password_is_shown():
    assert device(id_=7).removal().new["deleted"] == 7
    assert "connection_info" not in device().shown()
    assert device(connection_info="not JSON").connection == {}


@pytest.mark.parametrize(
    ("recorded", "attached", "kind"),
    [
        (["a"], {"a"}, None),
        ([None], {"a"}, None),
        ([], set(), None),
        (["a"], set(), "missing_attachment"),
        (["a"], {"b"}, "missing_attachment"),
        ([], {"a"}, "missing_block_device"),
        (["a"], {"a", "b"}, "missing_block_device"),
        (["a", None], {"a"}, "missing_attachment"),
    ],
)
def test_disagreement_with_cinder(recorded, attached, kind):
    assert (disagreement(recorded, attached) or [None])[0] == kind
