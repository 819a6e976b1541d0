import json
import time
from functools import partial

import pytest

from tests.cloud.lab import TEARDOWN, by_instance
from tests.database.nova import new_uuid
from tests.lab import services
from tests.lab.config import SQL
from tests.lab.http_faults import failing, meanwhile, sdk_requests
from tests.lab.processes import LabError
from tests.lab.tenant import GONE

VOLUMES = "shelved_volume_cleanup"
BOLD = {"delete_volumes": True, "include_unknown": True}


def leaked(lab, **options):
    volume = lab.new_volume()
    uuid = lab.boot(volume, **options)
    lab.delete(uuid, leaking=["volumes"])
    return uuid, volume


def test_dead_shelved_servers_volume_boots_again_and_live_look_alikes_keep_theirs(lab):
    volumes = [lab.new_volume() for _ in range(3)]
    dead, shelved, errored = servers = [lab.boot(volume) for volume in volumes]
    for uuid in servers:
        lab.shelve(uuid)
    for uuid in (dead, errored):
        lab.break_server(uuid)
    with services.stopped("cinder-api"):
        lab.delete(dead)
    assert [lab.volume_status(volume) for volume in volumes] == ["reserved"] * 3
    assert by_instance(lab.run(VOLUMES, older_than="1h"), "reason_code") == {dead: "too_recent"}
    with sdk_requests("cinder") as requests:
        assert by_instance(lab.converge(VOLUMES, **BOLD), "action") == {dead: "release_volume"}
    assert [r["request"].split("/")[2] for r in requests if not r["request"].startswith("GET")] == ["attachments"]
    assert not any(request["service_token"] for request in requests)
    assert [lab.volume_status(volume) for volume in volumes] == ["available", "reserved", "reserved"]
    lab.boot(volumes[0], cell=2)
    lab.act(shelved, "unshelve", "ACTIVE")


def test_connected_volume_is_torn_down_and_its_secrets_stay_out_of_the_journal(lab, tmp_path):
    _uuid, volume = leaked(lab, delete_on_termination=True)
    assert lab.volume_status(volume) == "in-use"
    result = lab.converge(VOLUMES, journal=tmp_path / "journal")
    assert lab.volume_status(volume) == "available"
    assert lab.backend_calls(volume) == TEARDOWN
    assert "chap-secret" not in json.dumps(result) + (tmp_path / "journal").read_text()
    (entry,) = lab.run("journal_restore", journal=tmp_path / "journal")["irreversible"]
    assert entry["id"] == result["findings"][0]["id"]


def test_only_volumes_meant_to_go_with_their_server_are_deleted(lab):
    _, archived = leaked(lab, delete_on_termination=True)
    lab.run("archive_deleted")
    _, asked = leaked(lab, delete_on_termination=True, cell=2)
    _, not_asked = leaked(lab)
    _, snapshotted = leaked(lab, delete_on_termination=True)
    lab.call("cinder", "POST", "/snapshots", {"snapshot": {"volume_id": snapshotted, "force": True}}, as_user=True)
    other_record, stale = leaked(lab, delete_on_termination=True)
    SQL.query(
        "UPDATE nova_cell1.block_device_mapping SET attachment_id = %s WHERE instance_uuid = %s",
        new_uuid(),
        other_record,
    )
    # The user detached this volume, and the attachment leaked during the detach.
    detached, owner = lab.new_volume(), lab.boot()
    lab.attach_volume(owner, detached, delete_on_termination=True)
    lab.shelve(owner)
    with failing("cinder", "^DELETE .*/attachments/"):
        lab.call("nova", "DELETE", f"/servers/{owner}/os-volume_attachments/{detached}")
    lab.delete(owner)
    result = lab.converge(VOLUMES, delete_volumes=True)
    for volume in (archived, asked):
        lab.wait_for_volume(volume, GONE)
    assert [lab.volume_status(volume) for volume in (not_asked, snapshotted, stale, detached)] == ["available"] * 4
    assert sum("has snapshots" in finding["evidence"] for finding in result["findings"]) == 1


