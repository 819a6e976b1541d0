"""The list of accepted findings, through Ansible itself."""

import pytest

from tests.database.nova import ago, new_uuid
from tests.lab.commands import passed, report

pytestmark = [pytest.mark.slow, pytest.mark.own_server]


def test_accepted_list_as_typed_in_yaml_passes_the_gate_keeps_evidence_and_names_stale_entries(nova, tmp_path):
    orphan, named, gone = nova.archived(100), nova.instance(100), nova.instance(100)
    (tmp_path / "vars.yml").write_text(
        "nova_cleanup_accepted:\n"
        f"  - {{kind: orphaned_mapping, reason: Ticket 12, until: {ago(-5):%Y-%m-%d}}}\n"
        f"  - {{id: 'release_volume:a:{named}', reason: 13}}\n"
        f"  - {{subject: {gone}, reason: Old, until: 2020-01-01}}\n"
    )
    passed(nova.playbook("run", tmp_path, "-e", f"@{tmp_path}/vars.yml", fail_on_findings=True))
    assert [nova.place(uuid) for uuid in (orphan, named, gone)] == ["shadow", "main", "gone"]
    run = report(tmp_path)
    assert run["verdict"].startswith("Cleanup: 1 finding accepted, 1 server purged, 2 servers held back")
    ended, unused = run["notes"]
    assert f"{gone} ended on 2020-01-01" in ended
    assert f"{named} matches no finding" in unused
    metrics = (tmp_path / "reports/nova_cleanup_run.prom").read_text()
    assert 'outcome="accepted"} 1' in metrics
    assert 'needs_person{mode="run"} 0' in metrics


def test_nothing_is_purged_while_only_a_step_that_is_off_could_find_an_accepted_entrys_server(nova, tmp_path):
    leaky, other = nova.archived(100), nova.archived(100)
    by_volume = [{"subject": new_uuid(), "reason": "Ticket 1"}]
    passed(nova.playbook("run", tmp_path, accepted=by_volume))
    told = " ".join(report(tmp_path)["notes"])
    assert "that could remove records that an accepted finding needs" in told
    assert "remove it" not in told
    assert [nova.place(uuid) for uuid in (leaky, other)] == ["shadow", "shadow"]
    by_server = [{"subject": leaky, "kind": "leaked_attachment", "reason": "Ticket 1"}]
    passed(nova.playbook("run", tmp_path, accepted=by_server, fail_on_findings=True))
    assert [nova.place(uuid) for uuid in (leaky, other)] == ["shadow", "gone"]
    assert nova.api_count(leaky) == 3
