"""A real cloud full of healthy servers, which are copies of one server."""

from tests.lab.config import SQL
from tests.lab.tenant import Tenant

_ID_STEP = 1000
_NUMBERED = (
    *(f"nova_cell1.{table}" for table in ("instances", "instance_extra", "instance_info_caches", "instance_actions")),
    *(f"nova_cell1.{table}" for table in ("block_device_mapping", "virtual_interfaces")),
    *("nova_api.instance_mappings", "nova_api.request_specs", "placement.consumers", "placement.allocations"),
)


class HealthyCloud:
    """Each server has a volume, a port and an allocation."""

    def __init__(self) -> None:
        tenant = Tenant()
        self._volume = tenant.new_volume()
        uuid = tenant.boot(self._volume, nova_ports=1)
        (self._port,), (attachment,) = tenant.ports_of(uuid), tenant.attachments(self._volume)
        record = SQL.value("SELECT uuid FROM nova_cell1.block_device_mapping")
        mac = SQL.value("SELECT mac_address FROM neutron.ports WHERE id = %s", self._port)
        self._ids = [uuid, self._volume, self._port, attachment["id"], record, mac]
        self.servers = 1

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
        for table, where in originals.items():
            self._copy(table, where, f"mysql.seq_{self.servers}_to_{servers - 1}")
        self.servers = servers

    def spread(self, hosts: int) -> None:
        """Add hosts, and spread the ports over them in Neutron.

        Only the search for spare bindings depends on the number of hosts.
        """
        SQL.query(
            "INSERT INTO nova_cell1.services (uuid, host, `binary`, topic, report_count, deleted, disabled, "
            "forced_down, version, created_at) SELECT UUID(), CONCAT('host', seq), `binary`, topic, 1, 0, 1, 0, "
            f"version, created_at FROM nova_cell1.services, mysql.seq_1_to_{hosts} WHERE host = 'compute1';"
            "INSERT INTO nova_api.host_mappings (host, cell_id) SELECT CONCAT('host', seq), cell_id "
            f"FROM nova_api.host_mappings, mysql.seq_1_to_{hosts} WHERE host = 'compute1';"
            f"UPDATE neutron.ml2_port_bindings SET host = CONCAT('host', CRC32(port_id) MOD {hosts} + 1)"
        )

    def _copy(self, table: str, where: str, sequence: str) -> None:
        """Copy rows of a table. Each copy gets its own UUIDs and numeric ids."""
        expressions = []
        for column in SQL.query(f"SHOW COLUMNS FROM {table}"):
            expression = f"t.`{column['Field']}`"
            if column["Field"] in ("id", "action_id", "standard_attr_id") and "int" in column["Type"]:
                expression += f" + seq * {_ID_STEP}"
            elif "char" in column["Type"] or "text" in column["Type"]:
                for id_ in self._ids:
                    expression = f"REPLACE({expression}, '{id_}', CONCAT(LPAD(seq, 8, '0'), '{id_[8:]}'))"
            expressions.append(expression)
        select = f"SELECT {', '.join(expressions)} FROM {table} t, {sequence} WHERE {where}"
        SQL.query(f"SET foreign_key_checks = 0; INSERT INTO {table} {select}")
