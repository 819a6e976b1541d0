"""The limit on purges counts the archive and the purge together."""

import json
import time

import pytest

from tests.database.nova import once
from tests.lab.commands import passed, report

pytestmark = [pytest.mark.slow, pytest.mark.own_server]


def test_limit_counts_the_archive_and_the_purge_together_and_the_export_has_both(nova, tmp_path):
    uuids = [nova.instance(100), nova.archived(100)]
    assert "A run would fail. 2 servers would be deleted permanently" in passed(
        nova.playbook("audit", tmp_path, max_purge=1)
    )
    assert report(tmp_path, "audit")["totals"]["purged_instances"] == 2
    assert nova.playbook("run", tmp_path, max_purge=1).returncode == 2
    assert [nova.place(uuid) for uuid in uuids] == ["shadow", "shadow"]
    assert nova.api_count(uuids[1]) == 3
    assert ["nova_cleanup_max_purge is 1" in problem for problem in report(tmp_path)["problems"]] == [True]
    uuids.append(nova.instance(100))
    passed(nova.playbook("run", tmp_path, max_purge=3, export_dir=tmp_path / "export"))
    lines = next((tmp_path / "export").iterdir()).read_text().splitlines()
    assert sorted(json.loads(line)["uuid"] for line in lines) == sorted(uuids)


def test_count_for_the_limit_is_not_cut_short_by_the_sweeps_budget(nova, tmp_path):
    uuid = nova.archived(100, mapped_to="nothing")
    with nova.through_proxy(hook := once("FROM `?shadow_instances`? t", lambda: time.sleep(7))) as proxied:
        limits = {"max_purge": 1, "sweep_max_runtime": "6s"}
        passed(nova.playbook("run", tmp_path, "--tags", "archive,shadow_purge", **limits, **proxied))
    assert hook.fired
    assert nova.place(uuid) == "gone"
