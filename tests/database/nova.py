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
BY_HOST, LOCALLY, BY_SQL = "by its host", "locally, with its host down", "by SQL"


def ago(days=0, **more):
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0) - timedelta(days, **more)


def new_uuid():
    return str(uuids.uuid4())


def _ending(how, born, deleted):
    """Return what this kind of delete leaves in the instance's row, in its last action, and in that action's event."""
    ran = {"launched_at": born, "updated_at": deleted, "power_state": 1, "cleaned": False}
    if how == BY_SQL:
        return ran, {"action": "create"}, {}
    action = {"action": "delete", "start_time": deleted}
    if how == LOCALLY:
        # The request arrived before the delete, but Nova records it afterwards.
        late = {"start_time": deleted - timedelta(seconds=2), "created_at": deleted}
        return {**ran, "terminated_at": deleted}, {**action, **late}, {}
    event = {"event": "compute_terminate_instance", "result": "Success"}
    return {**ran, "terminated_at": deleted, "power_state": 0, "cleaned": True}, action, event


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
        return self._execute(f"INSERT INTO {name} SET {', '.join(f'`{c}` = %s' for c in row)}", list(row.values()))

    def _execute(self, statement, values=None):
        with self._connection.cursor() as cursor:
            cursor.execute(statement, values)
            return cursor.lastrowid

    def instance(self, deleted=None, cell="cell1", mapped_to="same", uuid=None, how=BY_HOST, **columns):
        """Insert an instance's tree as Nova writes it.

        `deleted` is the days since its delete, or None if it is alive. `how` matters only if it has a host.
        """
        uuid, born = uuid or new_uuid(), ago(500)
        mark = (
            {"created_at": born} if deleted is None else {"created_at": born, "deleted": 1, "deleted_at": ago(deleted)}
        )
        state = {"vm_state": "active" if deleted is None else "deleted", "cleaned": deleted is not None}
        owner = {"project_id": "project", "user_id": "user"}
        action, event = {"action": "create"}, {}
        if deleted is not None and columns.get("host"):
            ending, action, event = _ending(how, born, mark["deleted_at"])
            state.update(ending)
        id_ = self.insert("instances", cell, **{"uuid": uuid, **owner, **state, **mark, **columns})
        if deleted is not None:
            self._execute(f"UPDATE nova_{cell}.instances SET deleted = id + {how == BY_SQL} WHERE id = {id_}")
        for table in CHILDREN:
            self.insert(table, cell, instance_uuid=uuid, flavor=FLAVOR, **mark)
        self.insert("virtual_interfaces", cell, instance_uuid=uuid, address=new_uuid(), created_at=born)
        self.insert("instance_id_mappings", cell, uuid=uuid, **mark)
        action_id = self.insert("instance_actions", cell, instance_uuid=uuid, **{"created_at": born, **action})
        self.insert("instance_actions_events", cell, action_id=action_id, created_at=born, **event)
        if mapped_to != "nothing":
            self.api_rows(uuid, cell if mapped_to == "same" else mapped_to, queued=deleted is not None)
        return uuid

    def api_rows(self, uuid, cell, queued=False, days=500):
        common = {"instance_uuid": uuid, "created_at": ago(days), "project_id": "project"}
        mapping = {"cell_id": CELLS.get(cell), "queued_for_delete": queued, "updated_at": ago(days)}
        self.insert("instance_mappings", "api", **mapping, **common)
        self.insert("request_specs", "api", spec='{"name": "caf\u00e9 \\"quoted\\" 100%"}', **common)
        group = self.insert("instance_groups", "api", uuid=new_uuid())
        self.insert("instance_group_member", "api", group_id=group, **common)
        return uuid

    def archived(self, deleted=70, cell="cell1", **options):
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

    def defaults(self, module):
        return {"nova_config": [self.databases.config], **({"older_than": "90d"} if module == "shadow_purge" else {})}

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
        """Return the role's variables. They name no cloud, so only the database steps run. None leaves one out."""
        base = {"nova_config": [self.databases.config], "state_dir": state_dir, "cloud_steps": False}
        every = {**base, "purge_older_than": "90d", **variables}
        return {f"nova_cleanup_{key}": value for key, value in every.items() if value is not None}

    def playbook(self, name, state_dir, *arguments, env=None, prefix=(), **variables):
        command, named = ("ansible-playbook", f"stacktidy.cleanup.{name}"), self.variables(state_dir, **variables)
        return ansible(*command, *arguments, variables=named, prefix=prefix, **{**NO_CA_BUNDLE, **(env or {})})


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


def held(result, field="reason_code"):
    """Return why the archive or the purge kept each instance, by UUID."""
    return {one["instance_uuid"]: one[field] for cell in result["cells"] for one in cell["held"]}


def deletes_from(table, statements):
    """Return the number of ids in each DELETE statement for this table."""
    lists = re.findall(rf"DELETE t FROM `{table}` t [^;]*? IN \(([\d,]+)\)", ";".join(statements))
    return [ids.count(",") + 1 for ids in lists]
