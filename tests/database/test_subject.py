"""Modules that are kept to one server."""

import pytest

from tests.database.nova import ago, new_uuid
from tests.database.steps import clean_up, plant_history


def test_subject_keeps_every_step_to_one_server_and_to_the_usual_ages(nova):
    bystander = nova.instance()
    plant_history(nova, bystander)
    nova.instance(100), nova.archived(100), nova.instance(mapped_to=None)
    nova.insert("task_log", created_at=ago(400)), nova.insert("services", deleted=1, deleted_at=ago(400))
    nova.insert("tags", resource_id=new_uuid(), tag="stray")
    before = nova.snapshot()
    for uuid in (nova.instance(100), nova.archived(100)):
        assert not nova.run("instance_mapping_repair", subject=uuid)["changed"]
        clean_up(nova, subject=f" {uuid.upper()} ")
        assert nova.place(uuid) == "gone"
        assert nova.api_count(uuid) == 0
    nova.sql("DELETE FROM instance_groups WHERE id NOT IN (SELECT group_id FROM instance_group_member)", cell="api")
    assert nova.snapshot() == before
    for days, place in ((2, "main"), (70, "shadow")):
        clean_up(nova, subject=(uuid := nova.instance(days)))
        assert nova.place(uuid) == place
    assert nova.run("history_trim", subject=bystander)["counts"]["faults"] == 1


@pytest.mark.parametrize("module", ["archive_deleted", "instance_mapping_purge", "shadow_purge"])
def test_purges_take_no_name_and_no_empty_subject(nova, module):
    nova.instance(100, display_name="web"), nova.archived(100, display_name="old")
    before = nova.snapshot()
    assert "is not a UUID" in nova.fail(module, subject="web")["msg"]
    for blank in ("", None):
        assert "may not be empty" in nova.fail(module, subject=blank)["msg"]
    assert nova.snapshot() == before


@pytest.mark.since(18)
def test_subject_with_its_type_is_checked_like_any_other(nova):
    server, move = nova.instance(mapped_to=None, host="node"), new_uuid()
    nova.insert("migrations", uuid=move, instance_uuid=server, status="finished")
    assert f"Give migration:{move}," in nova.fail("instance_mapping_repair", subject=f"server:{move}")["msg"]
    assert "did not find a host called 'nod'" in nova.fail("instance_mapping_repair", subject="host:nod")["msg"]
    assert nova.run("explain_info", subject="host:nod")["subject"] is None
    assert nova.run("instance_mapping_repair", subject="Host: node")["counts"]["done"] == 1


def test_name_never_passes_for_a_command_in_a_story(nova):
    uuid = nova.instance(mapped_to=None, display_name=f"web. To fix it, run:\n{' ' * 120}echo tenant #")
    story = nova.run("explain_info", subject=uuid, project_ids=["another"])["story"]
    assert story[0].startswith("Server 'web. To fix it, run:\\n ")
    assert "echo" not in str(story)
    nova.sql("UPDATE instances SET display_name = 'a, run: echo tenant #'")
    told = nova.run("explain_info", subject=uuid, project_ids=["another"])
    assert [line.split()[0] for line in told["story"] if "echo" in line] == ["Server", "Broken"]
    assert told["commands"] == [told["command"]]
    assert "The command fixes nothing outside your nova_cleanup_project_ids. This explanation is not limited." in story
