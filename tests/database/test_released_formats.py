"""Tests with files that released versions wrote. The samples never change. A new format version adds new samples."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._db.deployment import DatabaseOptions, Deployment
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.ports import ledger

pytestmark = pytest.mark.own_server

SAMPLES = Path(__file__).parent / "formats"
ARCHIVED, LIVE = (f"aaaaaaaa-0000-4000-8000-00000000000{number}" for number in (1, 2))


def test_journal_1_is_restored(nova):
    journal = SAMPLES / "journal-1.jsonl"
    nova.insert("instance_groups", "api", id=1)
    nova.insert("instance_mappings", "api", **json.loads(journal.read_text().splitlines()[1])["rows"][0]["after"])
    assert nova.run("journal_restore", journal=journal)["counts"]["done"] == 4
    assert nova.api_count(ARCHIVED) == 3
    assert nova.sql("SELECT cell_id FROM instance_mappings ORDER BY id", cell="api") == [
        {"cell_id": 2},
        {"cell_id": None},
    ]


def test_report_1_is_a_plan(nova):
    steps = nova.run("plan_info", plan=SAMPLES / "report-1.json")["steps"]
    assert steps["mapping_repair"]["only"] == [f"repair_mapping:mapping:{LIVE}"]
    assert steps["mapping_purge"]["only"] == [f"purge_mapping:api_rows:{ARCHIVED}"]
    assert steps["archive"]["before"][:10] == "2026-11-25"
    assert steps["shadow_purge"]["before"][:10] == "2026-09-26"


def test_ledger_1_is_read(nova):
    with closing(Deployment(DatabaseOptions([nova.databases.config], None, None, {}, {}, None, 60))) as deployment:
        assert ledger.read(SAMPLES / "ledger-1.json", deployment) == {LIVE: {"bbbbbbbb-0000-4000-8000-000000000001"}}
