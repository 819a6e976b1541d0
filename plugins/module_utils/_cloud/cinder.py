"""Cinder's attachments and volumes."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator
from typing import Any

from .service import NOT_FOUND, CloudError, Json, Service

SERVICE_TYPES = {"block-storage", "block-store", "volumev3", "volume"}


class Cinder:
    def __init__(self, proxy: Callable[[], Any], *, delegated: bool) -> None:
        self._delegated = delegated
        self._api = Service("Cinder", proxy, "volume 3.44")  # the attachments API as Nova uses it

    def attachments(self, **filters: str) -> Iterator[Json]:
        """The only sound view of attachments, and one with no storage passwords in it.

        A volume's own list leaves out reserved ones. Asked by id, Cinder answers 400 for some on NFS volumes.
        """
        # This list has no link to its next page, and the server may cut pages short: only an empty one is the end.
        return self._api.pages("/attachments", "attachments", lambda _body: True, all_tenants=1, **filters)

    def volume(self, volume_id: str) -> Json | None:
        return self._api.get_or_none(f"/volumes/{volume_id}", "volume")

    def volume_is_gone(self, volume_id: str) -> bool:
        return self._api.is_gone(f"/volumes/{volume_id}", "volume", "itemNotFound")

    def connections(self, volume_id: str) -> dict[str, Json]:
        """How each attachment reaches the storage. This holds passwords, so it must never be shown or journalled."""
        listed = self._api.pages(
            "/attachments/detail", "attachments", lambda _body: True, all_tenants=1, volume_id=volume_id
        )
        return {
            one["id"]: {key: value for key, value in (one["connection_info"] or {}).items() if key != "attachment_id"}
            for one in listed
        }

    def reserve(self, volume_id: str, server: str) -> str:
        """Each request makes a new attachment. With no connector in it, Cinder does not call the storage."""
        body = {"attachment": {"volume_uuid": volume_id, "instance_uuid": server}}
        return str(self._api.field(self._api.request("POST", "/attachments", body=body, once=True), "attachment")["id"])

    def complete(self, attachment_id: str) -> bool:
        """Makes its volume in-use. False if the attachment is gone."""
        path, body = f"/attachments/{attachment_id}/action", {"os-complete": None}
        return self._api.request("POST", path, body=body, accept=[NOT_FOUND]).status != NOT_FOUND

    def delete_command(self, attachment_id: str) -> str:
        """For an attachment that Nova's record names, which Cinder lets only a service delete."""
        headers = '-H "X-Auth-Token: $TOKEN" -H "X-Service-Token: $TOKEN" -H "OpenStack-API-Version: volume 3.44"'
        return f"curl {headers} -X DELETE {shlex.quote(self._api.url(f'/attachments/{attachment_id}'))}"

    def has_snapshots(self, volume_id: str) -> bool:
        return bool(self._api.get("/snapshots", "snapshots", all_tenants=1, volume_id=volume_id, limit=1))

    def delete_attachment(self, attachment: Json) -> None:
        """No service token is sent, so Cinder's own guard against live servers stays on."""
        try:
            reply = self._api.request("DELETE", f"/attachments/{attachment['id']}", accept=[NOT_FOUND])
        except CloudError as error:
            if not self._delegated:
                raise
            # The guard trades our token for another to ask Nova with. Keystone refuses, and Cinder says only 500.
            raise CloudError(
                f"{error} Cinder cannot release a connected volume for an application credential or a trust. "
                "Log in as a user."
            ) from None
        left = self.attachments(volume_id=attachment["volume_id"])
        reply.confirm(lambda: all(one["id"] != attachment["id"] for one in left))

    def delete_volume(self, volume_id: str) -> None:
        try:
            self._api.request("DELETE", f"/volumes/{volume_id}")
        except CloudError:
            # The repeat of a delete that got through is refused, because the volume is on its way out.
            volume = self.volume(volume_id)
            if volume and volume["status"] != "deleting":
                raise
