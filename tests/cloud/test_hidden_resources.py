"""An absence is believed only from a service that shows us what we know is there."""

import json
from contextlib import contextmanager

import pytest

from tests.cloud.lab import by_instance
from tests.cloud.live import ALLOCATIONS, STUCK, VOLUMES, fail_to_delete
from tests.lab.commands import report
from tests.lab.config import SQL, URLS, policy_file
from tests.lab.http_faults import failing

pytestmark = pytest.mark.usefixtures("moving")


@contextmanager
def stricter_admin(service):
    policy_file(service).write_text(json.dumps({"context_is_admin": "role:cloud_admin"}))
    try:
        yield
    finally:
        policy_file(service).write_text("{}")


def test_cinder_that_hides_other_projects_gets_no_advice_no_repair_and_no_purge(lab, tmp_path):
    shelved, failed = lab.boot(), lab.boot(lab.new_volume(), nova_ports=1)
    lab.attach_volume(shelved, lab.new_volume())
    lab.shelve(shelved), fail_to_delete(lab, failed)
    lab.delete(dead := lab.boot(lab.new_volume()), leaking=["volumes"])
    with stricter_admin("cinder"):
        results = [lab.fail(VOLUMES), lab.fail(VOLUMES, subject=f"server:{shelved}")]
        results.append(lab.fail(STUCK, finish_deletes=True))
        assert lab.playbook("run", tmp_path, repair_live=True).returncode
    for result in results:
        assert "Cinder does not show what Nova's live servers are using" in result["msg"]
        assert result["changed"] is False
    assert len(lab.disks(shelved)) == 1
    assert not [one for one in report(tmp_path)["findings"] if one["instance_uuid"] == shelved]
    assert SQL.value("SELECT 1 FROM nova_cell1.shadow_instances WHERE uuid = %s", dead)
    assert by_instance(lab.run("shelved_volume_cleanup")) == {dead: "done"}


def test_only_volume_of_a_small_cloud_can_really_be_gone(lab):
    lab.shelve(uuid := lab.boot())
    lab.attach_volume(uuid, gone := lab.new_volume())
    lab.lose_attachment(gone)
    lab.call("cinder", "DELETE", f"/volumes/{gone}")
    lab.wait_for_volume(gone, "GONE"), lab.new_volume()
    assert by_instance(lab.run(VOLUMES), "action") == {uuid: "drop_block_device"}


def test_neutron_that_hides_other_projects_is_not_believed(lab):
    """The login's project owns this network, so it still sees the port, but not as an admin would."""
    lab.boot(nova_ports=1)
    with stricter_admin("neutron"):
        assert "Neutron does not show what Nova's live servers are using" in lab.fail("port_cleanup")["msg"]
    assert lab.run("port_cleanup")["complete"]


def test_placement_that_has_none_of_our_hosts_is_not_believed(lab):
    lab.boot()
    reverse = "UPDATE nova_cell1.compute_nodes SET uuid = CONCAT(LEFT(uuid, 24), REVERSE(RIGHT(uuid, 12)))"
    SQL.query(reverse)
    try:
        assert "Placement does not show what Nova's live servers are using" in lab.fail(ALLOCATIONS)["msg"]
    finally:
        SQL.query(reverse)


def test_404_of_a_proxy_is_no_absence(lab):
    lab.delete(uuid := lab.boot(lab.new_volume(), ports=[lab.new_port()]), leaking=["volumes", "ports", "allocations"])
    for service, request, module in (
        ("cinder", "^GET .*/volumes/", "shelved_volume_cleanup"),
        ("neutron", "^GET .*/ports/[^/]*$", "port_cleanup"),
        ("neutron", "^GET .*/bindings", "port_cleanup"),
        ("placement", "^GET /resource_providers/.*/allocations", "allocation_cleanup"),
    ):
        with failing(service, request, 404):
            assert f"not {service.capitalize()}'s own" in lab.fail(module)["msg"]
    assert lab.allocations(uuid)


def test_region_without_cinder_has_none_unless_a_live_server_has_a_volume(lab):
    identity, volume = lab.admin.identity, lab.new_volume()
    lab.shelve(uuid := lab.boot())
    lab.attach_volume(uuid, volume)
    region = identity.create_region(id="Elsewhere")
    endpoints = [one for one in identity.endpoints() if one.url.startswith(URLS["cinder-api"])]
    try:
        for endpoint in endpoints:
            identity.update_endpoint(endpoint, region_id=region.id)
        assert f"a live server has volume {volume}" in lab.fail("shelved_volume_cleanup")["msg"]
        SQL.query("UPDATE nova_cell1.block_device_mapping SET deleted = id WHERE volume_id IS NOT NULL")
        for module in ("shelved_volume_cleanup", VOLUMES):
            assert lab.run(module)["complete"]
    finally:
        for endpoint in endpoints:
            identity.update_endpoint(endpoint, region_id="RegionOne")
        identity.delete_region(region)
