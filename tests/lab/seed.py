"""Fill an empty Nova cell database and its API database with repeatable data.

Rows are generated on the server from one temporary driver table. Columns and
tables the target release lacks are left out, so any schema from db sync works.
"""

import random
import uuid

from pymysql.cursors import Cursor

from .nova_databases import API, CELLS
from .sql_server import SqlServer

HOSTS = 200
EPOCH = "TIMESTAMP('2024-01-01')"
OWNER = {"project_id": "MD5(d.r MOD 300)", "user_id": "MD5(d.r MOD 900 + 1000)"}


def text(size: int, salt: str) -> str:
    """Return SQL for a valid JSON document of about `size` bytes, which is different for each instance."""
    return (
        'CONCAT(\'{"uuid": "\', d.uuid, \'", "data": "\', '
        f"REPEAT(MD5(CONCAT(d.uuid, '{salt}')), {max(1, (size - 60) // 32)}), '\"}}')"
    )


def uid(salt: str) -> str:
    h = f"MD5(CONCAT(d.uuid, '{salt}', k.k))"
    return f"INSERT(INSERT(INSERT(INSERT({h},9,0,'-'),14,0,'-'),19,0,'-'),24,0,'-')"


class Seeder:
    def __init__(self, cursor: Cursor, cell: str) -> None:
        self.cursor, self.cell = cursor, cell
        self.filled: list[str] = []
        self.columns: dict[tuple[str, str], dict[str, tuple[str, bool]]] = {}
        self.cursor.execute(
            "SELECT table_schema, table_name, column_name, data_type, "
            "is_nullable='NO' AND column_default IS NULL AND extra NOT LIKE '%%auto_inc%%' "
            "FROM information_schema.columns WHERE table_schema IN (%s, %s)",
            (cell, API),
        )
        for db, table, column, kind, required in self.cursor.fetchall():
            self.columns.setdefault((db, table), {})[column] = (kind, required)

    def fill(
        self,
        table: str,
        values: dict[str, str],
        per: int = 1,
        where: str = "1",
        db: str | None = None,
        gone: str = "d.gone",
        source: str = "_d",
    ) -> None:
        """Insert up to `per` rows for each row of the driver table. `gone` says which rows are soft-deleted."""
        db = db or self.cell
        have = self.columns.get((db, table))
        if not have:
            return
        row_id = f"((d.n - 1) * {per} + k.k + 1)"
        row = {"created_at": "d.born", "updated_at": "d.born + INTERVAL 1 MINUTE"}
        if db == self.cell:
            row.update(id=row_id, deleted=f"IF({gone}, {row_id}, 0)", deleted_at=f"IF({gone}, d.died, NULL)")
        row.update(instance_uuid="d.uuid")
        row.update(values)
        row = {c: v for c, v in row.items() if c in have}
        for column, (kind, required) in have.items():
            if required and column not in row:
                row[column] = "0" if "int" in kind else EPOCH if kind == "datetime" else "''"
        self.filled.append(f"{db}.{table}")
        self.cursor.execute(
            f"INSERT INTO `{db}`.`{table}` ({', '.join(f'`{c}`' for c in row)}) "
            f"SELECT {', '.join(row.values())} FROM {source} d STRAIGHT_JOIN _k k "
            f"WHERE k.k < {per} AND ({where}) ORDER BY d.n, k.k"
        )


def seed(server: SqlServer, cell: str, instances: int, deleted: float = 0.5, cell_id: int | None = None) -> None:
    """Fill a cell. `deleted` is the fraction of the instances that are deleted. Each cell gets different instances."""
    with server.connect(f"nova_{cell}") as connection, connection.cursor() as cursor:
        seeder = Seeder(cursor, f"nova_{cell}")
        _make_drivers(cursor, random.Random(cell), instances, deleted)
        _fill_hosts(seeder)
        _fill_instances(seeder)
        _fill_api(seeder, cell_id or CELLS[cell])
        cursor.execute("ANALYZE TABLE " + ", ".join(seeder.filled))


