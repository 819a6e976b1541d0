"""Many cells, many findings, much free space, and a schema that changes."""

import threading

import pytest

from tests.database.nova import new_uuid, once
from tests.lab.commands import passed, report

ARCHIVE = "archive_deleted"
MORE_CELLS = 60


@pytest.fixture
def many_cells(nova):
    """Add many empty cells. They have only the tables that a module needs if it does not archive those cells."""
    names = [f"extra{number}" for number in range(MORE_CELLS)]
    for name in names:
        views = (
            f"CREATE VIEW {name}.{t} AS SELECT * FROM nova_cell0.{t}"
            for t in ("instances", "shadow_instances", "services")
        )
        nova.server.query(f"CREATE DATABASE {name}; {'; '.join(views)}")
        url = nova.server.url(name)
        nova.insert("cell_mappings", "api", uuid=new_uuid(), name=name, database_connection=url, disabled=False)
    yield
    nova.server.query("; ".join(f"DROP DATABASE {name}" for name in names))


@pytest.mark.usefixtures("many_cells")
@pytest.mark.parametrize("allowed", [100, 5])
def test_cells_on_one_server_share_a_few_connections(nova, allowed):
    user = f"few{allowed}"
    nova.sql(f"CREATE USER IF NOT EXISTS {user} IDENTIFIED BY 'w' WITH MAX_USER_CONNECTIONS {allowed}")
    nova.sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON *.* TO {user}")
    old, elsewhere, twin = nova.instance(70), nova.instance(70, "cell2"), nova.instance(70)
    nova.instance(None, "cell2", "nothing", twin)
    nova.archived()
    login, counts, done = {"database_parameters": {"user": user, "password": "w"}}, [], threading.Event()

    def count():
        while not done.wait(0.01):
            counts.append(
                nova.server.value("SELECT COUNT(*) FROM information_schema.processlist WHERE user = %s", user)
            )

    counter = threading.Thread(target=count)
    counter.start()
    try:
        assert nova.run(ARCHIVE, cells=["cell1", "cell2"], **login)["counts"]["instances"] == 3
        assert nova.run("instance_mapping_purge", **login)["counts"]["done"] == 1
    finally:
        done.set()
        counter.join()
    # Eight may be idle while 16 readers connect, and the server lists a closed connection for a moment longer.
    assert 0 < max(counts) <= 32
    assert nova.place(old) == "shadow"
    assert nova.place(elsewhere, "cell2") == "shadow"
    assert nova.place(twin, "cell2") == "main"
    assert nova.api_count(twin) == 3


def test_column_that_is_added_during_a_run_stops_it_and_is_copied_by_the_next(nova):
    uuid = nova.instance(70)
    add = "".join(f"ALTER TABLE {table} ADD note VARCHAR(9);" for table in ("instance_extra", "shadow_instance_extra"))
    upgrade = once("^BEGIN", lambda: nova.sql(f"{add} UPDATE instance_extra SET note = 'new'"))
    with nova.through_proxy(upgrade) as proxied:
        assert "the columns of instance_extra changed during the run" in nova.fail(ARCHIVE, **proxied)["msg"]
    assert nova.place(uuid) == "main"
    assert nova.api_count(uuid) == 3
    nova.run(ARCHIVE)
    assert nova.sql("SELECT note FROM shadow_instance_extra") == [{"note": "new"}]


@pytest.mark.slow
@pytest.mark.own_server
@pytest.mark.extra
def test_report_counts_all_findings_that_are_left_alone_and_lists_a_thousand_alike(nova, tmp_path):
    nova.sql(
        "INSERT INTO instance_mappings (instance_uuid, project_id, created_at) "
        "SELECT UUID(), 'p', '2020-01-01' FROM seq_1_to_5000",
        cell="api",
    )
    nova.archived(10)
    passed(nova.playbook("audit", tmp_path))
    audit = report(tmp_path, "audit")
    assert audit["totals"]["skipped"] == 5000
    assert audit["totals"]["planned"] == 1
    assert len(audit["findings"]) == 1001
    assert audit["findings"][-1]["more_like_it"] == 4000
    assert "This page leaves out 3,000 of them." in (tmp_path / "reports/audit-latest.html").read_text()
    assert 'outcome="skipped"} 5000' in (tmp_path / "reports/nova_cleanup_audit.prom").read_text()
    assert "Needs a person: 5,000 orphaned" in passed(
        nova.playbook("run", tmp_path, plan=tmp_path / "reports/audit-latest.json")
    )
    assert report(tmp_path)["totals"]["done"] == 1


@pytest.mark.slow
def test_reclaimable_bytes_are_near_what_a_rebuild_gives_back(nova, tmp_path):
    def estimate():
        nova.sql("ANALYZE TABLE shadow_instance_faults")
        (cell,) = nova.run("cell_info", cells=["cell1"])["cells"]
        return cell["tables"]["shadow_instance_faults"]["reclaimable"]

    file = nova.server.folder / "data/nova_cell1/shadow_instance_faults.ibd"
    nova.sql("ALTER TABLE shadow_instance_faults FORCE")
    nova.insert("shadow_instance_faults", details="x" * 2000)
    for _ in range(16):
        nova.sql("INSERT INTO shadow_instance_faults (code, details) SELECT code, details FROM shadow_instance_faults")
    assert estimate() == 0
    nova.sql("DELETE FROM shadow_instance_faults WHERE id MOD 4")
    estimated, before = estimate(), file.stat().st_size
    passed(nova.playbook("audit", tmp_path, "--tags=mapping_repair"))
    assert file.stat().st_size == before
    assert report(tmp_path, "audit")["cells"][1]["bytes"]["reclaimable"] > estimated / 2
    assert "Reclaimable in cell1" in (tmp_path / "reports/audit-latest.html").read_text()
    nova.sql("OPTIMIZE TABLE shadow_instance_faults")
    assert 0.6 < estimated / (before - file.stat().st_size) < 1.4
    assert estimate() < estimated / 5
