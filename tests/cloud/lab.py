"""Helpers that act as a tenant of the lab, and that run the collection against the lab."""

from contextlib import ExitStack, nullcontext

from tests.cloud.strict import check_caches, watched_backend
from tests.lab.commands import NO_CA_BUNDLE, ansible, report
from tests.lab.config import NOVA_CONF, SQL
from tests.lab.nova_databases import NovaDatabases
from tests.lab.nova_itself import nova_itself
from tests.lab.paths import ETC
from tests.lab.processes import wait_for
from tests.lab.tenant import Tenant
from tests.modules import Modules

TEARDOWN = ["terminate_connection compute1", "remove_export"]
"""What the storage backend gets when a connected volume is released."""
_USERS_PORTS = "device_owner NOT LIKE 'network:%' OR name <> ''"
# These queries read all of the tenants' data that a module could change.
_STATE = (
    "SELECT id, status, deleted FROM cinder.volumes",
    "SELECT id, attach_status, deleted FROM cinder.volume_attachment",
    "SELECT id, device_id, device_owner FROM neutron.ports",
    "SELECT port_id, host, status, profile FROM neutron.ml2_port_bindings",
    "SELECT consumer_id, resource_provider_id, used FROM placement.allocations",
    "SELECT uuid FROM placement.resource_providers",
    "SELECT resource_provider_id, aggregate_id FROM placement.resource_provider_aggregates",
    *(f"SELECT id, deleted FROM nova_cell{cell}.{table}" for cell in (1, 2) for table in ("services", "compute_nodes")),
    *(f"SELECT * FROM nova_api.{table}" for table in ("host_mappings", "aggregate_hosts")),
    *(f"SELECT * FROM nova_api.{table}" for table in ("instance_mappings", "request_specs", "build_requests")),
    *(
        f"SELECT * FROM nova_cell{cell}.{table}"
        for cell in range(3)
        for table in ("instances", "instance_info_caches", "block_device_mapping", "migrations", "shadow_instances")
    ),
)


class Lab(Tenant, Modules):
    def __init__(self):
        super().__init__()
        self.host_settings = ()
        """Config files that the compute hosts are taken to have, on top of their own."""
        self.watches_caches = True
        """Nova refreshes a network cache for a while after each move, so tests with many moves leave them out."""
        self._novas, self._exits = {}, ExitStack()

    def close(self):
        self._exits.close()

    def ask_nova(self, *question):
        if self.host_settings not in self._novas:
            started = nova_itself(ETC / "compute1.conf", *self.host_settings)
            self._novas[self.host_settings] = self._exits.enter_context(started)
        return self._novas[self.host_settings](*question)

    def attempt(self, module, **options):
        with self.watched_backend() if module == "shelved_volume_cleanup" else nullcontext():
            result = super().attempt(module, **options)
        self.check_caches(result.get("findings", ()) if module == "port_preserve" else ())
        return result

    def watched_backend(self):
        return watched_backend(self)

    def check_caches(self, findings):
        check_caches(self, findings)

    def state(self):
        wait_for(lambda: not SQL.value("SELECT 1 FROM cinder.volumes WHERE status = 'deleting'"), "Cinder's deletes")
        queries = (query for query in _STATE if self.watches_caches or "instance_info_caches" not in query)
        return sorted(map(str, SQL.query(";".join(queries))))

    def defaults(self, module):
        database_only = module.startswith(("archive", "shadow", "history", "instance_", "journal", "cell"))
        defaults = {} if database_only else {"cloud": "admin"}
        if not module.startswith(("journal", "cell", "instance_info", "instance_unarchive")):
            defaults["older_than"] = "0"
        return {"nova_config": [NOVA_CONF], **defaults}

    def playbook(self, name, state_dir, *arguments, env=None, **variables):
        ages = {f"{step}_older_than": "0" for step in ("sweep", "archive", "purge")}
        base = {"nova_config": [NOVA_CONF], "cloud": "admin", "state_dir": state_dir, **ages}
        named = {f"nova_cleanup_{key}": value for key, value in {**base, **variables}.items() if value is not None}
        with self.watched_backend():
            command = ("ansible-playbook", f"stacktidy.cleanup.{name}", *arguments)
            done = ansible(*command, variables=named, **NO_CA_BUNDLE, **(env or {}))
        self.check_caches(report(state_dir, f"subject-{name}" if "subject" in variables else name)["findings"])
        return done

    def pass_time(self, days, *uuids):
        """Moves all dates of these servers back, as if so many days had passed."""
        dates = {
            "nova_cell1.instances": "created_at updated_at launched_at terminated_at deleted_at",
            "nova_cell1.instance_actions": "created_at updated_at start_time",
            "nova_cell1.migrations": "created_at updated_at deleted_at",
            "nova_api.instance_mappings": "created_at updated_at",
        }
        for table, columns in dates.items():
            earlier = ", ".join(f"{name} = {name} - INTERVAL {round(days * 86400)} SECOND" for name in columns.split())
            owner = "uuid" if table.endswith(".instances") else "instance_uuid"
            SQL.query(f"UPDATE {table} SET {earlier} WHERE {owner} IN %s", uuids)

    def verify_instance(self, uuid):
        process = NovaDatabases(SQL, config_file=NOVA_CONF).manage("cell_v2", "verify_instance", "--uuid", uuid)
        process.communicate()
        return process.returncode

    def wipe(self):
        """Empties the lab with SQL, which is quicker than the APIs and cannot be refused by a service."""
        self.host_settings, self.watches_caches = (), True
        cell_tables = (
            "instances block_device_mapping migrations virtual_interfaces instance_actions instance_actions_events "
            "instance_extra instance_faults instance_id_mappings instance_info_caches instance_system_metadata"
        )
        tables = [
            *(
                f"nova_cell{n}.{prefix}{table}"
                for n in range(3)
                for prefix in ("", "shadow_")
                for table in cell_tables.split()
            ),
            *(f"nova_api.{table}" for table in ("instance_mappings", "request_specs", "build_requests")),
            *(f"cinder.{table}" for table in ("volume_attachment", "snapshots", "volumes")),
            *(f"placement.{table}" for table in ("allocations", "consumers")),
        ]
        tables += [
            f"nova_cell{n}.{table}"
            for n in range(3)
            for table in ("compute_nodes WHERE deleted", "shadow_compute_nodes")
        ]
        SQL.query("SET foreign_key_checks = 0;" + "".join(f"DELETE FROM {table};" for table in tables))
        SQL.query(
            f"DELETE FROM trunks; DELETE FROM floatingips; DELETE FROM ports WHERE {_USERS_PORTS}", database="neutron"
        )


def by_resource(result, field="outcome"):
    return {finding["resource"]: finding[field] for finding in result["findings"]}


def by_instance(result, field="outcome"):
    return {finding["instance_uuid"]: finding[field] for finding in result["findings"]}


def provider_of(lab, name, resource_class, parent=None):
    """Creates the resource provider if it does not exist yet. The provider is kept between tests."""
    if not SQL.value("SELECT 1 FROM placement.resource_providers WHERE name = %s", name):
        if resource_class.startswith("CUSTOM_"):
            lab.call("placement", "PUT", f"/resource_classes/{resource_class}")
        uuid = lab.call("placement", "POST", "/resource_providers", {"name": name, "parent_provider_uuid": parent})[
            "uuid"
        ]
        inventory = {"resource_provider_generation": 0, "inventories": {resource_class: {"total": 10}}}
        lab.call("placement", "PUT", f"/resource_providers/{uuid}/inventories", inventory)
    return lab.provider(name)
