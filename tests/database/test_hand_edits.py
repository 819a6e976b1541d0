"""Edits a small cloud's rows at random, then runs every database step with an age of 0.

Nova's own objects then check the remaining rows.
"""

import random
from collections import defaultdict

import pytest

from tests.database.nova import API_TABLES, new_uuid
from tests.lab.nova_databases import CELL_UUIDS, CELLS
from tests.lab.nova_itself import nova_itself

pytestmark = pytest.mark.since(34)

OWNER = {
    **dict.fromkeys(("instances", "instance_id_mappings"), "uuid"),
    **dict.fromkeys(
        """block_device_mapping instance_actions instance_extra instance_faults instance_info_caches instance_metadata
        instance_system_metadata migrations virtual_interfaces""".split(),
        "instance_uuid",
    ),
}
CHILDREN = [table for table in OWNER if table != "instances"]
# The only rows of a live server that may be archived, once they are marked deleted. See docs/keeping.md.
MAY_GO_ALONE = (
    "block_device_mapping",
    "instance_actions",
    "instance_faults",
    "instance_metadata",
    "virtual_interfaces",
)


@pytest.fixture(scope="module")
def ask(databases):
    with nova_itself(databases.config) as ask:
        yield ask


def hand_edit(rng, uuid):
    def update(table, values, limit=""):
        return f"UPDATE {table} SET {values} WHERE {OWNER[table]} = '{uuid}' {limit}"

    def in_api(statement):
        return f"{statement} WHERE instance_uuid = '{uuid}'"

    child, some = rng.choice(CHILDREN), rng.choice(["", "ORDER BY id LIMIT 1"])
    table = rng.choice(["instances", child])
    mark = rng.choice(["deleted = id, deleted_at = UTC_TIMESTAMP()", "deleted = id"])
    revive = "deleted = 0, deleted_at = NULL"
    return rng.choice(
        [
            update("instances", rng.choice([mark, "deleted = 1", "vm_state = 'deleted'"])),
            update("instances", f"{revive}, vm_state = 'stopped'"),
            update("instances", "deleted = 0"),
            update(child, mark, some),
            update(child, mark, some),
            update(child, revive, "ORDER BY id LIMIT 1"),
            update(table, rng.choice(["deleted_at = NULL", "deleted_at = NULL, updated_at = NULL, created_at = NULL"])),
            f"DELETE FROM {table} WHERE {OWNER[table]} = '{uuid}' {some}",
            in_api(f"DELETE FROM nova_api.{rng.choice(API_TABLES)}"),
            in_api(f"UPDATE nova_api.instance_mappings SET cell_id = {rng.choice(['NULL', *CELLS.values()])}"),
            in_api(f"UPDATE nova_api.instance_mappings SET queued_for_delete = {rng.choice(['NULL', 0, 1])}"),
        ]
    )


def all_rows(nova):
    """Return each row by its database, table and id. The key "owner" has the UUID of the row's server."""
    rows = {}
    for name in nova.snapshot():
        database, table = name.removeprefix("nova_").split(".")
        for row in nova.sql(f"SELECT * FROM {table}", cell=database):
            owner = row.get("instance_uuid") or row.get("resource_id") or row.get("uuid")
            rows[database, table, row.get("id", owner)] = {**row, "owner": owner}
    return rows


def may_go(key, row, before, live, revived):
    database, table, _id = key
    if table == "instance_actions_events":
        action = (database, "instance_actions", row["action_id"])
        return action in before and may_go(action, before[action], before, live, revived)
    if database == "api":
        return table in API_TABLES and row["owner"] not in live
    if row["owner"] in live:
        return bool(table in MAY_GO_ALONE and row["deleted"] and row["owner"] not in revived)
    has_row = any(key[:2] == (database, "instances") and one["owner"] == row["owner"] for key, one in before.items())
    return bool(has_row or row.get("deleted") or table in ("tags", "instance_id_mappings"))


def run_every_step(nova):
    repair = nova.run("instance_mapping_repair", older_than="0")
    archive = nova.run("archive_deleted", older_than="0", discard_older_than="0")
    mappings = nova.run("instance_mapping_purge", older_than="0")
    purge = nova.run("shadow_purge", older_than="0", exclude_instances=mappings["held_instances"])
    return repair["findings"], any(result["changed"] for result in (repair, archive, mappings, purge))


@pytest.mark.parametrize("seed", [0, 10, *(pytest.param(seed, marks=pytest.mark.extra) for seed in range(1, 10))])
def test_live_servers_load_the_same_and_only_documented_rows_go(nova, ask, seed):
    rng = random.Random(seed)
    homes = {new_uuid(): rng.choice(list(CELLS)) for _ in range(30)}
    edits = defaultdict(list)
    for number, (uuid, cell) in enumerate(homes.items()):
        ask("create", uuid, CELL_UUIDS[cell], number % 3 == 0)
        for _ in range(rng.randint(1, 3) if number > 1 else 0):
            edits[uuid].append(edit := hand_edit(rng, uuid))
            nova.sql(f"SET foreign_key_checks = 0; {edit}", cell=cell)
    plainly_deleted, healthy = list(homes)[:2]
    before = all_rows(nova)
    live = {row["owner"] for key, row in before.items() if key[1] == "instances" and not row["deleted"]}
    loaded = {uuid: ask("load", uuid, CELL_UUIDS[homes[uuid]]) for uuid in live}
    assert {part: value["raises"] for part, value in loaded[healthy].items() if "raises" in value} == {}

    findings, _changed = run_every_step(nova)

    after = all_rows(nova)
    repaired = {finding["instance_uuid"] for finding in findings if finding["outcome"] == "done"}
    reported = {finding["instance_uuid"] for finding in findings if finding["action"] == "report"}
    revived = {finding["instance_uuid"] for finding in findings if finding["kind"] == "revived_server"}
    for uuid in live:
        now = ask("load", uuid, CELL_UUIDS[homes[uuid]])
        expected = {**loaded[uuid], "mapping": now["mapping"]} if uuid in repaired else loaded[uuid]
        assert now == expected, edits[uuid]
        broken = [part for part in ("instance", "mapping", "request_spec") if "raises" in now[part]]
        assert not broken or uuid in reported, edits[uuid]
    for key, row in before.items():
        assert key in after or may_go(key, row, before, live, revived), (key, edits[row["owner"]])
    for key, row in after.items():
        original = before.get((key[0], key[1].removeprefix("shadow_"), key[2]))
        assert row == original or (key[1] == "instance_mappings" and row["owner"] in repaired), key
    assert healthy not in repaired | reported
    assert [key[1] for key, row in before.items() if row["owner"] == healthy and key not in after] == [
        "block_device_mapping",
        "instance_metadata",
    ]
    assert not [key for key, row in after.items() if row["owner"] == plainly_deleted and key[1] != "instance_groups"]
    assert not run_every_step(nova)[1]
    assert all_rows(nova) == after
