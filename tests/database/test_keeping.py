"""Held projects, the limit on purges, the export, accepted findings, and limiting a run to one server."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._archive import export

from tests.database.nova import BY_SQL, ago, held, new_uuid, once
from tests.lab.sql_proxy import Fault

PROJECT = "0123456789abcdef0123456789abcdef"
DASHED = " 01234567-89AB-CDEF-0123-456789ABCDEF "
DESTROYERS = [("archive_deleted", "instance", {"discard_older_than": "90d"}), ("shadow_purge", "archived", {})]


def records(folder):
    return [json.loads(line) for path in folder.glob("servers-*.jsonl") for line in path.read_text().splitlines()]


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
    assert PROJECT in held(purge)[archived]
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


@pytest.mark.parametrize(("module", "plant", "options"), DESTROYERS)
def test_limit_counts_only_what_would_be_destroyed(nova, module, plant, options):
    nova.service("down", up=False)
    plant = getattr(nova, plant)
    doomed = [(plant(100, cell), cell) for cell in ("cell1", "cell2")]
    plant(70), plant(100, host="down", power_state=1, cleaned=0)
    options = {**options, "exclude_instances": [plant(100)]}
    before = nova.snapshot()
    assert "2 servers would be deleted permanently" in nova.fail(module, max_purge=1, **options)["msg"]
    assert nova.snapshot() == before
    nova.run(module, max_purge=2, **options)
    assert [nova.place(*one) for one in doomed] == ["gone", "gone"]


@pytest.mark.parametrize(("module", "plant", "options"), DESTROYERS)
def test_export_has_each_server_once_with_no_secret_even_if_its_transaction_is_repeated(
    nova, tmp_path, module, plant, options
):
    plant, name = getattr(nova, plant), 'caf\u00e9 "1"\n'
    uuid = plant(100, display_name=name, host="gone", how=BY_SQL, vcpus=2, user_data="SECRET", key_data="SECRET")
    prefix = "shadow_" if module == "shadow_purge" else ""
    nova.sql(f"UPDATE {prefix}block_device_mapping SET volume_id = 'v', connection_info = 'SECRET'")
    nova.sql(f"UPDATE {prefix}instance_system_metadata SET `key` = 'password_0', value = 'SECRET'")
    nova.sql(f"UPDATE {prefix}instance_actions_events SET traceback = 'SECRET'")
    nova.insert(
        "shadow_instance_actions", id=900, instance_uuid=uuid, action="delete", user_id="eve", start_time=ago(100)
    )
    plant(70), nova.instance()
    folder = tmp_path / "new/export"
    nova.run(module, export_dir=folder, check_mode=True, **options)
    assert not folder.exists()
    with nova.through_proxy(hook := once("DELETE t FROM `(shadow_)?instances`", lambda: Fault.CUT_BEFORE)) as proxied:
        nova.run(module, export_dir=folder, **options, **proxied)
    (record,) = records(folder)
    assert hook.fired
    assert nova.sql("SELECT 1 FROM shadow_instances WHERE uuid = %s", uuid) == []
    keys = ("version", "uuid", "name", "project_id", "user_id", "host", "volume_ids")
    assert [record[key] for key in keys] == [1, uuid, name, "project", "user", "gone", ["v"]]
    assert record["flavor"]["name"] == "tiny"
    assert record["flavor"]["vcpus"] == 2
    assert record["deleted_at"][:10] == str(ago(100))[:10]
    assert [(one["action"], one["user_id"]) for one in record["actions"]] == [("create", None), ("delete", "eve")]
    assert "SECRET" not in str(record)
    assert next(folder.iterdir()).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("module", "plant", "options"), DESTROYERS)
def test_full_disk_stops_the_purge_and_a_torn_line_spoils_no_other(nova, tmp_path, module, plant, options):
    uuid, path = getattr(nova, plant)(100), tmp_path / f"servers-{datetime.now(UTC):%Y-%m-%d}.jsonl"
    before = nova.snapshot()
    full_disk = ("prlimit", "--fsize=10")
    assert "File too large" in nova.fail(module, prefix=full_disk, export_dir=tmp_path, **options)["msg"]
    assert nova.snapshot() == before
    path.unlink()
    path.write_text(f'{{"format": "stacktidy.cleanup.export", "uuid": "{uuid}", "na')
    nova.run(module, export_dir=tmp_path, **options)
    assert export.search(tmp_path, uuid)["cell"] == "cell1"


def test_export_1_is_read():
    record = export.search(Path(__file__).parent / "formats/export-1", "aaaaaaaa-0000-4000-8000-000000000001")
    assert record["name"] == "web-1"
    assert record["actions"][-1]["action"] == "delete"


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


@pytest.mark.parametrize(("module", "plant", "options"), DESTROYERS)
def test_export_dir_that_was_left_blank_destroys_nothing(nova, module, plant, options):
    getattr(nova, plant)(100)
    before = nova.snapshot()
    assert "export_dir is empty" in nova.fail(module, export_dir=None, **options)["msg"]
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


def test_accepted_findings_are_left_alone_until_their_last_day_has_passed(nova):
    by_id, by_name, ended, other = (nova.instance(mapped_to=None, display_name=f"web-{n}") for n in range(4))
    accepted = [
        {"id": f"report:mapping:{by_id.upper()}", "reason": "Ticket 1"},
        {"subject": " WEB-1", "kind": "broken mapping", "reason": "Ticket 2", "until": ago(0).date()},
        {"subject": ended, "reason": "Ticket 3", "until": ago(1).date()},
        {"subject": other, "kind": "leaked_port", "reason": "Another kind"},
    ]
    result = nova.converge("instance_mapping_repair", accepted=accepted)
    codes = {finding["instance_uuid"]: finding["reason_code"] for finding in result["findings"]}
    assert codes == {by_id: "accepted", by_name: "accepted", ended: None, other: None}
    assert result["held_instances"] == sorted([by_id, by_name])
    assert [f"subject {ended} ended on" in note for note in result["notes"]] == [True]


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ({"kind": "broken_mapping"}, "give a reason"),
        ({"reason": "r"}, "give an id, a kind or a subject"),
        ({"reason": "r", "kind": "broken_mapping", "subject": None}, "leave none of them empty"),
        ({"reason": "r", "kind": "k", "untill": "2030-01-01"}, "there is no key untill"),
        ({"reason": "r", "kind": "leaked_port", "until": "next week"}, "until: cannot read"),
        ({"reason": "r", "id": "6f2c1f0e-3a59-4d0b-9d6e-0b6f3c7a1e42"}, "as subject"),
        ({"reason": "r", "subject": ["a", "b"]}, "write several entries"),
        ({"reason": "r", "subject": f"{PROJECT}, {PROJECT}"}, "write one entry for each"),
        ({"reason": "r", "subject": "6f2c1f0e-3a59-4d0b"}, "is not one whole id"),
        ({"reason": "r", "subject": "web-*"}, "is not one whole id"),
        ({"reason": "r", "subject": 83}, "Put it in quotes"),
        ({"reason": "r", "kind": "volumes"}, "name of a step, and not a kind of finding, so it would match nothing"),
        ({"reason": "r", "kind": "leaked_ports"}, "Give leaked_port"),
    ],
)
def test_bad_accepted_entry_is_named(nova, entry, why):
    message = nova.fail("instance_mapping_repair", accepted=[entry])["msg"]
    assert message.startswith("accepted, entry 1")
    assert why in message
