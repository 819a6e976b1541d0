import json

import pytest

from tests.database.nova import LOCALLY, ago, new_uuid, once
from tests.lab.nova_databases import CELLS
from tests.lab.processes import free_port

PURGE, REPAIR = "instance_mapping_purge", "instance_mapping_repair"
BOLD = {"include_unknown": True, "older_than": "0"}


def outcomes(result):
    return {finding["instance_uuid"]: finding["outcome"] for finding in result["findings"]}


def mapped_cell(nova, uuid):
    (row,) = nova.sql("SELECT cell_id FROM instance_mappings WHERE instance_uuid = %s", uuid, cell="api")
    return row["cell_id"]


@pytest.mark.since(18)
def test_census_states(nova):
    building = nova.api_rows(new_uuid(), None)
    nova.insert("build_requests", "api", instance_uuid=building)
    expected = {
        nova.instance(): ("live", "cell1", "ok"),
        nova.instance(cell="cell0", vm_state="error"): ("live", "cell0", "ok"),
        nova.instance(vm_state="soft-delete", deleted_at=ago(70)): ("live", "cell1", "ok"),
        nova.instance(mapped_to="nothing"): ("live", "cell1", "missing"),
        nova.instance(mapped_to=None): ("live", "cell1", "no_cell"),
        nova.instance(mapped_to="cell2"): ("live", "cell1", "wrong_cell"),
        nova.instance(None, "cell2", "nothing", nova.archived()): ("live", "cell2", "wrong_cell"),
        nova.instance(None, "cell2", "nothing", nova.instance(70)): ("live", "cell2", "wrong_cell"),
        building: ("building", None, "no_cell"),
        nova.instance(1): ("deleted", "cell1", "ok"),
        nova.archived(cell="cell2"): ("archived", "cell2", "orphaned"),
        nova.archived(mapped_to="nothing"): ("archived", "cell1", "missing"),
        nova.api_rows(new_uuid(), "cell1", queued=True): ("archived", "cell1", "orphaned"),
        nova.api_rows(new_uuid(), None, queued=True): ("unknown", None, "no_cell"),
        nova.api_rows(new_uuid(), "cell1"): ("unknown", "cell1", "orphaned"),
        new_uuid(): ("unknown", None, "missing"),
    }
    result = nova.run("instance_info", instance_uuids=[uuid.upper() for uuid in expected], check_mode=True)
    assert [(i["uuid"], (i["state"], i["cell"], i["mapping"])) for i in result["instances"]] == list(expected.items())


def test_server_that_reaches_its_cell_during_the_census_is_alive(nova):
    uuid = nova.api_rows(new_uuid(), None)
    nova.insert("build_requests", "api", instance_uuid=uuid)

    def schedule():
        nova.instance(mapped_to="nothing", uuid=uuid)
        nova.sql("DELETE FROM build_requests", cell="api")

    with nova.through_proxy(once("FROM build_requests", schedule), "api") as proxied:
        assert nova.run("instance_info", instance_uuids=[uuid], **proxied)["instances"][0]["state"] == "live"


def test_cell_info_counts_the_backlog_and_names_a_dead_cell(nova):
    nova.instance(), nova.instance(3), nova.instance(70), nova.archived(400)
    nova.set_cell("cell2", database_connection=nova.server.url("nova_cell2", free_port()))
    result = nova.run("cell_info")
    _cell0, cell1, cell2 = result["cells"]
    assert cell1["instances"] == {"live": 1, "deleted": 2, "archived": 1}
    assert [list(ages.values()) for ages in cell1["backlog"].values()] == [[1, 0, 1, 0, 0], [0, 0, 0, 0, 1]]
    assert cell1["bytes"]["shadow"] > 0
    assert cell2["reachable"] is False
    assert result["unreadable"] == [cell2["error"]]


