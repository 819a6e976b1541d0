"""Rows and tables that Nova leaves only in rare cases, or that someone has edited."""

import pytest

from tests.database.nova import ago, new_uuid, once

ARCHIVE, PURGE = "archive_deleted", "instance_mapping_purge"


def outcomes(result):
    return {one["instance_uuid"]: one["reason_code"] or one["outcome"] for one in result["findings"]}


def test_server_that_failed_the_second_quota_check_needs_no_request_spec(nova):
    nova.instance(vm_state="error")
    lost = nova.instance(vm_state="error", launched_at=ago(9)), nova.instance(vm_state="error", host="one")
    nova.sql("DELETE FROM request_specs", cell="api")
    findings = nova.run("instance_mapping_repair")["findings"]
    assert {one["instance_uuid"] for one in findings if one["kind"] == "lost_request_spec"} == set(lost)


@pytest.mark.since(18)
def test_mapping_of_a_build_that_was_deleted_before_it_reached_a_cell_goes_once_it_is_old(nova):
    old, young, named = (nova.api_rows(new_uuid(), None, queued=True, days=days) for days in (9, 0, 9))
    never_deleted, building = nova.api_rows(new_uuid(), None), nova.api_rows(new_uuid(), None, queued=True)
    nova.insert("build_requests", "api", instance_uuid=building)
    late = nova.instance(mapped_to="nothing")
    nova.api_rows(late, None, queued=True)
    result = nova.converge(PURGE, older_than="0", exclude_instances=[named])
    assert outcomes(result) == {old: "done", young: "unknown", named: "excluded", never_deleted: "unknown"}
    assert [nova.api_count(uuid) for uuid in (old, building, late)] == [0, 3, 3]


def test_unarchive_beside_a_mapping_purge_keeps_its_mapping(nova):
    back, other = nova.archived(), nova.archived()
    with nova.through_proxy(
        once("^BEGIN", lambda: nova.run("instance_unarchive", instance_uuids=[back])), "api"
    ) as api:
        assert outcomes(nova.run(PURGE, **api)) == {back: "gone", other: "done"}
    assert (nova.place(back), nova.api_count(back), nova.api_count(other)) == ("main", 3, 0)

    back = nova.archived()
    with nova.through_proxy(once("^BEGIN", lambda: nova.run(PURGE)), "api") as api:
        nova.run("instance_unarchive", instance_uuids=[back], **api)
    assert (nova.place(back), nova.api_count(back)) == ("main", 1)


def test_date_of_zeros_is_no_date_and_never_a_very_old_one(nova):
    old = [plant(100) for plant in (nova.instance, nova.archived)]
    recent = [plant(1, updated_at=ago(1)) for plant in (nova.instance, nova.archived)]
    zeros = (f"UPDATE {table} SET deleted_at = '0000-00-00';" for table in ("instances", "shadow_instances"))
    nova.sql(f"SET sql_mode = ''; {''.join(zeros)} UPDATE nova_api.request_specs SET updated_at = '2020-00-00'")
    assert outcomes(nova.run(PURGE, older_than="30d")) == {old[1]: "done", recent[1]: "too_recent"}
    nova.run(ARCHIVE), nova.run("shadow_purge"), nova.run("cell_info"), nova.run("explain_info", subject=recent[0])
    assert [nova.place(uuid) for uuid in (*old, *recent)] == ["gone", "gone", "main", "shadow"]


@pytest.mark.parametrize("narrow", ["display_name VARCHAR(3)", "display_name VARCHAR(255) CHARSET ascii"])
def test_narrow_shadow_column_is_named_with_a_cure_that_works(nova, narrow):
    long, short = nova.instance(70, display_name="caf\u00e9 au lait"), nova.instance(70, display_name="tea")
    nova.sql(f"ALTER TABLE shadow_instances MODIFY {narrow}")
    message = nova.fail(ARCHIVE)["msg"]
    assert [nova.place(uuid) for uuid in (long, short)] == ["main", "shadow"]
    nova.sql(message[message.index("ALTER TABLE") : message.rindex(";")])
    assert nova.run(ARCHIVE)["counts"]["instances"] == 1


def test_cure_for_a_missing_foreign_key_works_beside_an_orphaned_row(nova):
    old = nova.instance(70)
    nova.sql("CREATE TABLE f LIKE instance_faults; DROP TABLE instance_faults; RENAME TABLE f TO instance_faults")
    nova.insert("instance_faults", instance_uuid=new_uuid(), created_at=ago(400), deleted=1)
    message = nova.fail(ARCHIVE)["msg"]
    nova.sql(message[message.index("SET foreign_key_checks") :].rstrip("."))
    nova.run(ARCHIVE)
    assert nova.place(old) == "shadow"
    assert nova.count("instance_faults") == 0
