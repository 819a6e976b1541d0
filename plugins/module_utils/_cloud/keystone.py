"""Keystone's projects, and the names of users."""

from __future__ import annotations

from urllib.parse import quote

from .service import Proxy, Service


class Keystone:
    def __init__(self, proxy: Proxy) -> None:
        self._api = Service("Keystone", proxy, None, "error")

    def projects(self, **filters: str) -> dict[str, str]:
        """Return project names by id. Keystone may truncate this list, so a project that is absent may still exist."""
        return {project["id"]: project["name"] for project in self._api.get("/projects", "projects", **filters)}

    def name(self, kind: str, id_: str) -> str | None:
        """Return the name of a project or a user, or None if it does not exist."""
        found = self._api.get_or_none(f"/{kind}s/{quote(id_, safe='')}", kind)
        return found.get("name") if found else None

    def project_is_gone(self, project_id: str) -> bool:
        return self._api.get_or_none(f"/projects/{quote(project_id, safe='')}", "project") is None
