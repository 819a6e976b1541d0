"""A real cloud full of healthy servers, which are copies of one server."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tests.lab import services
from tests.lab.config import SQL
from tests.lab.sql_server import NO_SYNC
from tests.lab.tenant import Tenant

PAGE = 1000
_ID_STEP, _BEAT_SECONDS = 1000, 10
_MAC_START = "'fe:', LOWER(INSERT(LPAD(HEX(seq), 4, '0'), 3, 0, ':'))"
_NUMBERED = (
    *(f"nova_cell1.{table}" for table in ("instances", "instance_extra", "instance_info_caches", "instance_actions")),
    *(f"nova_cell1.{table}" for table in ("block_device_mapping", "virtual_interfaces")),
    *("nova_api.instance_mappings", "nova_api.request_specs", "placement.consumers", "placement.allocations"),
)


@contextmanager
def large_lab() -> Iterator[None]:
    """Run the lab with the usual page size, and with a buffer pool that its data fits."""
    SQL.options = (*NO_SYNC, "--innodb-buffer-pool-size=8G")
    try:
        services.up(page_limit=PAGE)
        yield
    finally:
        services.down()


class HealthyCloud:
    """Each server has a volume, a port and an allocation. With `leaking`, it is deleted and has left those."""

    def __init__(self, leaking: Sequence[str] = ()) -> None:
        tenant = Tenant()
        self._volume = tenant.new_volume()
        uuid = tenant.boot(self._volume, nova_ports=1)
        (self._port,), (attachment,) = tenant.ports_of(uuid), tenant.attachments(self._volume)
        record = SQL.value("SELECT uuid FROM nova_cell1.block_device_mapping")
        mac = SQL.value("SELECT mac_address FROM neutron.ports WHERE id = %s", self._port)
        self._ids = [uuid, self._volume, self._port, attachment["id"], record, mac]
        self.servers = 1
        if leaking:
            tenant.delete(uuid, leaking)

    def grow(self, servers: int) -> None:
        attribute = SQL.value("SELECT standard_attr_id FROM neutron.ports WHERE id = %s", self._port)
        originals = {
            **dict.fromkeys((*_NUMBERED, "nova_cell1.instance_actions_events"), f"id < {_ID_STEP}"),
            "cinder.volumes": f"id = '{self._volume}'",
            "cinder.volume_attachment": f"volume_id = '{self._volume}'",
            "neutron.standardattributes": f"id = {attribute}",
            "neutron.ports": f"id = '{self._port}'",
            "neutron.ml2_port_bindings": f"port_id = '{self._port}'",
        }
        numbers = ("id", "action_id", "standard_attr_id")
        for table, where in originals.items():
            self._copy(table, where, f"mysql.seq_{self.servers}_to_{servers - 1}", self._ids, numbers)
        self.servers = servers

    def spread(self, hosts: int) -> None:
        """Add copies of the host, and spread the servers over them."""
        of_host = "host = 'compute1'"
        node, service = (
            SQL.value(f"SELECT uuid FROM nova_cell1.{table} WHERE {of_host}") for table in ("compute_nodes", "services")
        )
        provider = SQL.value("SELECT id FROM placement.resource_providers WHERE uuid = %s", node)
        originals = {
            **dict.fromkeys(("nova_cell1.services", "nova_cell1.compute_nodes"), of_host),
            **dict.fromkeys(("nova_api.host_mappings", "nova_api.aggregate_hosts"), of_host),
            "placement.resource_providers": f"id = {provider}",
            "placement.inventories": f"resource_provider_id = {provider}",
            "placement.resource_provider_aggregates": f"resource_provider_id = {provider}",
        }
        numbers = ("id", "service_id", "root_provider_id", "resource_provider_id")
        for table, where in originals.items():
            self._copy(table, where, f"mysql.seq_1_to_{hosts}", ["compute1", node, service], numbers)
        number = f"(CRC32({{0}}) MOD {hosts} + 1)"
        name, step = f"LPAD({number}, 8, '0')".format, f"{number} * {_ID_STEP}".format
        SQL.query(
            f"UPDATE nova_cell1.instances SET host = {name('uuid')}, node = host, "
            f"compute_id = compute_id + {step('uuid')};"
            f"UPDATE placement.allocations SET resource_provider_id = resource_provider_id + {step('consumer_id')};"
            f"UPDATE cinder.volume_attachment SET attached_host = {name('instance_uuid')};"
            "UPDATE neutron.ml2_port_bindings b JOIN neutron.ports p ON p.id = b.port_id "
            f"SET b.host = {name('p.device_id')} WHERE b.host = 'compute1'"
        )

    @contextmanager
    def hosts_up(self) -> Iterator[None]:
        """Send the heartbeats of the copied hosts, which have no process."""
        done = threading.Event()

        def beat() -> None:
            while True:
                SQL.query(f"UPDATE nova_cell1.services SET last_seen_up = UTC_TIMESTAMP() WHERE id > {_ID_STEP}")
                if done.wait(_BEAT_SECONDS):
                    return

        (thread := threading.Thread(target=beat)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _copy(self, table: str, where: str, sequence: str, ids: Sequence[str], numbers: Sequence[str]) -> None:
        """Copy rows of a table. Each copy gets its own `ids`, and its own values in the columns `numbers`."""
        expressions = []
        for column in SQL.query(f"SHOW COLUMNS FROM {table}"):
            expression = f"t.`{column['Field']}`"
            if column["Field"] in numbers and "int" in column["Type"]:
                expression += f" + seq * {_ID_STEP}"
            elif "char" in column["Type"] or "text" in column["Type"]:
                for id_ in ids:
                    start = _MAC_START if ":" in id_ else "LPAD(seq, 8, '0')"
                    expression = f"REPLACE({expression}, '{id_}', CONCAT({start}, '{id_[8:]}'))"
            expressions.append(expression)
        select = f"SELECT {', '.join(expressions)} FROM {table} t, {sequence} WHERE {where}"
        SQL.query(f"SET foreign_key_checks = 0; INSERT INTO {table} {select}")