@pytest.mark.extra
def test_volume_that_its_owner_took_back_is_released_and_never_deleted(lab):
    reset, used_since, given_away = volumes = [leaked(lab, delete_on_termination=True)[1] for _ in range(3)]
    lab.call("cinder", "POST", f"/volumes/{reset}/action", {"os-reset_status": {"status": "available"}})
    SQL.query("UPDATE cinder.volumes SET updated_at = updated_at + INTERVAL 1 DAY WHERE id = %s", used_since)
    SQL.query("UPDATE cinder.volumes SET project_id = %s WHERE id = %s", lab.admin.current_project_id, given_away)
    assert list(by_instance(lab.run(VOLUMES, delete_volumes=True), "action").values()) == ["release_volume"] * 3
    assert [lab.volume_status(volume) for volume in volumes] == ["available"] * 3


@pytest.mark.extra
def test_volume_whose_release_outlasts_the_budget_is_still_deleted_and_the_next_run_goes_on(lab):
    volumes = [leaked(lab, delete_on_termination=True)[1] for _ in range(2)]
    sweep = partial(lab.run, VOLUMES, delete_volumes=True, workers=1)
    result = meanwhile("cinder", "^DELETE .*/attachments/", partial(sweep, max_runtime="8s"), partial(time.sleep, 8))
    assert not result["complete"]
    assert result["counts"]["done"] == 1
    assert result["left"] == 1
    assert len(result["held_instances"]) == 1
    lab.wait_for_volume(result["findings"][0]["details"]["volume_id"], GONE)
    assert sweep()["counts"]["done"] == 1
    for volume in volumes:
        lab.wait_for_volume(volume, GONE)


def test_nfs_attachment_that_cinder_cannot_show_is_released(lab):
    attachment = lab.reserve(volume := lab.new_volume(), new_uuid())
    marked = "INSERT INTO cinder.volume_admin_metadata SET volume_id = %s, `key` = 'format', value = 'raw', deleted = 0"
    SQL.query(f"{marked}; UPDATE cinder.volume_attachment SET connection_info = NULL", volume)
    with pytest.raises(LabError, match=": 400 "):
        lab.call("cinder", "GET", f"/attachments/{attachment}")
    lab.run(VOLUMES, include_unknown=True)
    assert lab.volume_status(volume) == "available"


def test_volume_that_cinder_will_not_delete_is_reported(lab):
    uuid, volume = leaked(lab, delete_on_termination=True)
    SQL.query("UPDATE cinder.services SET frozen = 1")
    try:
        result = lab.fail(VOLUMES, delete_volumes=True)
    finally:
        SQL.query("UPDATE cinder.services SET frozen = 0")
    assert "The volume is released, but Cinder will not delete it" in result["msg"]
    assert result["changed"] is True
    assert result["held_instances"] == [uuid]
    assert lab.volume_status(volume) == "available"


def test_server_deleted_before_it_reached_a_cell_is_unknown(lab):
    """A server that is still building counts as alive."""
    volume = lab.new_volume()
    with services.frozen("nova-conductor"):
        uuid = lab.boot(volume, delete_on_termination=True, until=None)
        assert lab.run(VOLUMES, **BOLD)["findings"] == []
        lab.delete(uuid, leaking=["volumes"])
        result = lab.converge(VOLUMES, delete_volumes=True)
        assert by_instance(result, "instance_state") == {uuid: "unknown"}
        assert result["held_instances"] == [uuid]
        assert lab.volume_status(volume) == "reserved"
        lab.converge(VOLUMES, **BOLD)
    assert lab.volume_status(volume) == "available"
    # When this boot ends, the conductor has also processed the earlier build.
    lab.boot()


def test_volume_that_now_serves_another_server_stays_with_it(lab):
    """One volume is reused after its release. Another is shared while the deleted server's attachment still exists."""
    _, reused = leaked(lab, delete_on_termination=True)
    lab.run(VOLUMES)
    shared = lab.new_volume(kind="shared")
    live, dead = lab.boot(reused), lab.boot(shared, delete_on_termination=True, cell=2)
    lab.attach_volume(live, shared)
    lab.delete(dead, leaking=["volumes"])
    assert by_instance(lab.converge(VOLUMES, **BOLD), "action") == {dead: "release_volume"}
    for volume in (reused, shared):
        assert lab.volume_status(volume) == "in-use"
        assert [a["instance"] for a in lab.attachments(volume)] == [live]
    assert lab.backend_calls(shared) == ["terminate_connection compute2", "remove_export"]


