"""The tools that we time. Each handles the same rows: every deleted row, the old task log, and the API rows."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime, timedelta

from tests.lab.commands import ansible, passed
from tests.lab.nova_databases import API, CELLS, NovaDatabases
from tests.lab.processes import HOST, run
from tests.lab.sql_server import PASSWORD, USER

PURGE_AGE = "90d"
_GONE = "(SELECT uuid FROM nova_cell1.instances WHERE deleted <> 0)"
_API_TABLES = ("instance_group_member", "request_specs", "instance_mappings")
# The tables that the seed fills, child tables first. Each has the condition that selects the rows to archive.
_TABLES = {
    "instance_actions_events": f"action_id IN (SELECT id FROM instance_actions WHERE instance_uuid IN {_GONE})",
    "instance_actions": f"instance_uuid IN {_GONE}",
    **dict.fromkeys(
        """block_device_mapping instance_extra instance_faults instance_info_caches instance_metadata
        instance_system_metadata migrations virtual_interfaces instance_id_mappings instances""".split(),
        "deleted <> 0",
    ),
    "pci_devices": "deleted <> 0 OR compute_node_id IN (SELECT id FROM compute_nodes WHERE deleted <> 0)",
    **dict.fromkeys(("compute_nodes", "services"), "deleted <> 0"),
    "task_log": "updated_at < UTC_DATE() - INTERVAL 30 DAY",
}


def ours(databases: NovaDatabases, module: str = "archive_deleted", options: str = "") -> None:
    passed(ansible("ansible", *call(databases, module, options)))


def call(databases: NovaDatabases, module: str, options: str = "") -> tuple[str, ...]:
    age = {"archive_deleted": "older_than=30d", "shadow_purge": f"older_than={PURGE_AGE}"}.get(module, "")
    return (
        "localhost",
        "-m",
        f"stacktidy.cleanup.nova_{module}",
        "-a",
        f"nova_config={databases.config} {age} {options}",
    )


def unmap(databases: NovaDatabases) -> None:
    """Unmap the deleted instances, so that the archive leaves their API rows for the mapping purge."""
    databases.server.query(f"UPDATE {API}.instance_mappings SET cell_id = NULL WHERE queued_for_delete")


def nova_manage(databases: NovaDatabases, release: str, max_rows: int = 1000) -> None:
    flags = f"--until-complete --all-cells --task-log --max_rows {max_rows} --before {_days_ago(30)}"
    with _hidden(databases, "share_mapping") if release == "27" else nullcontext():
        databases.run_manage("db", "archive_deleted_rows", *flags.split(), release=release, codes=(1,))


def nova_manage_purge(databases: NovaDatabases) -> None:
    databases.run_manage("db", "purge", "--all-cells", "--before", _days_ago(90))


def pt_archiver(databases: NovaDatabases) -> None:
    """Run pt-archiver in bulk mode.

    It needs one run for each table, so it does not move an instance's rows together.
    """
    login = f"h={HOST},P={databases.server.port},u={USER},p={PASSWORD},A=utf8,L=yes"
    common = "--no-version-check --no-check-charset --nosafe-auto-increment --limit 1000 --commit-each --bulk-delete"
    for table in _API_TABLES:
        source = ["--source", f"{login},D={API},t={table}", "--where", f"instance_uuid IN {_GONE}"]
        run(["pt-archiver", *common.split(), *source, "--purge", "--primary-key-only"])
    for table, where in _TABLES.items():
        source = ["--source", f"{login},D=nova_cell1,t={table}", "--where", where]
        run(["pt-archiver", *common.split(), *source, "--dest", f"t=shadow_{table}", "--bulk-insert"])


def floor(databases: NovaDatabases) -> None:
    """Do the least possible work: one copy and one delete for each table, in one transaction, with no checks."""
    statements = [f"DELETE t FROM {API}.{table} t WHERE instance_uuid IN {_GONE}" for table in _API_TABLES]
    for table, where in _TABLES.items():
        columns = ", ".join(
            f"`{row['Field']}`" for row in databases.server.query(f"SHOW COLUMNS FROM nova_cell1.{table}")
        )
        statements.append(f"INSERT INTO shadow_{table} ({columns}) SELECT {columns} FROM {table} WHERE {where}")
        statements.append(f"DELETE t FROM {table} t WHERE {where}")
    databases.server.query(f"BEGIN; {'; '.join(statements)}; COMMIT", database="nova_cell1")


@contextmanager
def _hidden(databases: NovaDatabases, table: str) -> Iterator[None]:
    """Give a table the name of a shadow table for a while.

    Otherwise nova-manage stops at a table of a later release.
    """
    names = [(f"nova_{cell}.{table}", f"nova_{cell}.shadow_{table}") for cell in CELLS]
    databases.server.query("RENAME TABLE " + ", ".join(f"{name} TO {hidden}" for name, hidden in names))
    try:
        yield
    finally:
        databases.server.query("RENAME TABLE " + ", ".join(f"{hidden} TO {name}" for name, hidden in names))


def _days_ago(days: int) -> str:
    return f"{datetime.now(UTC) - timedelta(days):%Y-%m-%d}"
