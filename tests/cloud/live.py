"""Helpers shared by the tests that repair live servers."""

import re
import subprocess
from contextlib import contextmanager, nullcontext

from tests.lab.config import SQL
from tests.lab.http_faults import failing
from tests.lab.paths import OLD
from tests.lab.processes import wait_for

MODULES = SERVERS, MOVES, VOLUMES, ALLOCATIONS, STUCK = (
    "server_repair",
    "migration_cleanup",
    "volume_repair",
    "allocation_repair",
    "stuck_server_cleanup",
)
WITNESS = "^GET /v2.1/servers/[^/]*\\?"
"""The request to Nova that comes between our last look and our first write."""
NEUTRON_DOWN = ("neutron", "^GET /v2.0/ports\\?device_id=[^&]*$")


def one(result):
    (finding,) = result["findings"]
    return finding


def states(result):
    return {
        finding["instance_uuid"]: (finding["details"]["state"], finding["outcome"]) for finding in result["findings"]
    }


def untouched(lab, **options):
    """Runs all these modules with every repair allowed, checks that nothing changed, and returns the findings."""
    before = lab.state()
    results = [
        lab.run(module, cloud="service", **options, **({"finish_deletes": True} if module == STUCK else {}))
        for module in MODULES
    ]
    assert not [result for result in results if result["changed"]]
    assert lab.state() == before
    return [finding for result in results for finding in result["findings"]]


@contextmanager
def refusing(table):
    SQL.query(
        f"CREATE TRIGGER nova_cell1.outage BEFORE UPDATE ON nova_cell1.{table} FOR EACH ROW SIGNAL SQLSTATE '45000'"
    )
    try:
        yield
    finally:
        SQL.query("DROP TRIGGER nova_cell1.outage")


def outage(stage):
    """Makes one stage of a repair fail. `stage` is a table name, or a pair of a service and a request."""
    return refusing(stage) if isinstance(stage, str) else failing(*stage, 400)


def bindings_need_service_role():
    """Simulates the later policy on Neutron 22, which would otherwise let any admin delete a port binding."""
    return failing("neutron", "^DELETE .*/bindings", 403) if OLD else nullcontext()


def fail_to_delete(lab, uuid):
    with failing(*NEUTRON_DOWN):
        lab.call("nova", "DELETE", f"/servers/{uuid}", as_user=True)
        # Nova 27's API cannot show a server during this outage.
        failed = "SELECT 1 FROM nova_cell1.instances WHERE uuid = %s AND vm_state = 'error' AND task_state IS NULL"
        wait_for(lambda: SQL.value(failed, uuid), "the delete to fail")
        lab.wait_for_actions(uuid)


def run_sql(finding, database="nova_cell1"):
    SQL.query(re.search("UPDATE [^;]*", finding["reason"])[0], database=database)


def delete_attachment(lab, reason):
    """Deletes the attachment that the `openstack` command in `reason` names."""
    (id_,) = re.findall(r"openstack --os-volume-api-version 3\.27 volume attachment delete ([\w-]+)", reason)
    lab.call("cinder", "DELETE", f"/attachments/{id_}")


def run_curl(lab, finding, user=None):
    commands = finding["reason"][finding["reason"].index("curl ") :].replace("curl ", "curl --fail --silent ")
    env = {"TOKEN": (user or lab.service).session.get_token(), "PATH": "/usr/bin:/bin"}
    subprocess.run(["sh", "-ec", commands], env=env, check=True, stdout=subprocess.DEVNULL)


def copy_record(uuid, volume, **changes):
    """Duplicates a block device mapping, as a repeated attach does. Returns the id of the copy."""
    table = "nova_cell1.block_device_mapping"
    columns = "instance_uuid, volume_id, source_type, destination_type, attachment_id, connection_info, deleted"
    SQL.query(
        f"INSERT INTO {table} ({columns}, uuid, created_at) SELECT {columns}, UUID(), created_at - INTERVAL 2 HOUR "
        f"FROM {table} WHERE instance_uuid = %s AND volume_id = %s AND deleted = 0 LIMIT 1",
        *(uuid, volume),
    )
    id_ = SQL.value(f"SELECT MAX(id) FROM {table}")
    for column, value in changes.items():
        SQL.query(f"UPDATE {table} SET {column} = %s WHERE id = %s", value, id_)
    return id_