def test_only_the_archived_instances_rows_go(nova):
    live, deleted, archived, recent = nova.instance(), nova.instance(70), nova.archived(), nova.archived(0)
    result = nova.converge(PURGE, diff=True)
    assert [nova.api_count(uuid) for uuid in (live, deleted, archived, recent)] == [3, 3, 0, 3]
    assert outcomes(result) == {archived: "done", recent: "skipped"}
    assert result["diff"]["prepared"].startswith(
        f"purge_mapping:api_rows:{archived}: The instance is in a shadow table"
    )
    assert result["cells"][1]["counts"]["done"] == 1


def test_specs_whose_mapping_is_long_gone_go(nova):
    purged, archived, live, building = (
        nova.api_rows(new_uuid(), None),
        nova.archived(),
        nova.instance(),
        nova.api_rows(new_uuid(), None),
    )
    fresh = nova.api_rows(new_uuid(), None, days=0)
    nova.insert("build_requests", "api", instance_uuid=building)
    nova.sql("DELETE FROM instance_mappings", cell="api")
    nova.converge(PURGE, max_changes=0)
    assert [nova.api_count(uuid) for uuid in (purged, archived, live, building, fresh)] == [0, 0, 2, 2, 2]


def test_mappings_with_no_cell_are_kept_repaired_or_reported(nova):
    fresh, live, nothing = (
        nova.api_rows(new_uuid(), None, days=0),
        nova.instance(mapped_to=None),
        nova.api_rows(new_uuid(), None),
    )
    nova.insert("build_requests", "api", instance_uuid=fresh, created_at=ago(0))
    (finding,) = nova.converge(PURGE)["findings"]
    assert finding["instance_uuid"] == nothing
    assert finding["instance_state"] == "unknown"
    assert finding["outcome"] == "skipped"
    assert finding["reason_code"] == "unknown"
    assert outcomes(nova.converge(REPAIR)) == {live: "done"}
    assert outcomes(nova.converge(PURGE, **BOLD)) == {nothing: "done"}
    assert mapped_cell(nova, fresh) is None
    assert mapped_cell(nova, live) == CELLS["cell1"]


@pytest.mark.since(20)
@pytest.mark.parametrize("mapped_to", ["cell1", "cell2", None])
def test_cross_cell_resize_is_left_alone(nova, mapped_to):
    nova.instance(None, "cell2", "nothing", nova.instance(mapped_to=mapped_to), hidden=True)
    before = nova.snapshot()
    assert nova.run(PURGE, **BOLD)["findings"] == nova.run(REPAIR, **BOLD)["findings"] == []
    nova.run("archive_deleted", older_than="0")
    assert nova.snapshot() == before


def test_map_instances_bookmark_is_no_finding(nova):
    for marker in (new_uuid(), new_uuid().replace("-", " ")):
        nova.insert(
            "instance_mappings", "api", instance_uuid=marker, project_id="INSTANCE_MIGRATION_MARKER", created_at=ago(99)
        )
    assert nova.run(PURGE, **BOLD)["findings"] == nova.run(REPAIR, **BOLD)["findings"] == []
    assert nova.count("instance_mappings", "api") == 2


@pytest.mark.parametrize("outdated", [False, True])
def test_empty_or_outdated_cell_database_costs_no_mapping(nova, outdated):
    if outdated:
        nova.instance()
    lives_in_the_real_one = nova.api_rows(new_uuid(), "cell1", days=100)
    restorable = nova.api_rows(new_uuid(), "cell1", queued=True, days=99)
    assert [one["reason_code"] for one in nova.converge(PURGE, **BOLD)["findings"]] == ["doubt", "doubt"]
    assert nova.api_count(lives_in_the_real_one) == 3
    assert nova.api_count(restorable) == 3


def test_unknown_mapping_goes_on_request_once_the_cell_is_provably_newer(nova):
    nova.instance(created_at=ago(50))
    purged = nova.api_rows(new_uuid(), "cell1", days=100)
    assert outcomes(nova.run(PURGE)) == {purged: "skipped"}
    assert outcomes(nova.converge(PURGE, include_unknown=True)) == {purged: "done"}


