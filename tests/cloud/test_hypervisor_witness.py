"""A real guest keeps its resources in Cinder, Neutron and Placement, even if Nova's databases and API both disagree."""

from contextlib import closing

from ansible_collections.stacktidy.cleanup.plugins.module_utils._hypervisors.lists import as_text

from tests.cloud.estate import SOME, Estate
from tests.cloud.lab import by_resource
from tests.database.nova import new_uuid
from tests.hypervisors import inventory, unreachable
from tests.lab.commands import NO_CA_BUNDLE, ansible, passed, report
from tests.lab.config import NOVA_CONF, SPARE_HOST, SQL
from tests.lab.forked import run_module


def test_guest_or_silent_host_holds_all_that_its_server_left(lab, hypervisors, tmp_path):
    one, two = hypervisors
    servers = seen, silent, free = [lab.boot(lab.new_volume(), ports=[lab.new_port()], cell=n) for n in (1, 2, 1)]
    for uuid in servers:
        lab.delete(uuid, leaking=["volumes", "ports", "allocations"])
    one.guest(seen)
    # Its allocation would be moved back, if its guest were not on the other host.
    moved = two.guest(lab.boot())
    lab.allocate(moved, {lab.provider(SPARE_HOST): SOME})
    lab.pass_time(0.001, seen, moved)
    hosts = inventory(tmp_path, compute1=one.variables(), compute2=unreachable(), **{SPARE_HOST: two.variables()})
    passed(lab.playbook("run", tmp_path, *hosts, repair_live=True))
    fates = {uuid: {} for uuid in (*servers, moved)}
    for finding in report(tmp_path)["findings"]:
        fates[finding["instance_uuid"]][finding["kind"]] = finding["reason_code"]
    leaks = ("leaked_attachment", "leaked_port", "leaked_allocation")
    assert fates[seen] == {**dict.fromkeys(leaks, "guest_exists"), "forgotten_guest": "needs_person"}
    assert fates[silent] == dict.fromkeys(leaks, "guest_may_run")
    assert fates[free] == dict.fromkeys(leaks)
    assert "misplaced_guest" in fates[moved]
    (waits,) = (one for one in report(tmp_path)["findings"] if one["kind"] == "misplaced_allocation")
    assert f"A hypervisor shows the server's guest paused on {SPARE_HOST}" in waits["reason"]
    assert list(lab.allocations(moved)) == [lab.provider(SPARE_HOST)]
    assert [bool(lab.ports_of(uuid) and lab.allocations(uuid)) for uuid in servers] == [True, True, False]
    assert {row["uuid"] for n in (1, 2) for row in SQL.query(f"SELECT uuid FROM nova_cell{n}.instances")} == {
        seen,
        silent,
        moved,
    }

    asked = {"nova_config": [NOVA_CONF], "cloud": "admin", "state_dir": tmp_path, "subject": seen}
    variables = {f"nova_cleanup_{name}": value for name, value in asked.items()}
    story = passed(
        ansible("ansible-playbook", "stacktidy.cleanup.explain", *hosts, variables=variables, **NO_CA_BUNDLE)
    )
    assert "Hypervisors: a guest is paused on compute1." in story
    assert "It will not be archived or purged. Its guest still exists" in story
    assert "To fix" not in story


def test_what_names_a_silent_host_stays_and_so_do_the_records_of_a_host_with_guests(lab, hypervisors, tmp_path):
    """The test writes the guest lists itself, as the role would, to save the time of a playbook run."""
    hypervisors[0].guest(moved := lab.boot())
    rowless = lab.boot(ports=[port := lab.new_port()], cell=2)
    SQL.query(
        "SET foreign_key_checks = 0; DELETE FROM nova_cell2.instances;"
        "UPDATE nova_api.instance_mappings SET queued_for_delete = 1 WHERE instance_uuid = %s",
        rowless,
    )
    lab.call("neutron", "PUT", f"/ports/{port}", {"port": {"binding:host_id": "compute2.example.org"}})
    lab.allocate(migration := new_uuid(), {lab.provider("compute2"): SOME})
    SQL.query(
        "INSERT INTO nova_cell1.migrations SET deleted = 0, uuid = %s, instance_uuid = %s, status = 'completed', "
        "migration_type = 'live-migration', source_compute = 'compute2', created_at = UTC_TIMESTAMP() - INTERVAL 1 DAY",
        *(migration, moved),
    )
    answer = run_module("nova_hypervisor_info", {"libvirt_uri": hypervisors[0].uri})

    def run(module, *hosts, **options):
        (tmp_path / "lists").write_text("".join(as_text("2020-01-01", hosts)))
        return by_resource(lab.run(module, hypervisor_lists=tmp_path / "lists", **options), "reason_code")

    silent = {"name": "compute2", "error": "No route."}
    assert run("port_cleanup", silent) == {port: "guest_may_run"}
    assert run("allocation_cleanup", silent) == dict.fromkeys((rowless, migration), "guest_may_run")
    assert run("allocation_cleanup", {**answer, "name": "compute2"}) == {rowless: None, migration: "guest_exists"}
    with closing(Estate(lab)) as estate:
        estate.host("gone")
        assert run("host_cleanup", {**answer, "name": "gone"}, retired_hosts=["gone"]) == {"records": "guest_exists"}
