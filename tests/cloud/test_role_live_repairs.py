"""The role repairs live servers only on request. Its audit, plan, cap, report and explain cover these repairs too."""

import json

import pytest

from tests.cloud.live import one
from tests.cloud.tickets import explain, follow
from tests.lab.commands import passed, report
from tests.lab.http_faults import failing

CLOUD_STEPS = "--tags=cloud"


def broken(lab, name):
    uuid = lab.boot(volume := lab.new_volume(kind="rbd"), name=name)
    lab.lose_attachment(volume)
    return uuid, volume


def test_role_only_reports_until_it_is_asked_and_then_keeps_to_its_plan(lab, tmp_path):
    overbooking = lab.boot()
    lab.call("placement", "DELETE", f"/allocations/{overbooking}")
    uuid, volume = broken(lab, "shop")
    before = lab.state()
    output = passed(lab.playbook("run", tmp_path, CLOUD_STEPS))
    assert lab.state() == before
    assert "Urgent: read the report before anyone reboots or unshelves 1 server: shop" in output
    findings = report(tmp_path)["findings"]
    assert [(one["step"], one["id"]) for one in findings] == [
        # The mismatch is reported only once, in the form that the released step uses.
        ("volume_mismatches", f"report:{volume}:{uuid}"),
        ("allocation_repair", f"report:{overbooking}:{overbooking}"),
    ]
    assert [finding["reason_code"] for finding in findings] == ["needs_person", "not_asked"]
    page = (tmp_path / "reports/run-latest.html").read_text()
    assert page.index(">urgent</mark>") < page.index("<td>missing allocation")
    assert len((tmp_path / "reports/run-latest.csv").read_text().splitlines()) == 3

    accepted = [{"id": findings[1]["id"], "reason": "It is being moved by hand."}]
    passed(lab.playbook("audit", tmp_path, CLOUD_STEPS, repair_live=True, accepted=accepted))
    assert lab.state() == before
    assert report(tmp_path, "audit")["totals"]["planned"] == 1
    _later, unreviewed = broken(lab, "later")
    passed(lab.playbook("run", tmp_path, plan=tmp_path / "reports/audit-latest.json"))
    assert [lab.volume_status(one) for one in (volume, unreviewed)] == ["in-use", "available"]
    assert lab.claims(overbooking) == {}
    (journal,) = tmp_path.glob("journals/*")
    assert json.loads(journal.read_text())["action"] == "reattach_volume"
    assert "max_changes is 0" in lab.fail("volume_repair", max_changes=0)["msg"]


@pytest.mark.extra
def test_step_that_only_reports_neither_fails_the_run_nor_holds_the_purge_back(lab, tmp_path):
    lab.delete(lab.boot())
    lab.boot(nova_ports=1)
    with failing("neutron", "binding%3Ahost_id=", 400):
        passed(lab.playbook("run", tmp_path, "--tags=migrations,archive,shadow_purge"))
    result = report(tmp_path)
    assert result["steps"]["migrations"]["status"] == "not checked"
    assert result["totals"]["purged_instances"] == 1


@pytest.mark.extra
def test_ticket_about_a_live_server_leads_to_its_repair(lab, tmp_path):
    (uuid, volume), (_other, untouched) = broken(lab, "shop"), broken(lab, "other")
    ticket = explain(lab, volume)
    assert one(ticket)["instance_uuid"] == uuid
    assert "What is wrong: URGENT: Do not start, reboot" in ticket["text"]
    assert "-e nova_cleanup_repair_live=true" in ticket["command"]
    follow(lab, ticket["command"], tmp_path)
    assert [lab.volume_status(one) for one in (volume, untouched)] == ["in-use", "available"]
    lab.call("placement", "DELETE", f"/allocations/{uuid}")
    for subject in (uuid, "compute1"):
        assert "allocation_repair" in explain(lab, subject)["command"]