@pytest.mark.parametrize("module", [PURGE, REPAIR])
@pytest.mark.parametrize("fault", ["dead", "no schema", "another cell's"])
def test_sweep_changes_nothing_when_a_cell_cannot_be_read(nova, module, fault):
    nova.archived(), nova.instance(mapped_to=None), nova.instance(cell="cell2", host="two")
    nova.insert("host_mappings", "api", host="two", cell_id=CELLS["cell2"])
    url = {
        "dead": nova.server.url("nova_cell0", free_port()),
        "no schema": nova.server.url("mysql"),
        "another cell's": nova.server.url("nova_cell2"),
    }[fault]
    before = nova.snapshot()
    result = nova.fail(module, cells=["cell1"], cell_database_urls={"cell0": url})
    assert result["msg"].startswith("Cell cell0: ")
    assert result["changed"] is False
    assert nova.snapshot() == before


@pytest.mark.since(20)
def test_cell_whose_first_server_is_arriving_by_a_resize_is_not_taken_for_another_cell(nova):
    nova.instance(None, "cell2", "nothing", nova.instance(host="one"), host="one", hidden=True)
    nova.insert("host_mappings", "api", host="one", cell_id=CELLS["cell1"])
    assert nova.run(REPAIR)["complete"] is True


def test_cap_changes_nothing_and_proven_orphans_do_not_count(nova):
    for _ in range(3):
        nova.archived(), nova.api_rows(new_uuid(), None)
    before = nova.snapshot()
    for check_mode in (True, False):
        result = nova.fail(PURGE, max_changes=2, check_mode=check_mode, **BOLD)
        assert result["msg"].startswith("3 findings would be fixed, and max_changes is 2")
        assert result["changed"] is False
        assert result["complete"] is False
        assert nova.snapshot() == before
    assert nova.run(PURGE, max_changes=3, **BOLD)["counts"]["done"] == 6


def test_scope_options_each_narrow_the_sweep(nova):
    first, second = nova.archived(), nova.archived(cell="cell2", project_id="other")

    def planned(**scope):
        return {
            uuid
            for uuid, outcome in outcomes(nova.run(PURGE, check_mode=True, **scope)).items()
            if outcome == "planned"
        }

    assert planned() == {first, second}
    assert planned(cells=["cell2"]) == planned(project_ids=["other"]) == planned(exclude_instances=[first]) == {second}
    assert planned(instance_uuids=[first]) == planned(only=[f"purge_mapping:api_rows:{first}"]) == {first}
    assert planned(instance_uuids=[]) == planned(project_ids=[]) == planned(only=[]) == set()
    assert nova.run(PURGE, instance_uuids=[first])["held_instances"] == [second]


def test_cells_that_are_not_chosen_are_still_consulted(nova):
    moved = nova.archived()
    nova.instance(None, "cell2", mapped_to="nothing", uuid=moved)
    assert nova.run(PURGE, cells=["cell1"], older_than="0")["findings"] == []
    assert nova.api_count(moved) == 3
    assert nova.run("instance_info", cells=["cell1"], instance_uuids=[moved])["instances"][0]["state"] == "live"


def test_only_says_what_is_no_longer_a_leftover(nova):
    live = nova.instance()
    (finding,) = nova.run(PURGE, only=[f"purge_mapping:api_rows:{live}", f"unbind_port:x:{live}"])["findings"]
    assert finding["outcome"] == "skipped"
    assert finding["instance_state"] == "live"
    assert nova.api_count(live) == 3


def test_long_lists_are_cut_in_the_result_only(nova, tmp_path):
    uuids = {nova.archived() for _ in range(3)}
    result = nova.run(PURGE, max_findings=1, findings_file=tmp_path / "all")
    assert len(result["findings"]) == 1
    assert result["counts"]["done"] == 3
    assert {json.loads(line)["instance_uuid"] for line in (tmp_path / "all").read_text().splitlines()} == uuids


