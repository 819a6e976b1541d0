from ansible_collections.stacktidy.cleanup.plugins.module_utils._cloud.attachments import Attachment

from tests.unit.facts import UUID, attachment, reservation, volume


def test_host_comes_from_the_volume_and_a_reservation_has_none():
    body = volume(attachments=[{"attachment_id": "att", "host_name": "a"}])
    listed = {"id": "att", "volume_id": "vol", "instance": UUID.upper(), "status": "attached"}
    assert Attachment.of(listed, body) == attachment()
    assert Attachment.of({**listed, "id": "res", "status": "reserved"}, body) == reservation()
