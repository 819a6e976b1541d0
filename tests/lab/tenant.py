"""What users and operators do in the lab: boot, shelve and delete servers, cause leaks, and inspect the result."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from . import catalog, services
from .commands import Json
from .config import CELLS, SPARE_HOST, SQL, URLS
from .http_faults import failing, wait_until_quiet
from .paths import STATE
from .processes import LabError, wait_for

_APIS = {
    "nova": (URLS["nova-api"] + "/v2.1", "compute 2.95"),
    "nova-soft": (URLS["nova-api-soft"] + "/v2.1", "compute 2.95"),
    "cinder": (URLS["cinder-api"] + "/v3", "volume 3.70"),
    "neutron": (URLS["neutron"] + "/v2.0", "network 2.0"),
    "placement": (URLS["placement"], "placement 1.39"),
}
# What fails while a server is deleted, for each kind of leak.
_OUTAGES = {
    "volumes": ("cinder", "^DELETE .*/attachments/", 503),
    "ports": ("neutron", "^PUT .*/ports/", 503),
    "every port": ("neutron", "^(PUT|DELETE) .*/ports/", 404),
    # A 503 would make the delete fail. A 404 has the same effect as an unreachable Placement, and is quicker.
    "allocations": ("placement", "^DELETE /allocations/", 404),
}
GONE = "GONE"


class Tenant:
    def __init__(self) -> None:
        self.admin, self.demo = catalog.connect("admin", "admin"), catalog.connect("demo", "demo")
        self.service = catalog.connect("nova", "service")
        self.project_id: str = self.demo.current_project_id
        self.image: str = self.demo.image.find_image(catalog.IMAGE).id
        self.network: str = self.demo.network.find_network("net").id

    def call(self, api: str, method: str, path: str, body: Json | None = None, *, as_user: bool = False) -> Json:
        """Call an API and return its answer. A GET or DELETE that gets a 404 returns an empty dict."""
        base, version = _APIS[api]
        session = (self.demo if as_user else self.admin).session
        response = session.request(
            base + path, method, json=body, headers={"OpenStack-API-Version": version}, raise_exc=False
        )
        if not response.ok and (response.status_code, method) not in ((404, "GET"), (404, "DELETE")):
            raise LabError(f"{method} {path}: {response.status_code} {response.text}")
        return dict(response.json()) if response.ok and response.content else {}

    def new_volume(self, name: str = "data", kind: str | None = None) -> str:
        body = {"volume": {"name": name, "size": 1, "imageRef": self.image, "volume_type": kind}}
        volume: str = self.call("cinder", "POST", "/volumes", body, as_user=True)["volume"]["id"]
        self.wait_for_volume(volume, "available")
        # Cinder stores this a moment later, and Nova cannot attach the volume without it.
        service = "SELECT service_uuid FROM cinder.volumes WHERE id = %s"
        wait_for(lambda: SQL.value(service, volume), "Cinder to store the volume's service")
        return volume

    def new_port(self, name: str = "mine", age: int = 60, **fields: object) -> str:
        """Create a port, and backdate it by `age` seconds so that tests need not wait."""
        body = {"port": {"network_id": self.network, "name": name, **fields}}
        port: str = self.call("neutron", "POST", "/ports", body, as_user=not fields)["port"]["id"]
        self.set_port_created(port, "created_at - INTERVAL %s SECOND", age)
        return port

    def set_port_created(self, port: str, expression: str, *values: object) -> None:
        SQL.query(
            f"UPDATE neutron.standardattributes SET created_at = {expression} "
            "WHERE id = (SELECT standard_attr_id FROM neutron.ports WHERE id = %s)",
            *(*values, port),
        )

    def boot(
        self,
        volume: str | None = None,
        *,
        delete_on_termination: bool = False,
        ports: Sequence[str] = (),
        nova_ports: int = 0,
        cell: int = 1,
        flavor: str = "tiny",
        until: str | None = "ACTIVE",
        name: str = "server",
        image: str | None = None,
        group: str | None = None,
    ) -> str:
        networks = [*({"port": port} for port in ports), *[{"uuid": self.network}] * nova_ports]
        server: Json = {
            "name": name,
            "flavorRef": flavor,
            "availability_zone": f"az{cell}",
            "networks": networks or "none",
        }
        if volume:
            types = {
                "source_type": "volume",
                "destination_type": "volume",
                "delete_on_termination": delete_on_termination,
            }
            server["block_device_mapping_v2"] = [{"boot_index": 0, "uuid": volume, **types}]
        else:
            server["imageRef"] = image or self.image
        hints = {"os:scheduler_hints": {"group": group}} if group else {}
        uuid: str = self.call("nova", "POST", "/servers", {"server": server, **hints}, as_user=True)["server"]["id"]
        if until and not (until == "ACTIVE" and cell in CELLS and self._built(uuid, cell)):
            self.reach(uuid, until)
        return uuid

    def _built(self, uuid: str, cell: int) -> bool:
        """Wait for a build to end, and say whether it worked. Nova's API would ask Neutron twice to answer that."""
        wait_for(lambda: not self._busy(uuid), f"the build of {uuid} to end")
        # The host still reads the server's rows after it has set the state. If they are gone, it undoes the build.
        self.wait_for_actions(uuid)
        return bool(SQL.value(f"SELECT vm_state = 'active' FROM nova_cell{cell}.instances WHERE uuid = %s", uuid))

    def act(self, uuid: str, action: str, until: str, arguments: Json | None = None) -> None:
        self.call("nova", "POST", f"/servers/{uuid}/action", {action: arguments})
        self.reach(uuid, until)

    def shelve(self, uuid: str) -> None:
        self.act(uuid, "shelve", "SHELVED_OFFLOADED")
        self.wait_for_actions(uuid)  # Nova clears the host only after it has set the status

    def break_server(self, uuid: str) -> None:
        self.act(uuid, "os-resetState", "ERROR", {"state": "error"})

    def attach_volume(self, uuid: str, volume: str, *, delete_on_termination: bool = False) -> None:
        body = {"volumeAttachment": {"volumeId": volume, "delete_on_termination": delete_on_termination}}
        self.call("nova", "POST", f"/servers/{uuid}/os-volume_attachments", body, as_user=True)
        self.wait_for_actions(uuid)

    def detach_volume(self, uuid: str, volume: str) -> None:
        self.call("nova", "DELETE", f"/servers/{uuid}/os-volume_attachments/{volume}", as_user=True)
        self.wait_for_actions(uuid)

    def lose_attachment(self, volume: str) -> None:
        """Delete the volume's attachments, as a script with a service token could.

        Where Cinder does not protect attachments, any admin's token can do the same.
        """
        headers = {"OpenStack-API-Version": _APIS["cinder"][1], "X-Service-Token": self.service.session.get_token()}
        for attachment in self.attachments(volume):
            self.service.session.delete(f"{_APIS['cinder'][0]}/attachments/{attachment['id']}", headers=headers)

    def disks(self, uuid: str) -> dict[str, str | None]:
        """Return the attachment id in each of the server's block device mappings, by volume id."""
        listed = self.call("nova", "GET", f"/servers/{uuid}/os-volume_attachments")["volumeAttachments"]
        return {one["volumeId"]: one["attachment_id"] for one in listed}

    def reboot(self, uuid: str) -> None:
        self.act(uuid, "reboot", "ACTIVE", {"type": "HARD"})
        self.wait_for_actions(uuid)

    def start_live_migration(self, uuid: str) -> None:
        self.call(
            "nova", "POST", f"/servers/{uuid}/action", {"os-migrateLive": {"host": None, "block_migration": "auto"}}
        )

    def live_migrate(self, uuid: str, ends_in: str = "ACTIVE") -> str:
        """Live-migrate the server to cell1's other host, and return the migration's final status."""
        last = "FROM nova_cell1.migrations WHERE instance_uuid = %s ORDER BY id DESC LIMIT 1"
        ended = f"SELECT IF(id > %s AND status IN ('completed', 'error', 'failed'), status, NULL) {last}"
        earlier = SQL.value(f"SELECT id {last}", uuid) or 0
        with self.spare_host():
            self.start_live_migration(uuid)
            status = str(wait_for(lambda: SQL.value(ended, earlier, uuid), "the live migration to end"))
        self.reach(uuid, ends_in)
        self.wait_for_actions(uuid)
        if status == "completed":
            wait_for(lambda: not self.allocations(SQL.value(f"SELECT uuid {last}", uuid)), "the source to be freed")
        return status

    def bindings(self, port: str) -> dict[str, str]:
        return {
            one["host"]: one["status"] for one in self.call("neutron", "GET", f"/ports/{port}/bindings")["bindings"]
        }

    def claims(self, consumer: str) -> dict[str, Json]:
        return {provider: one["resources"] for provider, one in self.allocations(consumer).items()}

    def reserve(self, volume: str, uuid: str | None) -> str:
        body = {"attachment": {"volume_uuid": volume, **({"instance_uuid": uuid} if uuid else {})}}
        return str(self.call("cinder", "POST", "/attachments", body, as_user=True)["attachment"]["id"])

    def delete(self, uuid: str, leaking: Sequence[str] = (), *, wait: bool = True) -> None:
        with ExitStack() as outages:
            for kind in leaking:
                outages.enter_context(failing(*_OUTAGES[kind]))
            self.call("nova", "DELETE", f"/servers/{uuid}", as_user=True)
            self.reach(uuid, GONE)
            if wait:
                self.wait_for_actions(uuid)

    def soft_delete(self, uuid: str) -> None:
        services.start("nova-api-soft")
        self.call("nova-soft", "DELETE", f"/servers/{uuid}", as_user=True)
        self.reach(uuid, "SOFT_DELETED")

    def set_service(self, host: str, **fields: object) -> None:
        (service,) = self.call("nova", "GET", f"/os-services?host={host}")["services"]
        self.call("nova", "PUT", f"/os-services/{service['id']}", fields)

    @contextmanager
    def host_down(self, host: str) -> Iterator[None]:
        self.set_service(host, forced_down=True)
        try:
            yield
        finally:
            # Use SQL, because Nova's API refuses to clear forced_down while an evacuation waits for the host.
            SQL.query(
                "".join(f"UPDATE nova_cell{cell}.services SET forced_down = 0 WHERE host = '{host}';" for cell in CELLS)
            )

    @contextmanager
    def spare_host(self) -> Iterator[None]:
        """Lets the scheduler use cell1's second host."""
        if not SQL.value("SELECT disabled FROM nova_cell1.services WHERE host = %s", SPARE_HOST):
            yield  # an outer block has already enabled the host
            return
        self.set_service(SPARE_HOST, status="enabled")
        try:
            yield
        finally:
            self.set_service(SPARE_HOST, status="disabled")

    def move(self, uuid: str, action: str, until: str = "ACTIVE", **arguments: object) -> None:
        """Migrate, live-migrate or evacuate a server to the spare host."""
        with self.spare_host():
            self.act(uuid, action, until, {"host": SPARE_HOST, **arguments})
        self.wait_for_actions(uuid)

    def server(self, uuid: str) -> Json:
        return dict(self.call("nova", "GET", f"/servers/{uuid}").get("server", {"status": GONE}))

    def _busy(self, uuid: str) -> bool:
        under_way = f"uuid = '{uuid}' AND NOT deleted AND (task_state IS NOT NULL OR vm_state = 'building')"
        busy = [f"nova_cell{cell}.instances WHERE {under_way}" for cell in CELLS]
        busy.append(f"nova_api.build_requests WHERE instance_uuid = '{uuid}'")
        return bool(SQL.value(" UNION ".join(f"SELECT 1 FROM {rows}" for rows in busy)))

    def reach(self, uuid: str, status: str) -> None:
        def reached() -> bool:
            # Poll the database, because frequent API calls would slow Nova down.
            if self._busy(uuid):
                return False
            server = self.server(uuid)
            if server["status"] == "ERROR" and status not in ("ERROR", GONE):
                raise LabError(f"Server {uuid} failed: {server.get('fault')}")
            return server["status"] == status and not server.get("OS-EXT-STS:task_state")

        wait_for(reached, f"server {uuid} to be {status}")

    def wait_for_actions(self, uuid: str) -> None:
        """Wait until the server's actions end.

        A compute host finishes an action a moment after the API shows its result.
        """
        unfinished = " UNION ".join(
            f"SELECT 1 FROM nova_cell{cell}.instance_actions a LEFT JOIN nova_cell{cell}.instance_actions_events e "
            f"ON e.action_id = a.id WHERE a.instance_uuid = '{uuid}' AND e.finish_time IS NULL "
            "AND (e.id IS NOT NULL OR a.action LIKE '%tach_volume') "
            "AND a.start_time > UTC_TIMESTAMP() - INTERVAL 1 HOUR"  # a crash leaves an event open for ever
            for cell in CELLS
        )
        wait_for(lambda: not SQL.value(unfinished), f"the actions of {uuid} to end")

    def volume_status(self, volume: str) -> str:
        return str(self.call("cinder", "GET", f"/volumes/{volume}").get("volume", {"status": GONE})["status"])

    def wait_for_volume(self, volume: str, status: str) -> None:
        now = "SELECT IF(deleted, %s, status) FROM cinder.volumes WHERE id = %s"
        wait_for(lambda: SQL.value(now, GONE, volume) == status, f"volume {volume} to be {status}")

    def attachments(self, volume: str) -> list[Json]:
        return list(self.call("cinder", "GET", f"/attachments?all_tenants=1&volume_id={volume}")["attachments"])

    def backend_calls(self, volume: str) -> list[str]:
        """Return the storage array's calls for this volume, such as "terminate_connection compute1"."""
        log = STATE / "cinder/backend-calls.jsonl"
        calls = map(json.loads, log.read_text().splitlines() if log.exists() else ())
        return [" ".join(filter(None, (call["call"], call["host"]))) for call in calls if call["volume"] == volume]

    def port(self, port: str) -> Json | None:
        return self.call("neutron", "GET", f"/ports/{port}").get("port")

    def set_port_host(self, port: str, host: str | None) -> None:
        self.call("neutron", "PUT", f"/ports/{port}", {"port": {"binding:host_id": host}})

    def ports_of(self, uuid: str) -> list[str]:
        return [port.id for port in self.admin.network.ports(device_id=uuid)]

    def allocations(self, consumer: str) -> Json:
        return dict(self.call("placement", "GET", f"/allocations/{consumer}")["allocations"])

    def provider(self, host: str) -> str:
        return str(SQL.value("SELECT uuid FROM placement.resource_providers WHERE name = %s", host))

    def allocate(self, consumer: str, resources: dict[str, Json], kind: str | None = None) -> None:
        """Write an allocation.

        `resources` has the amounts by provider. `kind` is the consumer type, which Nova never sets.
        """
        generation = self.call("placement", "GET", f"/allocations/{consumer}").get("consumer_generation")
        body = {
            "allocations": {provider: {"resources": amounts} for provider, amounts in resources.items()},
            "consumer_generation": generation,
            "project_id": self.project_id,
            "user_id": "someone",
            **({"consumer_type": kind} if kind else {}),
        }
        self.admin.placement.put(
            f"/allocations/{consumer}", json=body, microversion="1.38" if kind else "1.28", raise_exc=True
        )

    def cache(self, uuid: str, cell: int = 1) -> Any:
        text = SQL.value(
            f"SELECT network_info FROM nova_cell{cell}.instance_info_caches WHERE instance_uuid = %s", uuid
        )
        return json.loads(text)

    def flags(self, uuid: str, cell: int = 1) -> dict[str, bool]:
        return {entry["id"]: entry["preserve_on_delete"] for entry in self.cache(uuid, cell)}

    def set_cache(self, uuid: str, entries: Any, cell: int = 1, *, at_once: bool = False) -> None:
        if not at_once:
            self.wait_for_refreshes()
        update = f"UPDATE nova_cell{cell}.instance_info_caches SET network_info = %s WHERE instance_uuid = %s"
        SQL.query(update, json.dumps(entries), uuid)

    def lose_flags(self, uuid: str, cell: int = 1, *, at_once: bool = False) -> None:
        """Clear preserve_on_delete in the server's cache, as Nova's heal does when it rebuilds a lost cache."""
        entries = [{**entry, "preserve_on_delete": False} for entry in self.cache(uuid, cell)]
        self.set_cache(uuid, entries, cell, at_once=at_once)

    def wait_for_refreshes(self) -> None:
        """Wait until Neutron is quiet. Its events make Nova rewrite the cache for a while after an action has ended."""
        wait_until_quiet("neutron", 2)
