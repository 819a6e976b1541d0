"""Tests a bug in the middle of the work. The unit tests of the runner do the same for the sweeps."""

import itertools
from contextlib import closing

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._archive import trees
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.options import Options
from ansible_collections.stacktidy.cleanup.plugins.module_utils._db import rows
from ansible_collections.stacktidy.cleanup.plugins.module_utils._db.deployment import DatabaseOptions, Deployment
from ansible_collections.stacktidy.cleanup.plugins.module_utils._steps.batches import ARCHIVE, run_step
from ansible_collections.stacktidy.cleanup.plugins.module_utils._steps.options import options_of
from ansible_collections.stacktidy.cleanup.plugins.module_utils._undo.restore import RestoreOptions, restore


@pytest.fixture
def deployment(nova):
    with closing(Deployment(DatabaseOptions([nova.databases.config], None, None, {}, {}, None, 60))) as deployment:
        yield deployment


def break_third_call(monkeypatch, module, name):
    real, calls = getattr(module, name), itertools.count(1)
    monkeypatch.setattr(module, name, lambda *args, **more: real(*args, **more) if next(calls) != 3 else {}["secret"])


def test_archive_still_counts_what_it_moved(nova, deployment, monkeypatch):
    uuids = [nova.instance(70) for _ in range(4)]
    break_third_call(monkeypatch, trees, "move")
    values = {**{option.name: option.default for option in options_of(ARCHIVE)}, "batch_size": 1, "workers": 1}
    result = run_step(ARCHIVE, deployment, Options(values, check_mode=False))
    assert [nova.place(uuid) for uuid in uuids] == ["shadow", "shadow", "main", "main"]
    assert result.changed
    assert result.values["counts"]["instances"] == 2
    assert result.values["complete"] is False
    assert result.problems[0].startswith("Unexpected KeyError")


def test_undo_still_lists_what_it_put_back(nova, deployment, monkeypatch, tmp_path):
    uuids = [nova.archived(70) for _ in range(3)]
    nova.run("instance_mapping_purge", journal=tmp_path / "journal")
    monkeypatch.setattr(f"{restore.__module__}._BATCH", 1)
    break_third_call(monkeypatch, rows, "swap")
    result = restore(deployment, RestoreOptions(tmp_path / "journal", None, None, 10, False, None))
    assert result.changed
    assert result.values["counts"]["done"] == 6
    assert [nova.api_count(uuid) for uuid in uuids] == [3, 3, 0]
    assert result.problems[0].startswith("Unexpected KeyError")
