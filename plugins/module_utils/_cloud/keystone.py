"""Keystone's projects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from .service import Service


class Keystone:
    def __init__(self, proxy: Callable[[], Any]) -> None:
        self._api = Service("Keystone", proxy, None)

    def project_ids(self) -> set[str]:
        """Keystone may cut this list short, so it never proves that a project is gone."""
        return {project["id"] for project in self._api.get("/projects", "projects")}

    def project_is_gone(self, project_id: str) -> bool:
        return self._api.is_gone(f"/projects/{quote(project_id, safe='')}", "project", "error")
