"""The role surveys the cloud once, and then starts only the modules that have work to do."""

import json
import re
from contextlib import ExitStack, contextmanager

import pytest

from tests.cloud.lab import by_resource
from tests.lab.commands import passed, report
from tests.lab.config import CELLS
from tests.lab.http_faults import meanwhile, sdk_requests

_FIRST_PAGES = {
    "keystone": r"POST /v3/auth/tokens",
    "cinder": r"GET \S*/attachments\?(?!.*(marker|volume_id)=)",
    "neutron": r"GET /v2.0/ports\?(?!.*(marker|network_id|host_id)=)",
    "glance": r"GET /v2/images\?(?!.*marker=)",
    "placement": r"GET /resource_providers\?(?!member_of=)",
}


@contextmanager
def logins_and_listings():
    counts = {}
    with ExitStack() as logs:
        seen = {service: logs.enter_context(sdk_requests(service)) for service in _FIRST_PAGES}
        yield counts
    for service, pattern in _FIRST_PAGES.items():
        counts[service] = sum(bool(re.match(pattern, entry["request"])) for entry in seen[service])
    by_aggregate = [entry["request"] for entry in seen["placement"] if "member_of=" in entry["request"]]
    assert len(by_aggregate) == len(set(by_aggregate)) == len(CELLS), "each zone's members are asked for once"


def started_modules(output):
    return re.findall(r"Using module file \S+/(\w+)\.py", output)


def test_idle_run_is_short_starts_no_step_and_still_keeps_the_ledger(lab, tmp_path):
    live = lab.boot(lab.new_volume(), ports=[port := lab.new_port()])
    shown = {"ANSIBLE_LOCALHOST_WARNING": "true", "ANSIBLE_INVENTORY_UNPARSED_WARNING": "true"}
    with logins_and_listings() as counts:
        output = passed(lab.playbook("run", tmp_path, env=shown, archive_older_than=None, purge_older_than="90d"))
    assert counts == dict.fromkeys(_FIRST_PAGES, 1)
    assert len(output.splitlines()) <= 50, output
    assert "all 17 steps that ran" in output
    assert json.loads((tmp_path / "ledger.json").read_text())["preserved"] == {live: [port]}
    assert started_modules(passed(lab.playbook("audit", tmp_path, "-vvv"))) == ["_phase"] * 2


@pytest.mark.extra
def test_only_steps_with_work_start_their_modules_and_none_lists_again(lab, tmp_path):
    lab.delete(lab.boot(lab.new_volume(), ports=[lab.new_port()]), leaking=["volumes", "ports", "allocations"])
    with logins_and_listings() as counts:
        output = passed(lab.playbook("run", tmp_path, "-vvv"))
    assert counts == {"keystone": 4, "cinder": 1, "neutron": 1, "glance": 1, "placement": 1}
    sweeps = ["nova_shelved_volume_cleanup", "nova_port_cleanup", "nova_allocation_cleanup"]
    purges = ["nova_archive_deleted", "nova_instance_mapping_purge", "nova_shadow_purge"]
    assert started_modules(output) == ["_phase", *sweeps, *purges, "_phase"]
    assert report(tmp_path)["totals"]["done"] == 3


def test_port_that_is_taken_into_use_after_the_survey_survives(lab, tmp_path):
    live, port = lab.boot(), lab.new_port()
    lab.delete(lab.boot(lab.new_volume(), ports=[port]), leaking=["volumes", "ports"])

    def take():
        lab.call("neutron", "PUT", f"/ports/{port}", {"port": {"device_id": live}})

    passed(meanwhile("cinder", "^DELETE", lambda: lab.playbook("run", tmp_path), take))
    assert lab.port(port)["device_id"] == live
    assert by_resource(report(tmp_path), "reason_code")[port] == "gone"


def test_variable_that_forbids_deleting_beats_the_plan(lab, tmp_path):
    lab.delete(lab.boot(volume := lab.new_volume(), delete_on_termination=True), leaking=["volumes"])
    passed(lab.playbook("audit", tmp_path, delete_volumes=True))
    assert [finding["action"] for finding in report(tmp_path, "audit")["findings"]] == ["delete_volume"]
    passed(lab.playbook("run", tmp_path, plan=tmp_path / "reports/audit-latest.json", delete_volumes=False))
    assert lab.volume_status(volume) == "available"
    assert report(tmp_path)["options"]["delete_volumes"] is False
