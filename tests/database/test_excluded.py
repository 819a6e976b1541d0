"""Held projects and servers keep every row."""

import json

import pytest

from tests.database.nova import ago, held, new_uuid
from tests.database.steps import clean_up, plant_history

PROJECT = "0123456789abcdef0123456789abcdef"
DASHED = " 01234567-89AB-CDEF-0123-456789ABCDEF "


@pytest.mark.since(18)
def test_held_project_keeps_every_row_wherever_it_is(nova):
    live = nova.instance(project_id=PROJECT)
    plant_history(nova, live)
    deleted, archived = nova.instance(100, project_id=PROJECT), nova.archived(100, "cell2", project_id=PROJECT)
    nova.insert("tags", "cell2", resource_id=archived, tag="stray")
    node = nova.insert("compute_nodes", uuid=new_uuid(), deleted=1, deleted_at=ago(400))
    nova.insert("pci_devices", compute_node_id=node, instance_uuid=deleted, deleted=1, deleted_at=ago(400))
    only_mapped = nova.api_rows(new_uuid(), "cell1", queued=True)
    nova.sql("UPDATE instance_mappings SET project_id = %s WHERE instance_uuid = %s", PROJECT, only_mapped, cell="api")
    spec = json.dumps({"project_id": PROJECT})
    nova.insert("request_specs", "api", instance_uuid=new_uuid(), spec=spec, created_at=ago(400))
    before = nova.snapshot()
    archive, trim, mappings, purge = clean_up(nova, exclude_projects=[DASHED])
    assert nova.snapshot() == before
    assert set(held(archive)) == {live, deleted}
    assert set(held(trim)) == {live}
    assert set(held(purge)) == {archived}
    assert held(purge)[archived] == "excluded"
    assert mappings["counts"]["skipped"] == 3
    others = [nova.instance(100), nova.archived(100)]
    clean_up(nova, exclude_projects=[PROJECT])
    assert [nova.place(uuid) for uuid in others] == ["gone", "gone"]
    clean_up(nova)
    tables = ("shadow_pci_devices", "shadow_volume_usage_cache", "shadow_instance_actions_events", "instance_metadata")
    assert [nova.count(table) for table in tables] == [0, 0, 0, 0]
    assert nova.count("request_specs", "api") == 1
    assert nova.count("compute_nodes") == 0


@pytest.mark.parametrize("module", ["archive_deleted", "instance_mapping_purge", "shadow_purge"])
def test_hold_that_matches_nothing_warns_and_a_name_or_a_blank_is_refused(nova, module):
    nova.instance(100), nova.archived(100)
    before = nova.snapshot()
    for bad, why in (("legal \U0001f600", "not a project's id"), ("legal", "not a project's id"), (" ", "is empty")):
        assert why in nova.fail(module, exclude_projects=[bad])["msg"]
    assert not nova.run(module, exclude_projects=["project"])["changed"]  # old clouds have such project ids
    assert nova.snapshot() == before
    assert "holds nothing" in nova.run(module, exclude_projects=[PROJECT])["notes"][0]
