"""Deleted servers whose guest may still be on a host."""

import re
from functools import partial

import pytest

from tests.database.nova import ago, held

ARCHIVE = "archive_deleted"
LEFT_RUNNING = {"cleaned": False, "power_state": 1}


def test_server_stays_until_its_host_is_back_and_has_had_time_to_destroy_the_guest(nova):
    nova.service("back", up=True)
    uncleaned = nova.instance(40, host="back", **LEFT_RUNNING)
    just_cleaned = nova.instance(40, host="back", cleaned=True, power_state=1, updated_at=ago(minutes=5))
    free = [
        nova.instance(40, host="back", cleaned=True, power_state=1, updated_at=ago(hours=2)),
        nova.instance(40, host="back", cleaned=False, power_state=0),
        nova.instance(40, host="removed", **LEFT_RUNNING),
    ]
    reasons = held(nova.converge(ARCHIVE))
    assert set(reasons) == {uncleaned, just_cleaned}
    assert "has not cleaned it up yet" in reasons[uncleaned]
    assert [nova.place(uuid) for uuid in free] == ["shadow"] * 3
    assert nova.run(ARCHIVE, hold_down_hosts=False)["counts"]["instances"] == 2


@pytest.mark.parametrize("how", ["archived", "deleted by SQL"])
def test_guest_that_its_host_will_never_find_is_named_with_a_way_to_let_go(nova, how):
    def run():
        nova.run("instance_mapping_purge")
        return {**held(nova.run(ARCHIVE, discard_older_than="90d")), **held(nova.run("shadow_purge"))}

    nova.service("up", up=True)
    plant = nova.archived if how == "archived" else partial(nova.instance, deleted_at=None)
    checked, other = (plant(100, host="up", **LEFT_RUNNING) for _ in range(2))
    nova.sql(re.search("UPDATE .*", run()[checked])[0])
    assert list(run()) == [other]
    assert nova.place(checked) == "gone"
    assert nova.api_count(checked) == 0
    assert nova.api_count(other) == 3


@pytest.mark.parametrize(
    ("status", "source", "destination", "days", "stays"),
    [
        ("done", "down", "up", 40, True),
        ("accepted", "down", "up", 40, True),
        ("error", "up", "down", 40, True),
        ("done", "back", "up", 0, True),
        ("done", "back", "up", 40, False),
        ("completed", "down", "up", 40, False),
        ("done", "removed", "up", 40, False),
    ],
)
def test_server_stays_while_another_host_may_have_a_copy(nova, status, source, destination, days, stays):
    nova.service("down", up=False), nova.service("up", up=True), nova.service("back", up=True)
    uuid = nova.instance(days, host="up")
    nova.insert("migrations", instance_uuid=uuid, status=status, source_compute=source, dest_compute=destination)
    result = nova.run(ARCHIVE, older_than="0")
    assert nova.place(uuid) == ("main" if stays else "shadow")
    assert ("copy of the guest" in held(result).get(uuid, "")) == stays


@pytest.mark.parametrize("given", ["config", "urls"])
def test_hosts_whose_heartbeats_are_in_memcached_hold_nothing(nova, tmp_path, given):
    (tmp_path / "mc.conf").write_text("[DEFAULT]\nservicegroup_driver = mc\n")
    options = {
        "config": {"nova_config": [nova.databases.config, tmp_path / "mc.conf"]},
        "urls": {"nova_config": None, "api_database_url": nova.server.url("nova_api")},
    }[given]
    never_seen = {"last_seen_up": None, "created_at": ago(400)}
    nova.service("healthy", up=True, **never_seen), nova.service("forced", up=True, forced_down=True, **never_seen)
    free, kept = (nova.instance(40, host=host, cleaned=False) for host in ("healthy", "forced"))
    assert set(held(nova.run(ARCHIVE, check_mode=True))) == {free, kept}  # with the default driver, both are down
    assert list(held(nova.run(ARCHIVE, **options))) == [kept]
    assert nova.place(free) == "shadow"


def test_every_held_server_is_named(nova):
    nova.service("down", up=False)
    uuids = {nova.instance(40, host="down", cleaned=False) for _ in range(101)}
    assert set(held(nova.run(ARCHIVE))) == uuids
