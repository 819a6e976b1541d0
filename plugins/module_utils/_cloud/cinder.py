"""Cinder's attachments and volumes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Final, cast
from urllib.parse import quote

from .._base.values import Json
from .service import NOT_FOUND, CloudError, Microversion, Proxy, Service, ServiceDownError
from .shapes import AttachmentEntry, Quota, Volume, VolumeSnapshot, quota_set

SERVICE_TYPES = {"block-storage", "block-store", "volumev3", "volume"}
OWNER: Final = "os-vol-tenant-attr:tenant_id"  # the key of a volume's project
OWNED = ("volumes", "snapshots", "backups")
_FORBIDDEN = 403
_VERSION = Microversion("volume 3.44", "Queens")  # the version of the attachments API that Nova uses


class Cinder:
    def __init__(self, proxy: Proxy, *, delegated: bool) -> None:
        self._delegated = delegated
        self.longest_page = 0
        self._api = Service("Cinder", proxy, _VERSION, "itemNotFound")

    @property
    def endpoint(self) -> str:
        return self._api.url("")

    def attachments(self, **filters: str) -> Iterator[AttachmentEntry]:
        """List attachments. This is the only reliable way to read them, and it shows no storage passwords.

        A volume's own list of attachments leaves out the reserved ones. A request by id gets a 400 from Cinder for some
        attachments of NFS volumes.
        """
        more = partial(self._may_have_more, whole=not filters)
        listed = self._api.pages("/attachments", "attachments", more, all_tenants=1, **filters)
        return cast("Iterator[AttachmentEntry]", listed)

    def _may_have_more(self, body: Json, *, whole: bool) -> bool:
        """This list has no link to its next page, and Cinder's own limit may be below ours.

        So a page is known to be the last only if we have seen a longer one. The whole list goes on to an empty page,
        because the nodes behind a load balancer may have different limits.
        """
        self.longest_page = max(self.longest_page, len(body["attachments"]))
        return whole or len(body["attachments"]) == self.longest_page

    def volume(self, volume_id: str) -> Volume | None:
        return cast("Volume | None", self._api.get_or_none(f"/volumes/{volume_id}", "volume"))

    def owned(self, kind: str, project_id: str) -> list[Json]:
        """Return a project's volumes, snapshots or backups."""
        listed = self._api.pages(f"/{kind}/detail", kind, lambda _body: True, all_tenants=1, project_id=project_id)
        return list(listed)

    def quotas(self, project_id: str) -> dict[str, Quota]:
        return quota_set(self._api.get(f"/os-quota-sets/{quote(project_id, safe='')}", "quota_set", usage="true"))

    def detaching(self) -> list[str]:
        """Return the ids of the volumes that have the status detaching."""
        listed = self._api.pages("/volumes", "volumes", lambda _body: True, all_tenants=1, status="detaching")
        return [one["id"] for one in listed]

    def roll_back_detach(self, volume_id: str) -> None:
        """Set a volume that is detaching to in-use. Cinder changes no other status, and calls no backend."""
        self._api.request("POST", f"/volumes/{volume_id}/action", body={"os-roll_detaching": None})

    def backend_down(self, volume: Volume) -> str | None:
        """Return the volume's backend if no cinder-volume serves it. A request for it would wait for minutes."""
        backend = (volume.get("os-vol-host-attr:host") or "").partition("#")[0]
        if not backend or self._served is None:
            return None
        return None if self._served & {backend, backend.partition("@")[2]} else backend

    def some_owners(self) -> set[str | None]:
        """Return the projects of the newest volumes."""
        return {one.get(OWNER) for one in self._api.get("/volumes/detail", "volumes", all_tenants=1, limit=50)}

    @cached_property
    def _served(self) -> set[str] | None:
        """The backends that are up, or None if we may not see that.

        A cluster also serves the volumes of members that are down or gone, so its backend counts without a host.
        """
        reply = self._api.request("GET", "/os-services", query={"binary": "cinder-volume"}, accept=[_FORBIDDEN])
        if not (services := reply.body.get("services")):
            return None
        up = [one for one in services if one["state"] == "up"]
        return {one["host"].partition("@")[2] if one.get("cluster") else one["host"] for one in up}

    def connections(self, volume_id: str) -> dict[str, Json]:
        """Return each attachment's connection info. It contains passwords, so never show it or journal it."""
        listed = self._api.pages(
            "/attachments/detail", "attachments", lambda _body: True, all_tenants=1, volume_id=volume_id
        )
        return {
            one["id"]: {key: value for key, value in (one["connection_info"] or {}).items() if key != "attachment_id"}
            for one in listed
        }

    def reserve(self, volume_id: str, server: str) -> str:
        """Create a reserved attachment, and return its id. The request is sent once, as a retry would create another.

        The request has no connector, so Cinder does not call the storage backend.
        """
        body = {"attachment": {"volume_uuid": volume_id, "instance_uuid": server}}
        return str(self._api.field(self._api.request("POST", "/attachments", body=body, once=True), "attachment")["id"])

    def complete(self, attachment_id: str) -> bool:
        """Complete the attachment, which sets its volume to in-use. Return False if the attachment is gone."""
        path, body = f"/attachments/{attachment_id}/action", {"os-complete": None}
        return self._api.request("POST", path, body=body, accept=[NOT_FOUND]).status != NOT_FOUND

    def snapshots(self, volume_id: str) -> Iterator[VolumeSnapshot]:
        listed = self._api.pages("/snapshots", "snapshots", lambda _body: True, all_tenants=1, volume_id=volume_id)
        return cast("Iterator[VolumeSnapshot]", listed)

    def snapshot(self, snapshot_id: str) -> VolumeSnapshot | None:
        return cast("VolumeSnapshot | None", self._api.get_or_none(f"/snapshots/{snapshot_id}", "snapshot"))

    def transfers(self, volume_id: str) -> list[str]:
        """Return the ids of the volume's open transfers. Cinder cannot filter them."""
        listed = self._api.get("/os-volume-transfer", "transfers", all_tenants=1)
        return [one["id"] for one in listed if one["volume_id"] == volume_id]

    def called(self, name: str) -> list[str]:
        """Return the ids of the volumes that have this name."""
        listed = self._api.pages("/volumes", "volumes", lambda _body: True, all_tenants=1, name=name)
        return [one["id"] for one in listed]

    def has_snapshots(self, volume_id: str) -> bool:
        return bool(self._api.get("/snapshots", "snapshots", all_tenants=1, volume_id=volume_id, limit=1))

    def delete_attachment(self, attachment: Mapping[str, object]) -> None:
        """Delete the attachment. No service token is sent, so Cinder still protects the attachments of live servers."""
        try:
            reply = self._api.request("DELETE", f"/attachments/{attachment['id']}", accept=[NOT_FOUND])
        except CloudError as error:
            if not self._delegated or isinstance(error, ServiceDownError):
                raise
            # Before the delete, Cinder exchanges our token for a new one to ask Nova about the server. Keystone refuses
            # the exchange for a delegated login, and Cinder then answers only 500.
            raise CloudError(
                f"{error} Cinder cannot release a connected volume if you log in with an application credential or a "
                "trust, so the attachment stays. Log in as a user, then run again."
            ) from None
        left = self.attachments(volume_id=str(attachment["volume_id"]))
        reply.confirm(lambda: all(one["id"] != attachment["id"] for one in left))

    def delete_volume(self, volume_id: str) -> None:
        try:
            self._api.request("DELETE", f"/volumes/{volume_id}")
        except CloudError:
            # If our first attempt succeeded, Cinder refuses the retry because the volume is already being deleted.
            volume = self.volume(volume_id)
            if volume and volume["status"] != "deleting":
                raise
