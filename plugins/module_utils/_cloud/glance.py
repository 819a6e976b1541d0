"""Glance's images."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import quote

from .._base.values import Json, as_uuid
from .service import NOT_FOUND, Proxy, Service
from .shapes import Image

_FORBIDDEN = 403
_AS_JSON = {"Accept": "application/json"}


class Glance:
    def __init__(self, proxy: Proxy) -> None:
        self._api = Service("Glance", proxy, None, "title")

    def image(self, image_id: str) -> Image | None:
        reply = self._api.request("GET", f"/images/{quote(image_id, safe='')}", headers=_AS_JSON, accept=[NOT_FOUND])
        if reply.status == NOT_FOUND:
            return None
        self._api.field(reply, "status")
        return _image(reply.body)

    def status(self, image_id: str) -> str | None:
        """Return the image's status, or None if Glance does not show the image."""
        return image["status"] if (image := self.image(image_id)) else None

    def snapshots(self, server: str | None = None) -> Iterator[Image]:
        filters = {"image_type": "snapshot", **({"instance_uuid": server} if server else {})}
        return map(_image, self._api.pages("/images", "images", lambda body: "next" in body, **filters))

    def counts_us_as_admin(self) -> bool:
        """By Glance's default policy, only a login that sees all images may list the tasks."""
        return self._api.request("GET", "/tasks", query={"limit": 1}, accept=[_FORBIDDEN]).status != _FORBIDDEN


def _image(body: Json) -> Image:
    return {
        "id": body["id"],
        "name": body["name"],
        "status": body["status"],
        "owner": body["owner"],
        "visibility": body["visibility"],
        "protected": body["protected"],
        "size": body["size"],
        "created_at": body["created_at"],
        "server": as_uuid(body.get("instance_uuid")),
    }
