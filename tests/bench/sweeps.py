"""How many requests the sweeps make in a real cloud full of healthy servers."""

import json
import time
from contextlib import ExitStack

from tests.lab import services
from tests.lab.commands import finish_module, start_module, succeeded
from tests.lab.config import NOVA_CONF, SQL
from tests.lab.http_faults import sdk_requests
from tests.lab.tenant import Tenant

_SWEEPS = ("shelved_volume_cleanup", "volume_mismatch_info", "port_cleanup", "port_preserve", "allocation_cleanup")
_ID_STEP = 1000


def _clone(table: str, where: str, copies: int, ids: list[str], numbers: tuple[str, ...] = ("id",)) -> None:
    """Copy one real server's rows. Each copy gets its own UUIDs for `ids`, and its own `numbers`."""
    expressions = []
    for column in SQL.query(f"SHOW COLUMNS FROM {table}"):
        expression = f"t.`{column['Field']}`"
        if column["Field"] in numbers and "int" in column["Type"]:
            expression += f" + seq * {_ID_STEP}"
        elif "char" in column["Type"] or "text" in column["Type"]:
            for id_ in ids:
                expression = f"REPLACE({expression}, '{id_}', CONCAT(LPAD(seq, 8, '0'), '{id_[8:]}'))"
        expressions.append(expression)
    select = f"SELECT {', '.join(expressions)} FROM {table} t, mysql.seq_1_to_{copies} WHERE {where}"
    SQL.query(f"SET foreign_key_checks = 0; INSERT INTO {table} {select}")


def _populate(servers: int) -> None:
    tenant = Tenant()
    volume = tenant.new_volume()
    uuid = tenant.boot(volume, nova_ports=1)
    (port,), (attachment,) = tenant.ports_of(uuid), tenant.attachments(volume)
    record = SQL.value("SELECT uuid FROM nova_cell1.block_device_mapping")
    attribute = SQL.value("SELECT standard_attr_id FROM neutron.ports WHERE id = %s", port)
    mac = SQL.value("SELECT mac_address FROM neutron.ports WHERE id = %s", port)
    ids, copies = [uuid, volume, port, attachment["id"], record, mac], servers - 1
    for table in "instances instance_info_caches block_device_mapping virtual_interfaces instance_actions".split():
        _clone(f"nova_cell1.{table}", "TRUE", copies, ids)
    _clone("nova_cell1.instance_actions_events", "TRUE", copies, ids, ("id", "action_id"))
    for table in ("nova_api.instance_mappings", "cinder.volumes", "cinder.volume_attachment"):
        _clone(table, "TRUE", copies, ids)
    for table in ("placement.consumers", "placement.allocations"):
        _clone(table, "TRUE", copies, ids)
    _clone("neutron.standardattributes", f"id = {attribute}", copies, ids)
    _clone("neutron.ports", f"id = '{port}'", copies, ids, ("standard_attr_id",))
    _clone("neutron.ml2_port_bindings", f"port_id = '{port}'", copies, ids)


def measure(servers: int) -> None:
    try:
        services.up(page_limit=1000)
        _populate(servers)
        print(f"\nSweeps over {servers:,} live servers, each with a volume, a port and an allocation")
        for sweep in _SWEEPS:
            with ExitStack() as logs:
                seen = {
                    name: logs.enter_context(sdk_requests(name)) for name in ("nova", "cinder", "neutron", "placement")
                }
                began = time.monotonic()
                options = {"nova_config": [NOVA_CONF], "cloud": "admin", "older_than": "0"}
                result = succeeded(finish_module(start_module(f"nova_{sweep}", options)))
            seconds, found = time.monotonic() - began, result["counts"]["found"]
            requests = json.dumps({name: len(requests) for name, requests in seen.items() if requests})
            print(f"  {sweep:<24}{seconds:6.1f} s, {found} findings, requests {requests}")
    finally:
        services.down()
