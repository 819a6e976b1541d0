"""Devices, pipes, locks and full disks. Each module runs under a cap on memory and time, so a hang fails its test."""

import fcntl
import os
import stat

import pytest

from tests.database.nova import new_uuid
from tests.modules import disk_full_at

PURGE = "instance_mapping_purge"
CAPPED = ("timeout", "--signal=KILL", "60", "prlimit", f"--data={1 << 30}")


def orphan(nova):
    return nova.api_rows(new_uuid(), "cell1", queued=True)


@pytest.mark.parametrize("special", ["pipe", "endless device"])
@pytest.mark.parametrize(
    ("module", "option"),
    [
        (PURGE, "findings_file"),
        (PURGE, "journal"),
        (PURGE, "nova_config"),
        ("journal_restore", "journal"),
        ("plan_info", "plan"),
    ],
)
def test_pipe_or_device_is_refused_before_any_change_and_stays_what_it_is(nova, tmp_path, module, option, special):
    uuid, path = orphan(nova), tmp_path / "special"
    os.mkfifo(path) if special == "pipe" else path.symlink_to("/dev/zero")
    result = nova.fail(module, prefix=CAPPED, **{option: path})
    assert f"{path}: it is a folder, a device or a pipe" in result["msg"]
    assert not stat.S_ISREG(path.stat().st_mode)
    assert nova.api_count(uuid) == 3


@pytest.mark.since(18)
def test_pipe_for_the_progress_does_not_stop_the_work(nova, tmp_path):
    orphan(nova), os.mkfifo(tmp_path / "pipe")
    assert nova.run(PURGE, prefix=CAPPED, progress_file=tmp_path / "pipe")["changed"]


@pytest.mark.since(18)
def test_lock_of_another_process_is_named_and_ends_with_the_time_limit(nova, tmp_path):
    uuid = orphan(nova)
    with (journal := tmp_path / "journal").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        result = nova.run(PURGE, prefix=CAPPED, journal=journal, max_runtime="5s")
    assert f"It was paused: {journal} is locked by another process." in result["stopped"]
    assert nova.api_count(uuid) == 3


@pytest.mark.parametrize(("last", "cause"), [("", "connection is not set"), ("x", "is longer than 65536 characters")])
def test_variables_that_multiply_each_other_end(nova, tmp_path, last, cause):
    lines = [f"v{number} = {f'${{v{number + 1}}}' * 30}" for number in range(9)]
    config = "\n".join(["[api_database]", "connection = $v0", *lines, f"v9 = {last}"])
    (tmp_path / "nova.conf").write_text(config)
    assert cause in nova.fail(PURGE, prefix=CAPPED, nova_config=[tmp_path / "nova.conf"])["msg"]


def test_full_temporary_folder_does_not_hide_what_was_deleted(nova, tmp_path):
    count = 13_000
    nova.sql(
        "INSERT INTO instance_mappings (instance_uuid, cell_id, project_id, created_at) VALUES "
        + ", ".join(f"('{new_uuid()}', NULL, 'project', '2020-01-01')" for _ in range(count)),
        cell="api",
    )
    options = {"include_unknown": True, "max_changes": -1, "findings_file": tmp_path / "findings"}
    result = nova.fail(PURGE, prefix=(*CAPPED, *disk_full_at(1 << 20)), **options)
    assert "Cannot store the findings in the temporary folder" in result["msg"]
    assert result["changed"] is True
    assert result["counts"]["done"] == count
    assert result["findings"]
    assert nova.count("instance_mappings", "api") == 0