def _make_drivers(cur: Cursor, rng: random.Random, instances: int, fraction: float) -> None:
    """Create the driver tables. _d has a row for each instance, _h has a row for each host, and _k has 0 to 63."""
    cur.execute("SET SESSION foreign_key_checks=0")
    cur.execute("CREATE TEMPORARY TABLE _k (k INT PRIMARY KEY)")
    cur.executemany("INSERT INTO _k VALUES (%s)", [(k,) for k in range(64)])
    for name, total, gone in (
        ("_d", instances, set(rng.sample(range(1, instances + 1), round(instances * fraction)))),
        ("_h", HOSTS, set(range(HOSTS - 4, HOSTS + 1))),
    ):
        cur.execute(
            f"CREATE TEMPORARY TABLE {name} (n INT PRIMARY KEY, uuid CHAR(36), gone BOOL, "
            "r INT, born DATETIME, died DATETIME)"
        )
        cur.executemany(
            f"INSERT INTO {name} (n, uuid, gone, r) VALUES (%s, %s, %s, %s)",
            [
                (n, str(uuid.UUID(int=rng.getrandbits(128), version=4)), n in gone, rng.randrange(10000))
                for n in range(1, total + 1)
            ],
        )
        # Creation is spread over 2024; lifetimes run from one hour to 30 days.
        cur.execute(f"UPDATE {name} SET born = {EPOCH} + INTERVAL (n * 31536000 DIV {total}) SECOND")
        cur.execute(f"UPDATE {name} SET died = born + INTERVAL (1 + r MOD 720) HOUR")


def _fill_hosts(seeder: Seeder) -> None:
    fill, own = seeder.fill, "CONCAT('compute-', d.n)"
    fill(
        "services",
        {
            "host": own,
            "binary": "'nova-compute'",
            "topic": "'compute'",
            "report_count": "1",
            "disabled": "0",
            "uuid": uid("svc"),
            "version": "66",
        },
        source="_h",
    )
    fill(
        "compute_nodes",
        {
            "host": own,
            "hypervisor_hostname": own,
            "service_id": "d.n",
            "uuid": "d.uuid",
            "vcpus": "64",
            "memory_mb": "262144",
            "hypervisor_type": "'QEMU'",
            "mapped": "1",
            "cpu_info": text(1500, "cpu"),
        },
        source="_h",
    )
    # Deleting a compute service does not mark its devices as deleted. A few devices are deleted separately.
    fill(
        "pci_devices",
        {
            "compute_node_id": "d.n",
            "address": "CONCAT('0000:81:00.', k.k)",
            "product_id": "'1520'",
            "vendor_id": "'8086'",
            "dev_type": "'type-VF'",
            "label": "'label_8086_1520'",
            "status": "'available'",
            "extra_info": "'{}'",
            "instance_uuid": "NULL",
            "uuid": uid("pci"),
        },
        per=8,
        gone="(k.k = 7 AND d.n MOD 10 = 0)",
        source="_h",
    )
    day = f"{EPOCH} + INTERVAL k.k DAY"
    fill(
        "task_log",
        {
            "task_name": "'instance_usage_audit'",
            "state": "'DONE'",
            "host": own,
            "period_beginning": day,
            "period_ending": day + " + INTERVAL 1 DAY",
            "created_at": day,
            "updated_at": f"IF(k.k = 9, UTC_DATE(), {day})",  # like a host that still runs usage audits
            "message": "'done'",
            "task_items": "5",
            "errors": "0",
        },
        per=10,
        gone="0",
        source="_h",
    )


