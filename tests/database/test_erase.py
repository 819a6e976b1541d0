"""An erasure, a project as the subject, and the list of purged servers."""

import csv
import getpass
import json
import socket

import pytest

from tests.database.nova import BY_SQL, ago, held, once
from tests.database.plays import controllers
from tests.lab.commands import passed, report
from tests.lab.sql_proxy import Fault

PROJECT, SECRET = "0123456789abcdef0123456789abcdef", "Jane Roe"
OURS = {"project_id": PROJECT, "display_name": SECRET, "user_id": "user-jane"}
ERASE = {"subject": PROJECT, "erase": True}


def policy(nova, folder, more=""):
    (folder / "policy.conf").write_text(f"[nova_cleanup]\narchive_older_than = 62d\npurge_older_than = 365d\n{more}")
    return [nova.databases.config, folder / "policy.conf"]


def listed(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["instance_uuid"]: row for row in csv.DictReader(file)}


def test_project_as_subject_keeps_the_ages_and_touches_no_other_project(nova):
    old, young, other = nova.instance(100, **OURS), nova.instance(10, **OURS), nova.instance(100)
    nova.converge("archive_deleted", subject=f" Project:{PROJECT.upper()}")
    assert [nova.place(one) for one in (old, young, other)] == ["shadow", "main", "main"]
    assert "Only the role looks up names" in nova.fail("shadow_purge", subject="project:shop")["msg"]


def test_erasure_waives_ages_but_no_hold_and_leaves_live_servers_deleted_rows(nova, tmp_path):
    gone, kept = nova.instance(1, **OURS), nova.instance(1, **OURS)
    nova.service("down", up=False)
    guest = nova.instance(1, host="down", how=BY_SQL, **OURS)
    alive, other = nova.instance(**OURS), nova.instance(900)
    nova.insert("block_device_mapping", instance_uuid=alive, deleted=1, deleted_at=ago(900))
    before = nova.rows_of(alive)
    result = nova.converge(
        "archive_deleted", nova_config=policy(nova, tmp_path, f"exclude_instances = {kept}"), **ERASE
    )
    assert held(result) == {kept: "excluded", guest: "guest_may_run"}
    assert [nova.place(one) for one in (gone, kept, guest, other)] == ["gone", "main", "main", "main"]
    assert nova.api_count(gone) == 0
    assert nova.rows_of(alive) == before


@pytest.mark.parametrize("module", ["archive_deleted", "shadow_purge", "instance_mapping_purge"])
def test_erasure_without_a_subject_changes_nothing(nova, module):
    nova.instance(900), nova.archived(900)
    before = nova.state()
    assert "erase needs a subject" in nova.fail(module, erase=True)["msg"]
    assert nova.state() == before


def test_erasure_waits_while_a_cell_cannot_be_read(nova):
    server = nova.instance(1, **OURS)
    nova.fail("archive_deleted", cell_database_urls={"cell2": "x"}, **ERASE)
    assert nova.place(server) == "main"


@pytest.mark.parametrize("module", ["archive_deleted", "shadow_purge"])
def test_list_names_a_server_whose_delete_had_to_be_repeated_once(nova, tmp_path, module):
    server = (nova.instance if module == "archive_deleted" else nova.archived)(100, display_name="web")
    ages = {"discard_older_than": "90d"} if module == "archive_deleted" else {}
    with nova.through_proxy(once("^COMMIT", lambda: Fault.CUT_AFTER)) as proxy:
        nova.run(module, findings_file=tmp_path / "list", **ages, **proxy)
    (line,) = map(json.loads, (tmp_path / "list").read_text().splitlines())
    assert (line["uuid"], line["name"], line["deleted_at"][:10]) == (server, "web", f"{ago(100):%Y-%m-%d}")


@pytest.mark.slow
@pytest.mark.own_server
def test_one_command_erases_what_its_audit_named_and_writes_no_name(nova, tmp_path):
    servers = [nova.instance(1, **OURS), nova.archived(70, "cell2", **OURS), nova.instance(2, **OURS)]
    nova.insert("shadow_instance_actions", id=9999, instance_uuid=servers[2], user_id="user-jane", created_at=ago(3))
    kept, alive, other = nova.instance(1, **OURS), nova.instance(mapped_to=None, **OURS), nova.archived(900)
    nova.sql("UPDATE request_specs SET spec = %s", SECRET, cell="api")
    state, config = tmp_path / "state", policy(nova, tmp_path)
    given = {"nova_config": config, "export_dir": state / "export", "exclude_instances": [kept], **ERASE}
    hosts = controllers(tmp_path, one={"cells": ["cell0", "cell1"]}, two={"cells": ["cell2"]})
    before = nova.state()
    assert "changed=1" not in passed(nova.playbook("audit", state, *hosts, hosts="all", **given))
    assert nova.state() == before
    assert listed(state / "reports/subject-audit-latest.servers.csv").keys() == set(servers)
    output = passed(nova.playbook("run", state, *hosts, hosts="all", **given))
    assert [nova.place(one, cell) for one, cell in zip(servers, ("cell1", "cell2", "cell1"), strict=True)] == [
        "gone"
    ] * 3
    assert sum(map(nova.api_count, servers)) == 0
    assert [nova.place(one) for one in (kept, alive, other)] == ["main", "main", "shadow"]
    assert nova.api_count(other) == 3
    assert nova.run("instance_info", instance_uuids=[alive])["instances"][0]["mapping"] == "no_cell"
    purged = listed(state / "reports/subject-run-latest.servers.csv")
    assert purged.keys() == set(servers)
    assert (purged[servers[1]]["project_id"], purged[servers[1]]["deleted_on"]) == (PROJECT, f"{ago(70):%Y-%m-%d}")
    for said in ("The records of 1 deleted server", "1 server still alive", "Key pairs", "Our own older reports"):
        assert f"Not erased: {said}" in output
    files = [path for path in state.rglob("*") if path.is_file()]
    assert {path.parent.name for path in files} == {"reports", "journals", "export"}
    assert [path for path in files if "jane" in path.read_text().lower()] == []
    (entry,) = map(json.loads, next(state.glob("journals/*")).read_text().splitlines())
    for who in (entry["run_by"], report(state, "subject-run")["run_by"]):
        assert (who["user"], who["host"]) == (getpass.getuser(), socket.gethostname())


@pytest.mark.slow
@pytest.mark.own_server
def test_role_erases_nothing_by_a_servers_name_or_behind_a_closed_gate(nova, tmp_path):
    server = nova.instance(1, **OURS)
    assert "erase needs a" in nova.playbook("run", tmp_path, subject=SECRET, erase=True).stdout
    assert not list(tmp_path.glob("reports/*"))
    assert "would be deleted permanently" in nova.playbook("run", tmp_path, max_purge=0, **ERASE).stdout
    assert nova.place(server) == "shadow"
