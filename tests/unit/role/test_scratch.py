import os
import tempfile

from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.scratch import new_folder


def test_survey_removes_only_its_own_abandoned_folders(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    abandoned, in_use, users = new_folder(), new_folder(), tmp_path / "nova-cleanup-survey-notes"
    users.mkdir()
    for folder in (abandoned, users):
        os.utime(folder, (0, 0))
    monkeypatch.setattr("time.time", lambda: 2.0**32)  # a clock that is ahead of the file system's
    new = new_folder()
    assert set(tmp_path.iterdir()) == {in_use, users, new}
