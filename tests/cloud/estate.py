"""Adds and removes compute hosts for tests, either as inserted rows and providers or as a real nova-compute."""

import shlex

from tests.database.nova import ago, new_uuid
from tests.lab import services
from tests.lab.config import NEW_HOST, NOVA_CONF, SQL
from tests.lab.nova_databases import NovaDatabases
from tests.lab.paths import STATE
from tests.lab.processes import stop, wait_for

SOME = {"VCPU": 1, "MEMORY_MB": 64}
_OWN = "('compute1', 'compute2', 'compute3')"


class Estate:
    """Creates test hosts. `close()` removes everything that was created."""

    def __init__(self, lab):
        self.lab = lab
        self._providers = {row["uuid"] for row in SQL.query("SELECT uuid FROM placement.resource_providers")}

    def close(self):
        stop([services.process(NEW_HOST)], grace=0)
        (STATE / NEW_HOST / "compute_id").unlink(missing_ok=True)
        self.lab.wipe()
        for row in SQL.query("SELECT uuid FROM placement.resource_providers ORDER BY id DESC"):
            if row["uuid"] not in self._providers:
                self.lab.call("placement", "DELETE", f"/resource_providers/{row['uuid']}")
        tables = [
            f"nova_cell{n}.{table} WHERE topic = 'compute' AND"
            for n in (1, 2)
            for table in ("services", "shadow_services")
        ]
        tables += [
            f"{table} WHERE"
            for table in (
                "nova_cell1.compute_nodes",
                "nova_cell2.compute_nodes",
                "nova_api.host_mappings",
                "nova_api.aggregate_hosts",
            )
        ]
        SQL.query("".join(f"DELETE FROM {table} host NOT IN {_OWN};" for table in tables))

    def provider(self, name, uuid=None, parent=None, offers=SOME, traits=()):
        body = {"name": name, "uuid": uuid or new_uuid(), "parent_provider_uuid": parent}
        path = f"/resource_providers/{self.lab.call('placement', 'POST', '/resource_providers', body)['uuid']}"
        for kind, names in (("resource_classes", offers), ("traits", traits)):
            for custom in (one for one in names if one.startswith("CUSTOM_")):
                self.lab.call("placement", "PUT", f"/{kind}/{custom}")
        parts = {"inventories": {one: {"total": 1000} for one in offers}, "traits": list(traits)}
        for generation, (part, value) in enumerate(parts.items()):
            self.lab.call(
                "placement", "PUT", f"{path}/{part}", {"resource_provider_generation": generation, part: value}
            )
        return body["uuid"]

    def node(self, host, name=None, deleted=None, cell=1, kind="QEMU", table="compute_nodes", uuid=None):
        """Inserts a compute node. For a deleted node, `deleted` is the time of the deletion."""
        uuid = uuid or new_uuid()
        SQL.query(
            f"INSERT INTO nova_cell{cell}.{table} SET uuid = %s, host = %s, hypervisor_hostname = %s, deleted_at = %s, "
            "hypervisor_type = %s, created_at = %s, deleted = %s, id = %s, vcpus = 1, memory_mb = 1, local_gb = 1, "
            "vcpus_used = 0, memory_mb_used = 0, local_gb_used = 0, hypervisor_version = 1, cpu_info = '', mapped = 1, "
            "cpu_allocation_ratio = 1.1",
            *(uuid, host, name or host, deleted, kind, ago(9), int(bool(deleted)), 9000 if "shadow" in table else None),
        )
        return uuid

    def service(self, host, seen=None, created=None, cell=1):
        SQL.query(
            f"INSERT INTO nova_cell{cell}.services SET uuid = UUID(), host = %s, last_seen_up = %s, created_at = %s, "
            "`binary` = 'nova-compute', topic = 'compute', report_count = 1, deleted = 0, disabled = 1, "
            "forced_down = 0, version = (SELECT MAX(version) FROM nova_cell0.services)",
            *(host, seen or ago(seconds=-100), created or ago(99)),
        )

    def map(self, host, cell=1):
        cell_id = "(SELECT id FROM nova_api.cell_mappings WHERE name = %s)"
        SQL.query(
            f"INSERT INTO nova_api.host_mappings SET host = %s, created_at = %s, cell_id = {cell_id}",
            host,
            ago(9),
            f"cell{cell}",
        )

    def host(self, name, seen=None):
        """Creates a mapped host with a provider, and a service if `seen` (its last heartbeat) is given.

        Returns the node's UUID.
        """
        self.map(name)
        if seen:
            self.service(name, seen)
        return self.provider(name, self.node(name))

    def join_zone(self, host):
        SQL.query(
            "INSERT INTO aggregate_hosts (host, aggregate_id) SELECT %s, id FROM aggregates WHERE name = 'az1'",
            host,
            database="nova_api",
        )

    def install(self, *more, name=NEW_HOST):
        """Starts a real nova-compute, and returns its node's UUID."""
        services.launch(NEW_HOST, *more)
        node = (
            "SELECT n.uuid FROM nova_cell1.compute_nodes n JOIN nova_cell1.services USING (host, deleted) "
            "WHERE host = %s AND NOT deleted"
        )
        services.process(NEW_HOST).wait_until(lambda: SQL.value(node, name))
        return SQL.value(node, name)

    def wait_until_registered(self, node):
        wait_for(
            lambda: self.lab.call("placement", "GET", f"/resource_providers/{node}/inventories").get("inventories"),
            "its provider",
        )

    def zone(self):
        """Puts the new host into its own availability zone, so that servers booted there cannot use another host."""
        listed = self.lab.call("nova", "GET", "/os-aggregates")["aggregates"]
        body = {"aggregate": {"name": "az4", "availability_zone": "az4"}}
        zone = (
            next((one for one in listed if one["name"] == "az4"), None)
            or self.lab.call("nova", "POST", "/os-aggregates", body)["aggregate"]
        )
        self.lab.call("nova", "POST", f"/os-aggregates/{zone['id']}/action", {"add_host": {"host": NEW_HOST}})

    def follow(self, finding):
        """Runs the commands at the end of the finding's reason."""
        for words in map(shlex.split, finding["reason"].rpartition("run: ")[2].split("; ")):
            if words[0] == "nova-manage":
                manage(*words[1:])
            elif "confirm" in words:
                self.lab.act(words[-1], "confirmResize", "ACTIVE")
            else:
                api, path = ("nova", "os-services") if "service" in words else ("placement", "resource_providers")
                self.lab.call(api, "DELETE", f"/{path}/{words[-1]}")


def manage(*words):
    NovaDatabases(SQL, config_file=NOVA_CONF).run_manage(*words)