def test_instance_that_comes_alive_after_the_search_keeps_its_rows(nova):
    revived, other = nova.archived(), nova.archived()
    revive = once("FROM shadow_instances", lambda: nova.instance(None, "cell0", "nothing", revived))
    with nova.through_proxy(revive, "cell2") as proxied:
        assert outcomes(nova.run(PURGE, **proxied)) == {revived: "skipped", other: "done"}
    assert nova.api_count(revived) == 3


def test_one_bad_row_does_not_block_the_rest(nova):
    uuids = [nova.archived() for _ in range(5)]
    nova.sql(
        "CREATE TRIGGER stuck BEFORE DELETE ON instance_mappings FOR EACH ROW "
        f"IF OLD.instance_uuid = '{uuids[2]}' THEN SIGNAL SQLSTATE '45000'; END IF",
        cell="api",
    )
    result = nova.fail(PURGE)
    assert uuids[2] in result["msg"]
    assert result["changed"] is True
    assert result["complete"] is True
    assert [nova.api_count(uuid) for uuid in uuids] == [0, 0, 3, 0, 0]


def test_mapping_of_an_instance_on_a_down_host_is_held(nova):
    nova.service("down", up=False)
    uuid = nova.archived(host="down", how=LOCALLY)
    assert nova.run(PURGE)["findings"][0]["reason_code"] == "guest_may_run"
    assert outcomes(nova.run(PURGE, hold_down_hosts=False)) == {uuid: "done"}


def test_each_kind_of_broken_mapping_is_mended(nova):
    """The server with no mapping has no request spec either. The missing request spec is the skipped finding."""
    broken = [nova.instance(mapped_to=cell) for cell in ("nothing", None, "cell2")]
    nova.insert("build_requests", "api", instance_uuid=broken[1])
    nova.instance(), nova.instance(70, mapped_to="nothing"), nova.instance(70, mapped_to="cell2")
    assert nova.converge(REPAIR)["counts"] == {"found": 5, "planned": 0, "done": 4, "skipped": 1, "failed": 0}
    assert [mapped_cell(nova, uuid) for uuid in broken] == [CELLS["cell1"]] * 3
    assert nova.count("build_requests", "api") == 0


def test_build_in_the_conductors_hands_is_left_alone_at_any_age(nova):
    uuid = nova.instance(mapped_to=None, vm_state="building", created_at=ago(minutes=5))
    nova.insert("build_requests", "api", instance_uuid=uuid)
    assert nova.converge(REPAIR, **BOLD)["findings"] == []


def test_build_request_that_never_reached_a_cell_is_reported(nova):
    uuid = nova.api_rows(new_uuid(), None)
    nova.insert("build_requests", "api", instance_uuid=uuid, created_at=ago(2))
    result = nova.converge(REPAIR)
    assert [(f["kind"], f["action"], f["outcome"]) for f in result["findings"]] == [
        ("stuck_build_request", "report", "skipped")
    ]


def test_mapping_that_changes_before_the_write_is_not_overwritten(nova):
    uuid = nova.instance(mapped_to=None)
    move = once("^BEGIN", lambda: nova.sql("UPDATE instance_mappings SET cell_id = %s", CELLS["cell2"], cell="api"))
    with nova.through_proxy(move, "api") as proxied:
        result = nova.run(REPAIR, **proxied)
    assert outcomes(result) == {uuid: "skipped"}
    assert result["changed"] is False
    assert mapped_cell(nova, uuid) == CELLS["cell2"]


@pytest.mark.parametrize("module", [PURGE, REPAIR])
def test_sweep_does_not_begin_while_a_cell_cannot_be_read_even_with_nothing_to_fix(nova, module):
    nova.set_cell("cell2", database_connection=nova.server.url("nova_cell2", free_port()))
    assert nova.fail(module, only=[], cells=["cell1"])["changed"] is False
