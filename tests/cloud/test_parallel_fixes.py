"""Several deleted servers' leftovers at once, and the requests that each costs."""

import re
from collections import Counter
from contextlib import ExitStack
from uuid import uuid4

import pytest

from tests.cloud.lab import by_instance, by_resource
from tests.lab.commands import passed, report
from tests.lab.config import SQL
from tests.lab.http_faults import failing, meanwhile, sdk_requests
from tests.lab.processes import wait_for

EVERYTHING = ["volumes", "ports", "allocations"]


def leak(lab):
    volume, port = lab.new_volume(), lab.new_port()
    lab.delete(server := lab.boot(volume, ports=[port]), leaking=EVERYTHING)
    return server, volume, lab.attachments(volume)[0]["id"], port


@pytest.mark.extra
def test_role_needs_few_requests_for_each_leak_and_waits_for_a_busy_service(lab, tmp_path):
    alive, (server, volume, attachment, port), other = lab.boot(lab.new_volume()), leak(lab), leak(lab)
    with ExitStack() as stack:
        logs = {one: stack.enter_context(sdk_requests(one)) for one in ("nova", "cinder", "neutron", "placement")}
        stack.enter_context(failing("cinder", f"^DELETE .*/attachments/{other[2]}", 429, once=True, wait=2))
        passed(lab.playbook("run", tmp_path, "--tags", "cloud"))
    assert report(tmp_path)["totals"]["done"] == 6
    own = Counter(
        service
        for service, log in logs.items()
        for entry in log
        if any(id_ in entry["request"].partition("marker=")[0] for id_ in (server, volume, attachment, port))
    )
    assert own == {"nova": 3, "cinder": 5, "neutron": 4, "placement": 3}
    refused, again = (one["time"] for one in logs["cinder"] if re.match(f"DELETE .*{other[2]}", one["request"]))
    assert again - refused >= 2
    assert lab.disks(alive)
    assert lab.allocations(alive)


@pytest.mark.extra
def test_slow_fix_does_not_hold_up_another_servers(lab):
    volumes = [lab.new_volume(), lab.new_volume()]
    for volume in volumes:
        lab.delete(lab.boot(volume), leaking=["volumes"])

    def one_is_free():
        wait_for(lambda: "available" in map(lab.volume_status, volumes), "the other volume")

    result = meanwhile("cinder", "^DELETE .*/attachments/", lambda: lab.run("shelved_volume_cleanup"), one_is_free)
    assert list(by_instance(result).values()) == ["done"] * 2


def test_requests_that_fail_side_by_side_are_one_outage_and_stop_nothing(lab):
    lab.delete(dead := lab.boot())
    ports = [lab.new_port(device_id=dead, device_owner="compute:nova") for _ in range(5)]
    with failing("neutron", f"^GET .*/ports/({'|'.join(ports[:4])})", 500):
        result = lab.fail("port_cleanup")
    assert by_resource(result) == {**dict.fromkeys(ports[:4], "failed"), ports[4]: "done"}


@pytest.mark.extra
def test_overloaded_service_gets_fewer_fixes_at_once(lab):
    lab.boot(nova_ports=1)
    for _ in range(24):
        lab.new_port(device_id=str(uuid4()), device_owner="compute:nova")
    with sdk_requests("neutron") as log, failing("neutron", "^PUT .*/ports/", 429):
        lab.fail("port_cleanup", include_unknown=True)
    # It gives up after three rounds of failures. At eight fixes a round, it would have tried every port.
    assert 3 < len({one["request"] for one in log if one["request"].startswith("PUT")}) <= 16


def test_audit_still_reads_the_bindings_of_a_port_that_has_no_active_one(lab, tmp_path):
    lab.delete(lab.boot(ports=[port := lab.new_port()]), leaking=["ports"])
    SQL.query("UPDATE neutron.ml2_port_bindings SET host = 'removed', status = 'INACTIVE' WHERE port_id = %s", port)
    passed(lab.playbook("audit", tmp_path, "--tags", "ports", hold_down_hosts=False))
    assert "removed" in str(report(tmp_path, "audit")["findings"])
