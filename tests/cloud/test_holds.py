"""What is known to be unfixed, accepted or held stays, whichever steps run and however they end."""

import re

import pytest

from tests.cloud.lab import by_instance, by_resource
from tests.database.plays import timer
from tests.lab.commands import NO_CA_BUNDLE, ansible, passed
from tests.lab.config import NOVA_CONF, SQL
from tests.lab.http_faults import failing


def leak(lab, **options):
    volume = lab.new_volume()
    lab.delete(uuid := lab.boot(volume, **options), leaking=["volumes"])
    return uuid, volume


def ordinary(lab):
    lab.delete(uuid := lab.boot())
    return uuid


def rows(table="instances"):
    return {row["uuid"] for row in SQL.query(f"SELECT uuid FROM nova_cell1.{table}")}


def test_sweep_that_tags_leave_out_looks_before_a_purge_and_changes_nothing(lab, tmp_path):
    (leaky, volume), _ = leak(lab), ordinary(lab)
    passed(lab.playbook("run", tmp_path, "--tags", "database"))
    assert (rows(), rows("shadow_instances")) == ({leaky}, set())
    assert lab.backend_calls(volume) == []

    later = ordinary(lab)
    with failing("cinder", "."):
        output = passed(lab.playbook("run", tmp_path, "--tags", "database"))
    assert "step volumes could not look" in output
    assert rows() | rows("shadow_instances") == {leaky, later}

    passed(lab.playbook("audit", tmp_path, "--tags", "database", volumes=False))
    passed(lab.playbook("run", tmp_path, plan=tmp_path / "reports/audit-latest.json"))
    assert rows() | rows("shadow_instances") == set()


def test_sweep_that_stops_at_its_limit_or_fails_holds_its_servers(lab, tmp_path):
    leaky, free = {leak(lab)[0] for _ in range(2)}, ordinary(lab)
    assert set(lab.fail("shelved_volume_cleanup", max_changes=1)["held_instances"]) == leaky
    assert lab.playbook("run", tmp_path, max_changes=1).returncode == 2
    assert (rows(), rows("shadow_instances")) == (leaky, {free})
    assert lab.playbook("run", tmp_path, journal="/dev/null/journal").returncode == 2
    assert rows() == leaky


@pytest.mark.extra
def test_server_of_an_accepted_volume_is_held_while_cinder_is_down(lab, tmp_path):
    (leaky, volume), free = leak(lab), ordinary(lab)
    with failing("cinder", "."):
        assert lab.playbook("run", tmp_path, accepted=[{"kind": "leaked_attachment", "reason": "r"}]).returncode == 2
        assert rows() == {leaky, free}
        assert lab.playbook("run", tmp_path, accepted=[{"subject": volume, "reason": "r"}]).returncode == 2
    assert (rows(), rows("shadow_instances")) == ({leaky}, {free})


@pytest.mark.parametrize("by", [pytest.param("variable", marks=pytest.mark.extra), "policy"])
def test_volumes_and_ports_of_a_held_project_are_only_released(lab, tmp_path, by):
    volume = lab.new_volume()
    uuid = lab.boot(volume, delete_on_termination=True, nova_ports=1)
    (port,) = lab.ports_of(uuid)
    SQL.query(
        "UPDATE instance_actions SET start_time = start_time - INTERVAL 5 SECOND;"
        "UPDATE instances SET deleted = id, deleted_at = UTC_TIMESTAMP()",
        database="nova_cell1",
    )
    lab.set_port_created(port, "(SELECT MAX(finish_time) FROM nova_cell1.instance_actions_events)")
    sweeps = {"shelved_volume_cleanup": {"delete_volumes": True}, "port_cleanup": {"delete_ports": True}}

    def actions(**options):
        results = (lab.run(sweep, hold_down_hosts=False, **own, **options) for sweep, own in sweeps.items())
        return [by_instance(result, "action")[uuid] for result in results]

    assert actions(check_mode=True) == ["delete_volume", "delete_port"]
    if by == "variable":
        options = {"delete_volumes": True, "delete_ports": True, "hold_down_hosts": False}
        passed(lab.playbook("run", tmp_path, exclude_projects=["demo"], **options))
    else:
        assert actions(check_mode=True, prefix=["faketime", "+10 min"]) == ["release_volume", "unbind_port"]
        (tmp_path / "keep.conf").write_text(f"[nova_cleanup]\nexclude_projects = {lab.project_id}\n")
        assert actions(nova_config=[NOVA_CONF, tmp_path / "keep.conf"]) == ["release_volume", "unbind_port"]
    assert lab.volume_status(volume) == "available"
    assert lab.port(port)["device_id"] == ""


