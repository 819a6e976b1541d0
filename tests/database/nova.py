"""Inserts rows into Nova's real schema, and runs modules against it."""

import itertools
import re
import threading
import uuid as uuids
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from tests.lab.commands import NO_CA_BUNDLE, ansible
from tests.lab.nova_databases import API, CELLS
from tests.lab.sql_proxy import Fault, sql_proxy
from tests.modules import Modules

CHILDREN = ("instance_extra", "instance_info_caches", "instance_system_metadata", "block_device_mapping")
API_TABLES = ("instance_mappings", "request_specs", "instance_group_member")
FLAVOR = '{"cur": {"nova_object.data": {"flavorid": "1", "name": "tiny"}}}'
TREE_ROWS = 9
"""The instance, its four children, an interface, an action, an event and an id mapping."""


def ago(days=0, **more):
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0) - timedelta(days, **more)


def new_uuid():
    return str(uuids.uuid4())


class Nova(Modules):
    def __init__(self, databases):
        self.databases = databases
        self.server = databases.server
        self.snapshot = databases.snapshot
        self._altered = False
        self._connection = self.server.connect()
        self._columns = {}

    def reset(self):
        self._connection.close()
        self.databases.create() if self._altered else self.databases.empty()

    def sql(self, statement, *values, cell="cell1"):
        self._altered |= bool(re.search(r"\b(CREATE|ALTER|DROP|RENAME) (TABLE|TRIGGER|DATABASE)", statement))
        return self.server.query(statement, *values, database=f"nova_{cell}")

    def insert(self, table, cell="cell1", **values):
        """Insert a row. Leave out the columns that this release lacks, and fill in the required columns."""
        name = f"nova_{cell}.{table}"
        if name not in self._columns:
            self._columns[name] = self.server.query(f"SHOW COLUMNS FROM {name}")
        row = {}
        for column in self._columns[name]:
            field, kind = column["Field"], column["Type"]
            if field in values:
                row[field] = values[field]
            elif field == "deleted":
                row[field] = 0
            elif column["Null"] == "NO" and column["Default"] is None and "auto" not in column["Extra"]:
                row[field] = 0 if "int" in kind else ago(400) if kind == "datetime" else new_uuid()[:4]
        with self._connection.cursor() as cursor:
            cursor.execute(f"INSERT INTO {name} SET {', '.join(f'`{c}` = %s' for c in row)}", list(row.values()))
            return cursor.lastrowid

    def instance(self, deleted=None, cell="cell1", mapped_to="same", uuid=None, **columns):
        """Insert an instance's tree as Nova writes it.

        `deleted` is the days since its delete, or None if it is alive.
        """
        uuid, born = uuid or new_uuid(), ago(500)
        mark = (
            {"created_at": born} if deleted is None else {"created_at": born, "deleted": 1, "deleted_at": ago(deleted)}
        )
        state = {"vm_state": "active" if deleted is None else "deleted", "cleaned": deleted is not None}
        owner = {"project_id": "project", "user_id": "user"}
        self.insert("instances", cell, **{"uuid": uuid, **owner, **state, **mark, **columns})
        for table in CHILDREN:
            self.insert(table, cell, instance_uuid=uuid, flavor=FLAVOR, **mark)
        self.insert("virtual_interfaces", cell, instance_uuid=uuid, address=new_uuid(), created_at=born)
        self.insert("instance_id_mappings", cell, uuid=uuid, **mark)
        action = self.insert("instance_actions", cell, instance_uuid=uuid, action="create", created_at=born)
        self.insert("instance_actions_events", cell, action_id=action, created_at=born)
        if mapped_to != "nothing":
            self.api_rows(uuid, cell if mapped_to == "same" else mapped_to, queued=deleted is not None)
        return uuid

    def api_rows(self, uuid, cell, queued=False, days=500):
        common = {"instance_uuid": uuid, "created_at": ago(days), "project_id": "project"}
        self.insert("instance_mappings", "api", cell_id=CELLS.get(cell), queued_for_delete=queued, **common)
        self.insert("request_specs", "api", spec='{"name": "caf\u00e9 \\"quoted\\" 100%"}', **common)
        group = self.insert("instance_groups", "api", uuid=new_uuid())
        self.insert("instance_group_member", "api", group_id=group, **common)
        return uuid

    def archived(self, deleted=40, cell="cell1", **options):
        """Insert an instance as a crashed nova-manage leaves it: in the shadow tables, but still with its API rows."""
        uuid = self.instance(deleted, cell, **options)
        owned = {
            "instance_actions_events": "action_id IN (SELECT id FROM instance_actions WHERE instance_uuid = '{}')",
            **dict.fromkeys((*CHILDREN, "virtual_interfaces", "instance_actions"), "instance_uuid = '{}'"),
            **dict.fromkeys(("instance_id_mappings", "instances"), "uuid = '{}'"),
        }
        moves = []
        for table, where in owned.items():
            columns = ", ".join(f"`{column['Field']}`" for column in self._columns[f"nova_{cell}.{table}"])
            rows = f"FROM {table} WHERE {where.format(uuid)}"
            moves.append(f"INSERT INTO shadow_{table} ({columns}) SELECT {columns} {rows}; DELETE {rows};")
        self.sql("".join(moves), cell=cell)
        return uuid

    def revived(self, cell="cell1"):
        """Insert an instance that was deleted 100 days ago, and then revived by an update of only its instance row."""
        uuid = self.instance(100, cell)
        revive = "UPDATE instances SET deleted = 0, deleted_at = NULL, vm_state = 'stopped' WHERE uuid = %s"
        self.sql(revive, uuid, cell=cell)
        return uuid

    def service(self, host, up, cell="cell1", **columns):
        seen = ago(0) if up else ago(1)
        self.insert("services", cell, **{"host": host, "binary": "nova-compute", "last_seen_up": seen, **columns})

    def count(self, table, cell="cell1"):
        return self.server.value(f"SELECT COUNT(*) FROM nova_{cell}.{table}")

    def rows_of(self, uuid, cell="cell1"):
        """Return how many rows of the instance's tree are in the main tables, and how many are in the shadow tables."""
        counts = []
        for prefix in ("", "shadow_"):
            tables = [
                f"{prefix}{table} WHERE instance_uuid"
                for table in (*CHILDREN, "virtual_interfaces", "instance_actions")
            ]
            tables += [f"{prefix}instances WHERE uuid", f"{prefix}instance_id_mappings WHERE uuid"]
            tables += [
                f"{prefix}instance_actions_events JOIN {prefix}instance_actions a ON a.id = action_id "
                "WHERE instance_uuid"
            ]
            counts.append(" + ".join(f"(SELECT COUNT(*) FROM {table} = '{uuid}')" for table in tables))
        return tuple(self.sql(f"SELECT {counts[0]} main, {counts[1]} shadow", cell=cell)[0].values())

    def place(self, uuid, cell="cell1"):
        places = {(TREE_ROWS, 0): "main", (0, TREE_ROWS): "shadow", (0, 0): "gone"}
        rows = self.rows_of(uuid, cell)
        return places.get(rows, f"split {rows}")

    def api_count(self, uuid):
        return sum(
            self.server.value(f"SELECT COUNT(*) FROM {API}.{t} WHERE instance_uuid = %s", uuid) for t in API_TABLES
        )

    def set_cell(self, cell, **columns):
        for column, value in columns.items():
            self.sql(f"UPDATE cell_mappings SET {column} = %s WHERE id = %s", value, CELLS[cell], cell="api")

    def defaults(self, _module):
        return {"nova_config": [self.databases.config]}

    def state(self):
        return self.snapshot()

    @contextmanager
    def through_proxy(self, hook, database="cell1"):
        """Yield module options that connect to one database through a proxy, which calls `hook` for each statement."""
        with sql_proxy(lambda: self.server.port, hook) as port:
            url = self.server.url(f"nova_{database}", port) + "&ssl_disabled=true"
            yield {"api_database_url": url} if database == "api" else {"cell_database_urls": {database: url}}

    @contextmanager
    def global_setting(self, name, value):
        before = self.server.value(f"SELECT @@global.{name}")
        self.sql(f"SET GLOBAL {name} = {value}")
        try:
            yield
        finally:
            self.sql(f"SET GLOBAL {name} = {before}")

    def variables(self, state_dir, **variables):
        """Return the role's variables. They name no cloud, so only the database steps run."""
        base = {"nova_config": [self.databases.config], "state_dir": state_dir, "cloud_steps": False}
        return {f"nova_cleanup_{key}": value for key, value in {**base, **variables}.items()}

    def playbook(self, name, state_dir, *arguments, env=None, **variables):
        named = self.variables(state_dir, **variables)
        env = {**NO_CA_BUNDLE, **(env or {})}
        return ansible("ansible-playbook", f"stacktidy.cleanup.{name}", *arguments, variables=named, **env)


def at_statement(number, action):
    """Return a proxy hook that calls `action` at the statement with this number, counted from the first BEGIN."""
    counter, begun = itertools.count(), threading.Event()

    def hook(statement):
        if statement == "BEGIN":
            begun.set()
        return action() if begun.is_set() and next(counter) == number else None

    return hook


def once(pattern, action):
    """Return a proxy hook that calls `action` at the first statement that matches."""

    def hook(statement):
        if not hook.fired and re.search(pattern, statement):
            hook.fired = True
            outcome = action()
            return outcome if isinstance(outcome, Fault) else None
        return None

    hook.fired = False
    return hook


def held(result):
    """Return the reason why the archive or the purge kept each instance, by UUID."""
    return {one["instance_uuid"]: one["reason"] for cell in result["cells"] for one in cell["held"]}


def deletes_from(table, statements):
    """Return the number of ids in each DELETE statement for this table."""
    lists = re.findall(rf"DELETE t FROM `{table}` t [^;]*? IN \(([\d,]+)\)", ";".join(statements))
    return [ids.count(",") + 1 for ids in lists]