def _fill_instances(seeder: Seeder) -> None:
    fill, node = seeder.fill, f"(1 + d.n MOD {HOSTS - 5})"
    host = f"CONCAT('compute-', {node})"
    fill(
        "instances",
        dict(
            OWNER,
            uuid="d.uuid",
            image_ref=uid("img"),
            host=host,
            node=host,
            launched_on=host,
            compute_id=node,
            hostname="CONCAT('vm-', d.n)",
            display_name="CONCAT('vm-', d.n)",
            vm_state="IF(d.gone, 'deleted', 'active')",
            power_state="IF(d.gone, 0, 1)",
            memory_mb="4096",
            vcpus="2",
            root_gb="40",
            ephemeral_gb="0",
            instance_type_id="1",
            key_name="'default'",
            key_data="REPEAT(MD5(d.r), 12)",
            launch_index="0",
            locked="0",
            user_data="IF(d.r MOD 4 = 0, REPEAT(MD5(d.uuid), 48), NULL)",
            hidden="0",
            cleaned="d.gone",
            reservation_id="CONCAT('r-', LEFT(d.uuid, 8))",
            availability_zone="'nova'",
            progress="0",
            root_device_name="'/dev/vda'",
            launched_at="d.born",
            terminated_at="IF(d.gone, d.died, NULL)",
        ),
    )
    fill(
        "instance_extra",
        {"flavor": text(1100, "f"), "vcpu_model": text(550, "v"), "keypairs": text(850, "k"), "pci_requests": "'[]'"},
    )
    fill("instance_info_caches", {"network_info": text(1200, "n")})
    fill("instance_system_metadata", {"key": "CONCAT('image_property_', k.k)", "value": "MD5(k.k + d.n)"}, per=10)
    # Slot 2 is a key that was removed from a still-running instance.
    fill(
        "instance_metadata",
        {"key": "CONCAT('role', k.k)", "value": "MD5(d.n)"},
        per=3,
        where="k.k < 2 OR d.r MOD 20 = 1",
        gone="(d.gone OR k.k = 2)",
    )
    fill(
        "block_device_mapping",
        {
            "uuid": uid("bdm"),
            "device_name": "CONCAT('/dev/vd', CHAR(97 + k.k USING utf8))",
            "boot_index": "k.k",
            "source_type": "IF(k.k, 'volume', 'image')",
            "destination_type": "IF(k.k, 'volume', 'local')",
            "volume_id": f"IF(k.k, {uid('vol')}, NULL)",
            "connection_info": f"IF(k.k, {text(700, 'c')}, NULL)",
            "device_type": "'disk'",
            "delete_on_termination": "1",
            "no_device": "0",
        },
        per=2,
        where="k.k = 0 OR d.r MOD 2 = 0",
        gone="(d.gone OR (k.k = 1 AND d.r MOD 20 = 2))",
    )
    fill("virtual_interfaces", {"uuid": uid("vif"), "address": f"CONCAT('fa:16:3e:00:00:00/', {uid('vif')})"})
    # Nova never soft-deletes actions. Each instance has a create action, one other action, and a delete action if it is
    # deleted.
    times = {"start_time": "d.born", "finish_time": "d.born + INTERVAL 9 SECOND"}
    fill(
        "instance_actions",
        dict(
            OWNER,
            action="ELT(k.k + 1, 'create', 'reboot', 'delete')",
            request_id=f"CONCAT('req-', {uid('req')})",
            **times,
        ),
        per=3,
        where="k.k < 2 OR d.gone",
        gone="0",
    )
    fill(
        "instance_actions_events",
        dict(
            action_id="(d.n - 1) * 3 + 1 + GREATEST(k.k - 1, 0)",
            event="IF(k.k = 3, 'compute_terminate_instance', CONCAT('compute_step_', k.k))",
            result="'Success'",
            host=host,
            **times,
        ),
        per=4,
        where="k.k < 3 OR d.gone",
        gone="0",
    )
    fill(
        "instance_faults",
        {"code": "500", "message": "'build failed'", "details": text(2000, "e"), "host": host},
        where="d.r MOD 10 = 3",
    )
    fill(
        "migrations",
        dict(
            OWNER,
            uuid=uid("mig"),
            source_compute=f"'compute-{HOSTS - 5}'",
            source_node=f"'compute-{HOSTS - 5}'",
            hidden="0",
            dest_compute=host,
            dest_node=host,
            dest_compute_id=node,
            status="'completed'",
            migration_type="'live-migration'",
        ),
        where="d.r MOD 5 = 4",
    )
    fill("instance_id_mappings", {"uuid": "d.uuid"})
    # Nova hard-deletes tags and console tokens with the instance, so only live instances have any.
    fill("tags", {"resource_id": "d.uuid", "tag": "CONCAT('tag', k.k)"}, per=2, where="NOT d.gone AND d.r MOD 3 = 0")
    fill(
        "console_auth_tokens",
        {
            "token_hash": "SHA2(d.uuid, 256)",
            "console_type": "'novnc'",
            "host": host,
            "port": "5900",
            "expires": "1700000000",
        },
        where="NOT d.gone AND d.r MOD 10 = 0",
    )


def _fill_api(seeder: Seeder, cell_id: int) -> None:
    fill, base = seeder.fill, cell_id * HOSTS
    fill(
        "instance_groups",
        dict(OWNER, id=f"{base} + d.n", uuid="d.uuid", name="CONCAT('group', d.n)"),
        db=API,
        source="_h",
    )
    fill("instance_mappings", dict(OWNER, cell_id=str(cell_id), queued_for_delete="d.gone"), db=API)
    fill("request_specs", {"spec": text(3500, "s")}, db=API)
    fill("instance_group_member", {"group_id": f"{base} + 1 + d.n MOD {HOSTS}"}, db=API, where="d.r MOD 5 = 0")
