import json

import pytest

from tests.database.nova import ago, new_uuid, once
from tests.lab.nova_databases import CELLS
from tests.lab.sql_proxy import Fault
from tests.modules import disk_full_at

PURGE, REPAIR, RESTORE = "instance_mapping_purge", "instance_mapping_repair", "journal_restore"


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "new folder" / "journal.jsonl"


def restored(nova, journal, **options):
    before = nova.snapshot()
    preview = nova.run(RESTORE, journal=journal, check_mode=True, **options)
    assert nova.snapshot() == before
    result = nova.run(RESTORE, journal=journal, **options)
    assert preview["counts"]["planned"] == result["counts"]["done"]
    assert not nova.run(RESTORE, journal=journal, **options)["changed"]
    return result


def test_restore_puts_every_row_back_exactly(nova, journal):
    nova.archived(), nova.instance(mapped_to="nothing"), nova.instance(mapped_to="cell2")
    nova.insert("build_requests", "api", instance_uuid=nova.instance(mapped_to=None), created_at=ago(9), instance="{}")
    before = nova.snapshot()
    nova.run(PURGE, journal=journal, check_mode=True)
    assert not journal.exists()
    nova.run(REPAIR, journal=journal), nova.run(PURGE, journal=journal)
    assert journal.stat().st_mode & 0o777 == 0o600
    assert nova.snapshot() != before
    assert restored(nova, journal)["counts"]["done"] == 7
    assert nova.snapshot() == before


def test_before_image_is_on_disk_before_the_write(nova, journal):
    uuid = nova.archived()
    lines = []
    with nova.through_proxy(once("^DELETE", lambda: lines.extend(journal.read_text().splitlines())), "api") as proxied:
        nova.run(PURGE, journal=journal, **proxied)
    (entry,) = map(json.loads, lines)
    assert entry["version"] == 1
    assert entry["instance_uuid"] == uuid
    assert len(entry["rows"]) == 3


@pytest.mark.parametrize("fault", ["no folder", "full disk", "another file"])
def test_no_write_without_its_journal_line(nova, tmp_path, fault):
    uuid = nova.archived()
    (tmp_path / "file").write_text(precious := json.dumps({"format": "stacktidy.cleanup.ledger"}, indent=1))
    path = {
        "no folder": tmp_path / "file/journal",
        "full disk": tmp_path / "journal",
        "another file": tmp_path / "file",
    }[fault]
    result = nova.fail(PURGE, journal=path, prefix=disk_full_at(1000))
    assert str(path) in result["msg"]
    assert result["changed"] is False
    assert nova.api_count(uuid) == 3
    assert (tmp_path / "file").read_text() == precious


def test_newer_data_is_never_overwritten(nova, journal):
    archived, repaired = nova.archived(), nova.instance(mapped_to=None)
    nova.run(PURGE, journal=journal), nova.run(REPAIR, journal=journal)
    nova.insert("request_specs", "api", instance_uuid=archived, spec="newer")
    nova.sql("UPDATE instance_mappings SET cell_id = %s", CELLS["cell2"], cell="api")
    counts = restored(nova, journal)["counts"]
    assert counts["done"] == 2
    assert counts["skipped"] == 2
    assert nova.sql("SELECT spec FROM request_specs WHERE instance_uuid = %s", archived, cell="api") == [
        {"spec": "newer"}
    ]
    assert (
        nova.count(f"instance_mappings WHERE instance_uuid = '{repaired}' AND cell_id = {CELLS['cell2']}", "api") == 1
    )


def test_build_request_of_a_server_that_was_deleted_since_does_not_come_back(nova, journal):
    nova.insert("build_requests", "api", instance_uuid=nova.instance(), created_at=ago(9), instance="{}")
    nova.run(REPAIR, journal=journal)
    nova.sql("UPDATE instances SET deleted = id")
    assert restored(nova, journal)["counts"]["skipped"] == 1
    assert nova.count("build_requests", "api") == 0


def test_cells_limits_what_is_restored(nova, journal):
    chosen, other = nova.archived(), nova.archived(cell="cell2")
    nova.run(PURGE, journal=journal)
    restored(nova, journal, cells=["cell1"])
    assert nova.api_count(chosen) == 3
    assert nova.api_count(other) == 0


def test_row_that_was_added_and_later_purged_settles_at_once(nova, journal):
    uuid = nova.instance(mapped_to="nothing")
    nova.run(REPAIR, journal=journal)
    nova.insert("shadow_instances", uuid=uuid, deleted=1, deleted_at=ago(0))
    nova.sql("SET foreign_key_checks = 0; DELETE FROM instances")
    assert nova.run(PURGE, journal=journal, older_than="0")["changed"]
    assert not restored(nova, journal)["changed"]


def test_change_that_was_journalled_and_never_made_is_no_change(nova, journal):
    nova.archived()
    with nova.through_proxy(lambda sql: Fault.CUT_BEFORE if sql == "COMMIT" else None, "api") as proxied:
        nova.fail(PURGE, journal=journal, database_timeout=1, **proxied)
    assert restored(nova, journal)["counts"]["unchanged"] == 3


def test_torn_line_is_tolerated_at_the_end_and_after_more_appends(nova, journal):
    first = nova.archived()
    nova.run(PURGE, journal=journal)
    journal.write_bytes(journal.read_bytes() + journal.read_bytes()[:200])
    assert "Line 2" in nova.run(RESTORE, journal=journal, check_mode=True)["notes"][0]
    second = nova.archived()
    nova.run(PURGE, journal=journal)
    assert restored(nova, journal, instance_uuids=[second])["counts"]["done"] == 3
    assert nova.api_count(first) == 0
    assert nova.api_count(second) == 3
    assert restored(nova, journal, only=[f"purge_mapping:api_rows:{first}"])["counts"]["done"] == 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "format version 2"),
        ({"deployment": [new_uuid()]}, "from another cloud"),
        ({"format": "other"}, "is not a journal"),
        ({"rows": [{"database": "api", "table": "cell_mappings", "before": {"id": 9}, "after": None}]}, "is damaged"),
        ({"rows": 3}, "is damaged"),
    ],
)
def test_bad_line_stops_the_restore_before_any_write(nova, journal, change, cause):
    uuid = nova.archived()
    nova.run(PURGE, journal=journal)
    journal.write_text(journal.read_text() + json.dumps({**json.loads(journal.read_text()), **change}) + "\n")
    message = nova.fail(RESTORE, journal=journal)["msg"]
    assert message.startswith("Line 2")
    assert cause in message
    assert nova.api_count(uuid) == 0


def test_row_whose_group_is_gone_fails_alone(nova, journal):
    uuid = nova.archived()
    nova.run(PURGE, journal=journal)
    nova.sql("DELETE FROM instance_groups", cell="api")
    assert "group, aggregate or cell is gone" in nova.fail(RESTORE, journal=journal)["msg"]
    assert nova.api_count(uuid) == 2