def test_delete_that_times_out_and_then_finds_nothing_is_a_success(lab):
    uuid, volume = leaked(lab)
    with failing("cinder", "^DELETE .*/attachments/", 504, once=True, after_effect=True):
        result = lab.run(VOLUMES)
    assert by_instance(result) == {uuid: "done"}
    assert result["changed"] is True
    assert lab.volume_status(volume) == "available"
    assert not lab.run(VOLUMES)["changed"]


def test_every_page_is_read_and_one_bad_attachment_does_not_block_the_rest(lab):
    volumes = [lab.new_volume() for _ in range(services.LOW_PAGE_LIMIT + 2)]
    attachments = [lab.reserve(volume, new_uuid()) for volume in volumes]
    glances = lab.new_volume()
    lab.reserve(glances, None)
    assert "6 findings would be fixed" in lab.fail(VOLUMES, max_changes=5, **BOLD)["msg"]
    assert lab.run(VOLUMES, project_ids=["another"], **BOLD)["findings"] == []
    with failing("cinder", f"^DELETE .*/{attachments[3]}"):
        result = lab.fail(VOLUMES, project_ids=[lab.project_id], **BOLD)
    assert attachments[3] in result["msg"]
    assert result["changed"] is True
    assert result["counts"]["done"] == 5
    assert [lab.volume_status(volume) for volume in (volumes[3], glances)] == ["reserved"] * 2


@pytest.mark.extra
def test_paging_survives_the_loss_of_its_marker(lab):
    attachments = [lab.reserve(lab.new_volume(), new_uuid()) for _ in range(services.LOW_PAGE_LIMIT + 2)]
    marker = lab.call("cinder", "GET", "/attachments?all_tenants=1")["attachments"][-1]["id"]
    result = meanwhile(
        "cinder", "marker=", lambda: lab.run(VOLUMES), lambda: lab.call("cinder", "DELETE", f"/attachments/{marker}")
    )
    assert {finding["resource"] for finding in result["findings"]} == set(attachments) - {marker}


@pytest.mark.extra
def test_volume_that_cinder_is_busy_with_is_left(lab):
    _, volume = leaked(lab)
    SQL.query("UPDATE cinder.volumes SET status = 'backing-up'")
    assert lab.run(VOLUMES)["findings"][0]["reason_code"] == "busy"
    assert len(lab.attachments(volume)) == 1


@pytest.mark.parametrize("answer", [None, 404, 503])
def test_nothing_is_released_on_the_databases_word_alone(lab, answer):
    """Our copy of the cell says that the server is deleted, but Nova's API shows it, or only a proxy answers."""
    volume = lab.new_volume()
    uuid = lab.boot(volume)
    lab.shelve(uuid)
    tables = [row["Tables_in_nova_cell1"] for row in SQL.query("SHOW TABLES FROM nova_cell1")]
    SQL.query(
        "CREATE OR REPLACE DATABASE wrong;"
        + "".join(f"CREATE TABLE wrong.{table} AS SELECT * FROM nova_cell1.{table};" for table in tables)
        + "UPDATE wrong.instances SET deleted = id"
    )
    with failing("nova", "^GET .*/servers/" if answer else "^$", answer or 0):
        result = lab.attempt(VOLUMES, cell_database_urls={"cell1": SQL.url("wrong")})
    assert by_instance(result) == {uuid: "failed" if answer else "skipped"}
    assert lab.volume_status(volume) == "reserved"


