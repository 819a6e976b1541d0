"""The parts of the services' answers that we read."""

from __future__ import annotations

from typing import NamedTuple, Optional, TypedDict

from .._base.result import Values
from .._base.values import Json

Amounts = dict[str, int]
"""The amount of each resource class."""
Allocations = dict[str, Amounts]
"""Amounts by provider. For one provider, they are by consumer."""


class FixedIp(TypedDict):
    subnet_id: str
    ip_address: str


# A list has only the fields that we ask for. Only an admin sees the keys of the binding, and only an active one.
Port = TypedDict(
    "Port",
    {
        "id": str,
        "name": str,
        "description": str,
        "tags": list[str],
        "project_id": str,
        "network_id": str,
        "device_id": str,
        "device_owner": str,
        "mac_address": str,
        "fixed_ips": list[FixedIp],
        "dns_name": str,
        "status": str,
        "admin_state_up": bool,
        "created_at": str,
        "updated_at": str,
        "revision_number": int,
        "trunk_details": object,
        "resource_request": Optional[Json],
        "binding:host_id": Optional[str],
        "binding:vif_type": str,
        "binding:vnic_type": str,
        "binding:vif_details": Json,
        "binding:profile": Json,
    },
    total=False,
)


class Binding(TypedDict):
    host: str
    status: str
    vnic_type: str
    profile: Values


class AttachmentEntry(TypedDict):
    """An entry in Cinder's list of attachments."""

    id: str
    volume_id: str
    instance: str | None
    status: str


Volume = TypedDict(
    "Volume",
    {
        "id": str,
        "name": Optional[str],
        "size": int,
        "status": str,
        "multiattach": bool,
        "migration_status": Optional[str],
        "group_id": Optional[str],
        "consistencygroup_id": Optional[str],
        "created_at": str,
        "updated_at": Optional[str],
        "attachments": list[dict[str, str]],
        "os-vol-tenant-attr:tenant_id": str,
        "os-vol-host-attr:host": Optional[str],
    },
    total=False,
)


class VolumeSnapshot(TypedDict):
    id: str
    name: str | None
    volume_id: str
    status: str
    created_at: str
    updated_at: str | None


class Trunk(TypedDict):
    id: str
    name: str | None
    port_id: str
    sub_ports: list[Json]


class Image(TypedDict):
    id: str
    name: str | None
    status: str
    owner: str | None
    visibility: str
    protected: bool
    size: int | None
    created_at: str
    server: str | None
    """The server that the image says it is a snapshot of. The image's owner can change that."""


class FloatingIp(TypedDict):
    id: str
    floating_ip_address: str
    fixed_ip_address: str | None
    port_id: str | None
    project_id: str
    status: str


class Quota(NamedTuple):
    used: int
    limit: int
    """-1 means no limit."""


def quota_set(body: Json) -> dict[str, Quota]:
    """Read the quotas of Nova or of Cinder."""
    return {name: Quota(one["in_use"], one["limit"]) for name, one in body.items() if isinstance(one, dict)}
