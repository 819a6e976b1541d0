"""Tests database servers and schemas that differ from a fresh install after years of upgrades."""

import pytest

from tests.database.nova import Nova, new_uuid
from tests.lab.commands import passed, report
from tests.lab.nova_databases import NovaDatabases
from tests.lab.seed import seed
from tests.lab.sql_server import NO_SYNC, scratch_server

ARCHIVE, MAPPINGS = "archive_deleted", "instance_mapping_purge"


def convert(nova, tables, collation, cell="cell1"):
    """Change the collation of only the named columns, because a column in a foreign key cannot be converted."""
    for table, column in tables.items():
        charset = collation.partition("_")[0]
        nova.sql(f"ALTER TABLE {table} MODIFY {column} VARCHAR(255) CHARSET {charset} COLLATE {collation}", cell=cell)


@pytest.mark.parametrize("collation", ["utf8_unicode_ci", "utf8mb4_unicode_ci"])
def test_tables_in_another_collation_work_and_keep_their_indexes(nova, collation):
    def cost():
        nova.databases.empty()
        seed(nova.server, "cell1", 600)
        nova.sql("UPDATE pci_devices SET instance_uuid = UUID()")
        nova.insert("tags", resource_id=new_uuid())
        nova.api_rows(new_uuid(), None)
        nova.sql("DELETE FROM instance_mappings WHERE cell_id IS NULL", cell="api")
        start = rows_read()
        counts = [
            nova.run(module)["counts"] for module in ("instance_mapping_repair", ARCHIVE, MAPPINGS, "shadow_purge")
        ]
        return counts, rows_read() - start

    def rows_read():
        return sum(int(row["Value"]) for row in nova.sql("SHOW GLOBAL STATUS LIKE 'Handler_read%'"))

    counts, reads = cost()
    in_cell = {
        "console_auth_tokens": "instance_uuid",
        "pci_devices": "instance_uuid",
        "instance_id_mappings": "uuid",
        "compute_nodes": "hypervisor_hostname",
        "shadow_instances": "uuid",
    }
    convert(nova, in_cell, collation)
    nova.sql(f"ALTER TABLE tags CONVERT TO CHARSET {collation.partition('_')[0]} COLLATE {collation}")
    convert(nova, dict.fromkeys(("instance_group_member", "request_specs"), "instance_uuid"), collation, "api")
    mixed_counts, mixed_reads = cost()
    assert mixed_counts == counts
    assert counts[1]["instances"] == 300
    assert counts[2]["done"] == 1
    assert mixed_reads < 1.2 * reads


def test_undo_keeps_an_emoji_whatever_charset_the_url_names(nova, tmp_path):
    uuid = nova.archived()
    nova.sql("ALTER TABLE request_specs MODIFY spec MEDIUMTEXT CHARSET utf8mb4", cell="api")
    nova.sql("UPDATE request_specs SET spec = %s", "rocket \U0001f680", cell="api")
    before = nova.snapshot()
    nova.run(MAPPINGS, journal=tmp_path / "journal")
    assert nova.api_count(uuid) == 0
    nova.run("journal_restore", journal=tmp_path / "journal")
    assert nova.snapshot() == before


@pytest.mark.slow
@pytest.mark.own_server
def test_statement_log_is_named_by_the_audit_and_before_any_change(tmp_path):
    with scratch_server([*NO_SYNC, "--log-bin", "--binlog-format=STATEMENT"]) as server:
        (databases := NovaDatabases(server)).create()
        nova = Nova(databases)
        passed(nova.playbook("audit", tmp_path, "--tags=mapping_repair"))
        assert "API database: binlog_format is STATEMENT" in report(tmp_path, "audit")["notes"][0]
        uuid = nova.instance(100)
        before = nova.snapshot()
        for check_mode in (True, False):
            message = nova.fail(ARCHIVE, discard_older_than="90d", check_mode=check_mode)["msg"]
            assert "Set binlog_format to ROW or MIXED" in message
        assert nova.snapshot() == before
        nova.sql("SET GLOBAL binlog_format = MIXED")
        assert "notes" not in nova.run(ARCHIVE)
        assert nova.place(uuid) == "shadow"
