"""Nova's API, which is the second witness beside Nova's databases."""

from __future__ import annotations

from urllib.parse import quote

from .._base.values import Json
from .service import CONFLICT, NOT_FOUND, Microversion, Proxy, Service
from .shapes import Quota, quota_set

_VERSION = Microversion("compute 2.59", "Queens")  # gives UUIDs for services and migrations


class Nova:
    def __init__(self, proxy: Proxy) -> None:
        self._api = Service("Nova", proxy, _VERSION, "itemNotFound")

    def services(self) -> list[Json]:
        return list(self._api.get("/os-services", "services"))

    def node_is_gone(self, uuid: str) -> bool:
        return self._api.get_or_none(f"/os-hypervisors/{uuid}", "hypervisor") is None

    def aggregates_of(self, host: str) -> set[str]:
        listed = self._api.get("/os-aggregates", "aggregates")
        return {one["uuid"] for one in listed if host.lower() in map(str.lower, one["hosts"] or ())}

    def quotas(self, project_id: str) -> dict[str, Quota]:
        return quota_set(self._api.get(f"/os-quota-sets/{quote(project_id, safe='')}/detail", "quota_set"))

    def server(self, uuid: str) -> Json | None:
        return self._api.get_or_none(f"/servers/{uuid}", "server")

    def delete_server(self, uuid: str) -> None:
        """Delete the server. The request is never retried.

        If soft delete is enabled, a second request leaves the server stuck in soft-deleting.
        """
        reply = self._api.request("DELETE", f"/servers/{uuid}", accept=[NOT_FOUND, CONFLICT], once=True)
        reply.confirm(lambda: False)

    def act(self, uuid: str, action: str) -> None:
        """Ask for an action that has no arguments. The request is never retried."""
        self._api.request("POST", f"/servers/{uuid}/action", body={action: None}, once=True)

    def server_is_gone(self, uuid: str) -> bool:
        return self.server(uuid) is None

    def migration_status(self, instance_uuid: str, migration_uuid: str) -> str | None:
        query = {"instance_uuid": instance_uuid}
        while migrations := self._api.get("/os-migrations", "migrations", **query):
            for migration in migrations:
                if migration["uuid"] == migration_uuid:
                    return str(migration["status"])
            query["marker"] = migrations[-1]["uuid"]
            if not query["marker"]:  # this migration predates UUIDs, so it is older than ours
                break
        return None
