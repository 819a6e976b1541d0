"""What a real guest holds in Cinder, Neutron and Placement, although Nova's databases and its API agree."""

from tests.cloud.test_hosts import EVERYTHING, SOME
from tests.hypervisors import inventory, unreachable
from tests.lab.commands import NO_CA_BUNDLE, ansible, passed, report
from tests.lab.config import NOVA_CONF, SPARE_HOST, SQL


def test_guest_or_silent_host_holds_all_that_its_server_left(lab, hypervisors, tmp_path):
    one, two = hypervisors
    servers = seen, silent, free = [lab.boot(lab.new_volume(), ports=[lab.new_port()], cell=n) for n in (1, 2, 1)]
    for uuid in servers:
        lab.delete(uuid, leaking=EVERYTHING)
    one.guest(seen)
    # Its allocation would be moved back, if its guest were not on the other host.
    moved = two.guest(lab.boot())
    lab.allocate(moved, {lab.provider(SPARE_HOST): SOME})
    SQL.query(
        "UPDATE nova_cell1.instances SET updated_at = updated_at - INTERVAL 1 MINUTE;"
        "UPDATE nova_cell1.instance_actions SET start_time = start_time - INTERVAL 1 MINUTE, created_at = start_time"
    )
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
    assert "It is neither archived nor purged. Its guest still exists" in story
    assert "To fix" not in story