def test_accepted_entry_is_read_as_meant_or_refused_before_any_change(lab):
    uuid, volume = leak(lab)
    attachment = lab.attachments(volume)[0]["id"]
    for entry in (
        {"subject": volume.replace("-", "")},
        {"subject": f"server:{uuid}"},
        {"subject": lab.project_id},
        {"subject": "data"},
        {"id": f"release_volume:{attachment}:{uuid}".replace("-", "")},
    ):
        result = lab.run("shelved_volume_cleanup", accepted=[{**entry, "reason": "r"}])
        assert by_resource(result, "reason_code") == {attachment: "accepted"}, entry
    for entry in ({"kind": "volumes"}, {"subject": volume[:-1]}, {"subject": 83}):
        lab.fail("shelved_volume_cleanup", accepted=[{**entry, "reason": "r"}])
    assert lab.backend_calls(volume) == []


@pytest.mark.extra
def test_doubtful_port_with_a_name_a_description_or_a_tag_is_preserved(lab):
    named, described, tagged, bare = ports = [lab.new_port(name) for name in ("mine", "", "", "")]
    lab.call("neutron", "PUT", f"/ports/{described}", {"port": {"description": "In the firewall"}})
    lab.call("neutron", "PUT", f"/ports/{tagged}/tags", {"tags": ["terraform"]})
    uuid = lab.boot(ports=ports, nova_ports=1)
    (novas,) = set(lab.ports_of(uuid)) - set(ports)
    lab.call("neutron", "PUT", f"/ports/{novas}", {"port": {"name": "renamed by its user"}})
    lab.set_port_created(novas, "(SELECT MAX(finish_time) FROM nova_cell1.instance_actions_events)")
    SQL.query("UPDATE nova_cell1.instance_actions SET start_time = start_time - INTERVAL 10 SECOND")
    for port in ports:
        lab.set_port_created(port, "(SELECT start_time - INTERVAL 1 SECOND FROM nova_cell1.instance_actions)")
    lab.lose_flags(uuid)
    outcomes = by_resource(lab.converge("port_preserve"))
    assert outcomes == {named: "done", described: "done", tagged: "done", bare: "skipped"}
    lab.delete(uuid)
    assert [bool(lab.port(port)) for port in (*ports, novas)] == [True, True, True, False, False]


def test_schedule_writes_a_held_project_by_its_id_or_installs_nothing(running_lab, tmp_path):
    def schedule(project):
        listed = {"nova_config": [NOVA_CONF], "cloud": "admin", "state_dir": tmp_path, "exclude_projects": [project]}
        own = timer(tmp_path, config_dir=tmp_path, variables={f"nova_cleanup_{k}": v for k, v in listed.items()})
        return ansible("ansible-playbook", "stacktidy.cleanup.schedule", variables=own, **NO_CA_BUNDLE)

    assert "Keystone has no project called" in schedule("dmeo").stdout
    assert list(tmp_path.iterdir()) == []
    held = re.search(r"Held projects: ([0-9a-f]{32})\.", passed(schedule("demo")))[1]
    assert held in (tmp_path / "nova-cleanup.yml").read_text()
    assert running_lab.project_id in (tmp_path / "policy.d/nova-cleanup.conf").read_text()
