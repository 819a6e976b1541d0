"""What an audit says will go for good, against what the command on its page really removes."""

import csv
import json

import pytest

from tests.cloud.tickets import follow
from tests.lab.commands import passed, report
from tests.lab.config import SQL

_SERVERS = "SELECT uuid FROM nova_cell1.instances UNION SELECT uuid FROM nova_cell1.shadow_instances"
_THINGS = {
    "volumes": "SELECT id FROM cinder.volumes WHERE NOT deleted",
    "ports": "SELECT id FROM neutron.ports",
    "records": _SERVERS,
    "request_specs": "SELECT instance_uuid FROM nova_api.request_specs",
    "attachments": "SELECT volume_id FROM cinder.volume_attachment WHERE NOT deleted",
    "bindings": "SELECT port_id FROM neutron.ml2_port_bindings WHERE host <> ''",
    "allocations": "SELECT consumer_id FROM placement.allocations",
}
_PART_OF = {"attachments": "volumes", "bindings": "ports", "request_specs": "records"}


def things(lab):
    lab.state()  # waits for Cinder's deletes
    return {key: {next(iter(row.values())) for row in SQL.query(select)} for key, select in _THINGS.items()}


@pytest.mark.extra
def test_audit_counts_all_that_its_command_removes(lab, tmp_path):
    lab.boot(lab.new_volume(), ports=[lab.new_port()])
    doomed = lab.boot(lab.new_volume(), delete_on_termination=True, name="=doomed")
    archived = lab.boot(lab.new_volume(), ports=[lab.new_port()], nova_ports=1)
    # Real builds are slower. A port that is as old as the request may be the user's.
    SQL.query("UPDATE nova_cell1.instance_actions SET start_time = start_time - INTERVAL 10 SECOND")
    for server in (doomed, archived):
        lab.delete(server, leaking=["volumes", "every port", "allocations"])
    SQL.query("UPDATE nova_cell1.instances SET deleted_at = '2025-03-04' WHERE uuid = %s", doomed)
    state = tmp_path / "my state"
    bold = {"delete_ports": True, "clock_skew": "0", "purge_older_than": "90d", "max_changes": 1}
    passed(lab.playbook("audit", state, delete_volumes=True, **bold))
    audit, before = report(state, "audit"), things(lab)
    follow(lab, audit["apply_command"], tmp_path)
    gone = {key: before[key] - after for key, after in things(lab).items()}
    counts = {key: len(ids - gone.get(_PART_OF.get(key), set())) for key, ids in gone.items()}
    assert all(counts.values())
    run = report(state)
    for one in (audit, run):
        assert one["for_good"] == {**counts, "rows": run["for_good"]["rows"]}
        with (state / f"reports/{one['mode']}-latest.servers.csv").open(encoding="utf-8-sig") as file:
            assert list(csv.reader(file))[1:] == [[doomed, "'=doomed", lab.project_id, "demo", "2025-03-04", "cell1"]]
    entry = json.loads(next(state.glob("journals/*")).read_text().splitlines()[0])
    assert entry["run_by"] == run["run_by"]
    assert run["run_by"]["keystone_user"].startswith("admin (")