@pytest.mark.extra
def test_half_made_attachment_that_a_live_neighbour_may_share_stays_until_that_one_is_gone(lab):
    volume, dead, live = lab.new_volume(kind="shared"), lab.boot(), lab.boot()
    with failing("cinder", "^(DELETE .*/attachments/|POST .*/attachments/.*/action)"):
        lab.attach_volume(dead, volume)
    lab.delete(dead, leaking=["volumes"])
    assert [one["status"] for one in lab.attachments(volume)] == ["attaching"]
    lab.call("cinder", "POST", f"/volumes/{volume}/action", {"os-reset_status": {"status": "available"}})
    lab.attach_volume(live, volume)
    result = lab.converge(VOLUMES, **BOLD)
    assert by_instance(result, "reason_code") == {dead: "needs_person"}
    assert live in by_instance(result, "reason")[dead]
    assert lab.backend_calls(volume) == []
    assert result["held_instances"] == [dead]
    lab.delete(live, leaking=["volumes"])
    assert by_instance(lab.converge(VOLUMES)) == {dead: "done", live: "done"}
    assert lab.backend_calls(volume) == TEARDOWN * 2


def test_attachment_stays_for_a_live_server_on_its_host_that_has_lost_its_own(lab):
    volume, dead, live = lab.new_volume(kind="shared"), lab.boot(), lab.boot()
    for uuid in (dead, live):
        lab.attach_volume(uuid, volume)
    lab.delete(dead, leaking=["volumes"])
    assert by_instance(lab.run(VOLUMES), "action") == {dead: "report"}
    SQL.query("DELETE FROM cinder.volume_attachment WHERE instance_uuid = %s", live)
    assert by_instance(lab.run(VOLUMES), "action") == {dead: "report"}
    assert lab.backend_calls(volume) == []
    assert lab.volume_status(volume) == "in-use"


@pytest.mark.extra
def test_volume_in_error_is_reported_and_stays_so(lab):
    uuid, volume = leaked(lab, delete_on_termination=True)

    def reset(status):
        lab.call("cinder", "POST", f"/volumes/{volume}/action", {"os-reset_status": {"status": status}})

    for status in ("error", "error_deleting"):
        reset(status)
        result = lab.run(VOLUMES, older_than="1h", **BOLD)
        assert by_instance(result, "reason_code") == {uuid: "needs_person"}
        assert not lab.run(VOLUMES, **BOLD)["changed"]
        assert lab.volume_status(volume) == status
        assert lab.backend_calls(volume) == []
        assert result["held_instances"] == [uuid]
    reset("in-use")
    lab.run(VOLUMES)
    assert lab.volume_status(volume) == "available"
    assert lab.backend_calls(volume) == TEARDOWN


@pytest.mark.extra
def test_volume_on_a_retired_backend_is_reported_at_once_and_the_others_are_released(lab):
    volumes = stuck, reserved, _sound = [lab.new_volume() for _ in range(3)]
    servers = [lab.boot(volume) for volume in volumes]
    lab.shelve(servers[1])
    for uuid in servers:
        lab.delete(uuid, leaking=["volumes"])
    SQL.query("UPDATE cinder.volumes SET host = 'cinder@retired#pool' WHERE id IN %s", [stuck, reserved])
    result = lab.converge(VOLUMES)
    assert by_instance(result, "reason_code") == dict(zip(servers, ["backend_down", None, None], strict=True))
    assert "cinder@retired" in by_instance(result, "reason")[servers[0]]


def test_what_another_run_frees_just_before_our_write_is_skipped(lab):
    lab.delete(uuid := lab.boot(lab.new_volume()), leaking=["volumes", "allocations"])
    for service, write, module in (("cinder", "^DELETE", VOLUMES), ("placement", "^PUT", "allocation_cleanup")):
        run = partial(lab.run, module)
        second = meanwhile(service, write, run, run)
        assert by_instance(second, "reason_code") == {uuid: "gone"}
        assert second["changed"] is False


def test_release_whose_every_answer_is_lost_is_a_change(lab):
    lab.delete(lab.boot(volume := lab.new_volume()), leaking=["volumes"])
    with failing("cinder", "^DELETE", 504, after_effect=True):
        assert lab.fail(VOLUMES)["changed"] is True
    assert lab.volume_status(volume) == "available"
