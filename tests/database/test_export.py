"""The export and the limit on purges, in both modules that destroy rows."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._archive import export

from tests.database.nova import BY_SQL, ago, once
from tests.lab.sql_proxy import Fault
from tests.modules import disk_full_at

DESTROYERS = [("archive_deleted", "instance", {"discard_older_than": "90d"}), ("shadow_purge", "archived", {})]


def records(folder):
    return [json.loads(line) for path in folder.glob("servers-*.jsonl") for line in path.read_text().splitlines()]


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
    assert "File too large" in nova.fail(module, prefix=disk_full_at(10), export_dir=tmp_path, **options)["msg"]
    assert nova.snapshot() == before
    path.unlink()
    path.write_text(f'{{"format": "stacktidy.cleanup.export", "uuid": "{uuid}", "na')
    nova.run(module, export_dir=tmp_path, **options)
    assert export.search(tmp_path, uuid)["cell"] == "cell1"


def test_export_1_is_read():
    record = export.search(Path(__file__).parent / "formats/export-1", "aaaaaaaa-0000-4000-8000-000000000001")
    assert record["name"] == "web-1"
    assert record["actions"][-1]["action"] == "delete"


@pytest.mark.parametrize(("module", "plant", "options"), DESTROYERS)
def test_export_dir_that_was_left_blank_destroys_nothing(nova, module, plant, options):
    getattr(nova, plant)(100)
    before = nova.snapshot()
    assert "export_dir is empty" in nova.fail(module, export_dir=None, **options)["msg"]
    assert nova.snapshot() == before
