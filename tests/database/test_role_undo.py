"""The playbook undo, and the journals that the role keeps."""

import json
import re
import shlex

import pytest

from tests.lab.commands import NO_CA_BUNDLE, ansible, passed

pytestmark = [pytest.mark.slow, pytest.mark.own_server]


def advised(output):
    return shlex.split(re.findall(r"^ansible-playbook .*", output, re.MULTILINE)[-1])


def test_undo_lists_previews_and_restores_by_its_own_commands_and_old_journals_are_pruned(nova, tmp_path):
    uuid, folder = nova.archived(70), tmp_path / "journals"
    folder.mkdir()
    for name in ("2020-01-01T000000Z.jsonl", "2020-01-02T000000Z.jsonl", "mine.jsonl"):
        (folder / name).touch()
    passed(nova.playbook("run", tmp_path, "--tags", "mapping_purge", keep_journals=2))
    older, journal, mine = sorted(folder.iterdir())
    assert older.name == "2020-01-02T000000Z.jsonl"
    assert mine.name == "mine.jsonl"
    assert nova.api_count(uuid) == 0
    remote = {**json.loads(journal.read_text()), "id": f"delete_volume:a:{uuid}", "rows": [], "remote": {"id": "a"}}
    journal.write_text(journal.read_text() + json.dumps(remote) + "\n")

    listing = passed(nova.playbook("undo", tmp_path))
    assert f"{journal.name}: 1 purge mapping, 1 delete volume (cannot be undone)" in listing
    preview = passed(ansible(*advised(listing), **NO_CA_BUNDLE))
    assert "3 rows would be put back" in preview
    assert "data were deleted permanently" in preview
    assert nova.api_count(uuid) == 0
    assert "changed=1" in passed(ansible(*advised(preview), **NO_CA_BUNDLE))
    assert nova.api_count(uuid) == 3
    assert "there is no journal latest" in nova.playbook("undo", tmp_path, undo_journal="latest").stdout
