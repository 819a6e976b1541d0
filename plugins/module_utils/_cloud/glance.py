"""Glance's images."""

from __future__ import annotations

from urllib.parse import quote

from .service import NOT_FOUND, Proxy, Service


class Glance:
    def __init__(self, proxy: Proxy) -> None:
        self._api = Service("Glance", proxy, None, "title")

    def status(self, image_id: str) -> str | None:
        """Return the image's status, or None if Glance does not show the image."""
        path, as_json = f"/images/{quote(image_id, safe='')}", {"Accept": "application/json"}
        reply = self._api.request("GET", path, headers=as_json, accept=[NOT_FOUND])
        return None if reply.status == NOT_FOUND else str(self._api.field(reply, "status"))
