"""Placement's resource providers and allocations."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from .._base.result import Values
from .._base.values import Json
from .service import CONFLICT, NO_SUCH_VERSION, NOT_FOUND, Microversion, Proxy, Service
from .shapes import Allocations, Amounts

_VERSION = Microversion("placement 1.28", "Rocky")  # has consumer generations, which make our writes conditional
_RACE = "placement.concurrent_update"


@dataclass(frozen=True)
class Provider:
    name: str
    root: str


@dataclass(frozen=True)
class Consumer:
    uuid: str
    body: Json
    modified: datetime | None

    @property
    def resources(self) -> Allocations:
        """The allocated resources, by provider UUID."""
        return {provider: allocation["resources"] for provider, allocation in self.body["allocations"].items()}


def resources_of(consumer: Consumer | None) -> Allocations:
    return consumer.resources if consumer else {}


class Member(NamedTuple):
    """One provider in a provider tree, with everything that is needed to create it again."""

    uuid: str
    name: str
    parent_provider_uuid: str | None
    inventories: Values
    traits: list[str]
    aggregates: list[str]


class Claim(NamedTuple):
    """A consumer's current allocations, and the allocations that it should have, by provider."""

    uuid: str
    before: Consumer | None
    after: Allocations


class Placement:
    def __init__(self, proxy: Proxy) -> None:
        self._api = Service("Placement", proxy, _VERSION, "errors")

    def providers(self, **filters: str) -> dict[str, Provider]:
        """Return the providers by UUID. Placement returns the whole list in one response."""
        return {
            one["uuid"]: Provider(one["name"], one["root_provider_uuid"] or one["uuid"])
            for one in self._api.get("/resource_providers", "resource_providers", **filters)
        }

    def tree(self, root: str) -> list[Member]:
        """Return the provider tree, with each parent before its children. It is empty if there is no such root."""
        listed = self._api.get("/resource_providers", "resource_providers", in_tree=root)
        ordered = [one for one in listed if one["uuid"] == root and not one["parent_provider_uuid"]]
        for parent in ordered:
            ordered.extend(one for one in listed if one["parent_provider_uuid"] == parent["uuid"])
        parts = ("inventories", "traits", "aggregates")
        return [
            Member(
                *(one[key] for key in ("uuid", "name", "parent_provider_uuid")),
                *(self._api.get(f"/resource_providers/{one['uuid']}/{part}", part) for part in parts),
            )
            for one in ordered
        ]

    def delete_provider(self, uuid: str) -> None:
        """Delete the provider. Placement checks no generation, and refuses only if it has allocations or children."""
        reply = self._api.request("DELETE", f"/resource_providers/{uuid}", accept=[NOT_FOUND, CONFLICT])
        reply.confirm(lambda: not self.providers(uuid=uuid))

    def aggregates(self, provider: str) -> Json | None:
        """Return the provider's aggregates and generation, or None if the provider is gone."""
        reply = self._api.request("GET", f"/resource_providers/{provider}/aggregates", accept=[NOT_FOUND])
        if reply.status == NOT_FOUND:
            return None
        return {key: self._api.field(reply, key) for key in ("aggregates", "resource_provider_generation")}

    def add_aggregates(self, provider: str, before: Json, more: Collection[str]) -> None:
        """Add the provider to more aggregates. Placement refuses if the provider changed after `before` was read."""
        body = {**before, "aggregates": sorted({*before["aggregates"], *more})}
        reply = self._api.request("PUT", f"/resource_providers/{provider}/aggregates", body=body, accept=[CONFLICT])
        reply.confirm(lambda: set(more) <= set((self.aggregates(provider) or {}).get("aggregates", ())))

    def usage_of(self, project_id: str) -> Amounts:
        return dict(self._api.get("/usages", "usages", project_id=project_id))

    def usage(self, provider: str) -> dict[str, tuple[int, int]]:
        """Return the used amount and the capacity of each resource class."""
        path = f"/resource_providers/{provider}"
        used = self._api.get_or_none(f"{path}/usages", "usages") or {}
        return {
            name: (used.get(name, 0), int((one["total"] - one["reserved"]) * one["allocation_ratio"]))
            for name, one in (self._api.get_or_none(f"{path}/inventories", "inventories") or {}).items()
        }

    def claims_on(self, provider: str) -> Allocations:
        """Return the resources that each consumer has on this provider."""
        claims = self._api.get_or_none(f"/resource_providers/{provider}/allocations", "allocations") or {}
        return {consumer.lower(): claim["resources"] for consumer, claim in claims.items()}

    def consumer(self, uuid: str) -> Consumer | None:
        path = f"/allocations/{uuid}"
        with_type = {"OpenStack-API-Version": "placement 1.38"}
        reply = self._api.request("GET", path, headers=with_type, accept=[NO_SUCH_VERSION])
        if reply.status == NO_SUCH_VERSION:
            reply = self._api.request("GET", path)
        if not self._api.field(reply, "allocations"):
            return None
        modified = reply.headers.get("Last-Modified")
        return Consumer(uuid, reply.body, parsedate_to_datetime(modified).replace(tzinfo=None) if modified else None)

    def replace(self, owner: Mapping[str, str], claims: Sequence[Claim]) -> bool:
        """Replace these consumers' allocations in one request. Return False if a provider lacks the capacity.

        Placement refuses the request if any consumer has changed. `owner` has the project_id and the user_id.
        """
        body = {
            claim.uuid: {
                **owner,
                "consumer_generation": claim.before.body["consumer_generation"] if claim.before else None,
                "allocations": {provider: {"resources": amounts} for provider, amounts in claim.after.items()},
            }
            for claim in claims
        }
        reply = self._api.request("POST", "/allocations", body=body, accept=[CONFLICT])
        if reply.status == CONFLICT and all(one.get("code") != _RACE for one in self._api.field(reply, "errors")):
            return False
        reply.confirm(lambda: all(resources_of(self.consumer(one.uuid)) == one.after for one in claims))
        return True

    def remove(self, consumer: Consumer) -> None:
        """Remove the consumer's allocations. This PUTs an empty set, because DELETE does not check the generation."""
        body = {name: consumer.body[name] for name in ("consumer_generation", "project_id", "user_id")}
        path = f"/allocations/{consumer.uuid}"
        reply = self._api.request("PUT", path, body={**body, "allocations": {}}, accept=[CONFLICT])
        reply.confirm(lambda: not self.consumer(consumer.uuid))
