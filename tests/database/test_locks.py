"""No statement waits for, or locks, a row that it will not change."""

import re
from contextlib import contextmanager

import pytest

from tests.database.nova import API_TABLES, CHILDREN, ago
from tests.lab.nova_databases import API
from tests.lab.seed import seed

ARCHIVE, PURGE, MAPPINGS = "archive_deleted", "shadow_purge", "instance_mapping_purge"
LOCKING = re.compile(r"^(DELETE|UPDATE|INSERT .* SELECT) |FOR UPDATE\s*$")


def tables(nova):
    return [name for name in nova.snapshot() if not name.endswith(("cell_mappings", "instance_groups"))]


@contextmanager
def holding(nova, rows):
    """Lock rows in another session. `rows` has the ids for each table, or the server UUIDs for the table `tags`."""
    with nova.server.connect() as rival, rival.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        cursor.execute("BEGIN")
        for table, keys in rows.items():
            column = "resource_id" if table.endswith(".tags") else "id"
            for key in keys:
                cursor.execute(f"SELECT * FROM {table} WHERE {column} = %s FOR UPDATE", [key])
        yield


def keys(nova):
    def of(table):
        column = "resource_id" if table.endswith(".tags") else "id"
        return {row["k"] for row in nova.sql(f"SELECT {column} k FROM {table}")}

    return {table: of(table) for table in tables(nova)}


def mislead(nova, rows):
    """Change the server's statistics, so that they say that every table has this many rows."""
    names = ", ".join(tables(nova))
    nova.sql(f"ANALYZE TABLE {names}")
    nova.sql(
        f"UPDATE mysql.innodb_table_stats SET n_rows = {rows}, clustered_index_size = 1 "
        f"WHERE database_name LIKE 'nova%'; FLUSH TABLES {names}"
    )


def plant(nova, live, dead):
    """Insert live and deleted instances in turns, so that each deleted row is next to a live row."""
    uuids = {None: [], 70: []}
    for number in range(max(live, dead)):
        for age in [None] * (number < live) + [70] * (number < dead):
            uuids[age].append(uuid := nova.instance(age))
            nova.insert("tags", resource_id=uuid, tag="a")
    return uuids[None], uuids[70]


def live_rows(nova, uuids):
    owned = {f"nova_cell1.{table}": "instance_uuid" for table in (*CHILDREN, "virtual_interfaces", "instance_actions")}
    owned |= {f"{API}.{table}": "instance_uuid" for table in API_TABLES}
    owned |= {f"nova_cell1.{table}": "uuid" for table in ("instances", "instance_id_mappings")}
    rows = {
        table: [row["id"] for row in nova.sql(f"SELECT id FROM {table} WHERE {column} IN %s", uuids)]
        for table, column in owned.items()
    }
    return {**rows, "nova_cell1.tags": uuids}


@pytest.mark.parametrize(("live", "dead", "believed"), [(1, 2, None), (1, 60, None), (30, 30, 1), (2, 30, 10**9)])
def test_archive_waits_for_no_live_row_whatever_the_sizes_and_statistics(nova, live, dead, believed):
    living, _dead = plant(nova, live, dead)
    rows = live_rows(nova, living)
    nova.insert("instance_metadata", instance_uuid=living[0], deleted=1, deleted_at=ago(70))
    if believed:
        mislead(nova, believed)
    with holding(nova, rows):
        result = nova.run(ARCHIVE)
    assert result["counts"]["instances"] == dead
    assert result["cells"][1]["tables"]["instance_metadata"] == 1


def test_purges_repair_trim_and_undo_wait_for_no_row_that_stays(nova, tmp_path):
    kept, live, marked = nova.archived(10, mapped_to="nothing"), nova.instance(), []
    nova.insert("instance_actions", instance_uuid=live, action="reboot", created_at=ago(1))
    staying = keys(nova)
    for _ in range(20):
        nova.archived(100), marked.append(nova.instance(mapped_to="nothing"))
        nova.api_rows(marked[-1], "cell1", queued=True)
        nova.insert("instance_actions", instance_uuid=live, action="reboot", created_at=ago(400))
    mislead(nova, 1)
    with holding(nova, staying):
        assert nova.run(MAPPINGS, journal=tmp_path / "journal")["counts"]["done"] == 20
        assert nova.run("journal_restore", journal=tmp_path / "journal")["counts"]["done"] == 60
        assert nova.run("instance_mapping_repair")["counts"]["failed"] == 0
        assert nova.run(PURGE)["counts"]["instances"] == 20
        assert nova.run("history_trim", keep=1)["counts"]["actions"] == 20
    assert nova.place(kept) == "shadow"


@pytest.mark.slow
def test_every_statement_that_locks_has_a_plan_that_looks_its_rows_up(nova):
    """Nearly all rows are removed, in lists of thousands. The server is then most likely to choose a table scan."""
    seed(nova.server, "cell1", 1500, 0.98)
    nova.sql("INSERT INTO tags SELECT uuid, 'stale' FROM instances WHERE deleted <> 0")
    dead = "SELECT uuid FROM nova_cell1.instances WHERE deleted <> 0"
    nova.sql(f"UPDATE instance_mappings SET cell_id = NULL WHERE id MOD 2 AND instance_uuid IN ({dead})", cell="api")
    plans = {}

    def explain(database):
        def hook(text):
            for statement in filter(LOCKING.search, text.split(";")):
                if re.search(r"IN \(\d+\)", statement):  # EXPLAIN of a single-row lookup would lock that row
                    continue
                with nova.server.connect(database) as connection, connection.cursor() as cursor:
                    if "MariaDB" in connection.server_version:
                        cursor.execute("SET in_predicate_conversion_threshold = 0")  # our own sessions set this too
                    cursor.execute(f"EXPLAIN {statement}")
                    names = [column[0] for column in cursor.description]
                    for row in (dict(zip(names, row, strict=True)) for row in cursor):
                        if row["table"] == "t":
                            plans.setdefault((row["type"], row["key"]), []).append(statement[:80])

        return hook

    with (
        nova.through_proxy(explain("nova_cell1")) as cell,
        nova.through_proxy(explain(API), "api") as api,
    ):
        for module in (ARCHIVE, MAPPINGS, PURGE):
            assert nova.run(module, older_than="0", **({} if module == MAPPINGS else {"workers": 1}), **cell, **api)[
                "changed"
            ]
    assert sum(map(len, plans.values())) > 100
    assert {plan: some[0] for plan, some in plans.items() if plan[0] not in ("const", "range", "ref")} == {}
    assert {key for _type, key in plans} == {"PRIMARY"}
