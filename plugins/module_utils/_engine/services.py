"""Logs in once and lists each service once, for all the sweeps in a process."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from .._base.budget import BUDGET
from .._base.errors import CleanupError
from .._base.naming import named
from .._base.once import Once
from .._base.options import Settings
from .._base.values import as_uuid
from .._cloud.cloud import Cloud
from .._cloud.placement import Provider
from .._cloud.ports import HOST
from .._cloud.shapes import Allocations, Image, Port
from .._db.deployment import Deployment
from . import sight
from .subject import PROJECT, Reach, Subject
from .target import Candidate

T = TypeVar("T")

LISTS = ("snapshots", "providers", "ports", "spare_bindings", "attachments")
"""The shared lists, ordered from the quickest to read to the slowest."""
_PORT_FIELDS = ["device_id", "device_owner", "name", "description", "tags", "created_at", "project_id", HOST]


class ListedAttachment(NamedTuple):
    id: str
    volume_id: str
    server: str | None
    """None for an attachment that Glance made."""
    reserved: bool


class ListedProvider(NamedTuple):
    provider: Provider
    claims: Allocations
    """The resources that each consumer has on this provider."""


class Services:
    """The shared login and lists. `login` has the authentication options of the openstack.cloud collection."""

    def __init__(self, deployment: Deployment, login: Settings) -> None:
        self._deployment = deployment
        self._login = login
        self.down_hosts: set[str] = set()
        """The compute hosts that Nova's API reported as down when we logged in."""
        self.steps: set[str] = set()
        """The steps that share these lists, in a survey or in explain."""
        self.rehomed: set[str] = set()
        """The servers whose host this run corrects, so that step guests need not report them."""
        self._compute_hosts: list[str] = []
        self.login = Once(lambda: Cloud(self._login))
        """Use this only for reading: it is not yet checked that this cloud belongs to these databases."""
        self.cloud = Once(self._connect)
        self.projects = Once(self._projects)
        self._names: dict[tuple[str, str], str | None] = {}
        self.keep_to(None)

    def keep_to(self, subject: Subject | None) -> None:
        """Limit the work to one subject, and forget the lists that were read before."""
        # A project may have thousands of servers, so the whole lists are cheaper than a request for each.
        self.project = subject.id if subject and subject.type == PROJECT else None
        self.reach = Reach(subject, self._deployment, self.login) if subject and not self.project else None
        """If this is set, the lists contain only what concerns one subject."""
        self.attachments = Once(self._attachments)
        self.ports = Once(self._ports)
        self.spare_bindings = Once(self._spare_bindings)
        self.providers = Once(self._providers)
        self.snapshots = Once(self._snapshots)
        self._shared: dict[str, Once[Any]] = {}

    def keystone_user(self) -> str | None:
        """Return the user, if we have logged in."""
        return cloud.user if (cloud := self.login.peek()) else None

    def shared(self, name: str, work: Callable[[], T]) -> T:
        """Return a result that several sweeps compute from the same lists. Only the first caller's `work` is run."""
        once: Once[T] = self._shared.setdefault(name, Once(work))
        return once()

    def covers(self, lists: Iterable[str], candidate: Candidate) -> bool:
        """Return whether the candidate is in scope. `lists` are the lists that the candidate may come from."""
        return not self.reach or self._read(self.reach, lists).covers(candidate)

    def servers_in_reach(self, lists: Iterable[str]) -> set[str]:
        """Return all servers that may have a candidate in the subject's scope."""
        return self._read(self.reach, lists).servers_near() if self.reach else set()

    def _read(self, reach: Reach, lists: Iterable[str]) -> Reach:
        for name in lists:
            getattr(self, name)()
        return reach

    def project_names(self) -> dict[str, str]:
        """Return project names by id, from one request. Names are optional, so an error gives an empty result."""
        try:
            return self.projects()
        except CleanupError:
            return {}

    def name(self, kind: str, id_: str) -> str | None:
        """Return the name of one project or user. Each name costs a request, so use this only for a few."""
        if (kind, id_) not in self._names:
            self._names[kind, id_] = None
            with suppress(CleanupError):
                self._names[kind, id_] = self.login().keystone.name(kind, id_)
        return self._names[kind, id_]

    def project_name(self, project_id: str) -> str | None:
        return self.name("project", project_id) if self.reach or self.project else self.project_names().get(project_id)

    def start(self, lists: Iterable[str]) -> None:
        """Start reading these lists in parallel, in the background."""

        def fetch(name: str) -> None:
            with suppress(Exception):  # the caller that later asks for the list gets the error
                getattr(self, name)()

        for name in set(lists):
            threading.Thread(target=fetch, args=[name], daemon=True).start()

    @property
    def has_cinder(self) -> bool:
        """Whether this region has a Cinder. It is an error if it has none, and a live server has a volume."""
        if not self.cloud().has_cinder:
            self.require_sight(sight.require_cinder)
        return self.cloud().has_cinder

    def require_sight(self, check: sight.Check, listed: Collection[str] = ()) -> None:
        """Call this before you believe that a service lacks something. Each service is checked once."""
        self.shared(check.__name__, lambda: check(self._deployment, self.cloud(), listed))

    def _connect(self) -> Cloud:
        """Log in, and check that the databases and the cloud are one deployment, before any sweep relies on both."""
        cloud = self.login()
        # Read the API first. A service that starts between the two reads is then in the databases too.
        services = cloud.nova.services()
        in_api = {service["id"] for service in services}
        cells = [cell for cell in self._deployment.cells if cell.schema.has("services", "uuid")]
        in_databases = {
            row[0] for row in self._deployment.gather(lambda cell: cell.db.rows("SELECT uuid FROM services"), cells)
        }
        if not in_api or in_api - in_databases:
            raise CleanupError(
                f"The databases and the cloud are not the same deployment: of the {len(in_api)} services in Nova's "
                f"API, {len(in_api & in_databases)} are in the cells' databases. Live servers could look deleted, so "
                f"the work stops. Check {named('cloud')}, {named('region_name')} and the cells' URLs."
            )
        self.down_hosts = {s["host"].lower() for s in services if (s["binary"], s["state"]) == ("nova-compute", "down")}
        self._compute_hosts = sorted({s["host"] for s in services if s["binary"] == "nova-compute"})
        return cloud

    def _attachments(self) -> list[ListedAttachment]:
        if not self.has_cinder:
            return []
        listed = self.reach.attachments() if self.reach else self.cloud().cinder.attachments()
        # Remove duplicates by id: a page is read twice if its last item is deleted during the listing.
        found = {
            one["id"]: ListedAttachment(
                one["id"], one["volume_id"], as_uuid(one["instance"]), one["status"] == "reserved"
            )
            for one in listed
        }
        self.require_sight(sight.require_cinder, {one.volume_id for one in found.values()})
        return list(found.values())

    def _snapshots(self) -> dict[str, Image]:
        """Return the snapshots of servers. A subject has few, so its sweep asks for them itself."""
        if self.reach:
            return {}
        images = {one["id"]: one for one in sight.glance(self.cloud()).snapshots()}
        owners = {one["owner"] for one in images.values() if one["visibility"] == "private"}
        self.require_sight(sight.require_glance, {owner for owner in owners if owner})
        return images

    def _projects(self) -> dict[str, str]:
        return self.login().keystone.projects()

    def _ports(self) -> list[Port]:
        neutron = self.cloud().neutron
        ports = self.reach.ports(_PORT_FIELDS) if self.reach else list(neutron.ports(_PORT_FIELDS))
        self.require_sight(sight.require_neutron, {port["id"] for port in ports if HOST in port})
        return ports

    def _spare_bindings(self) -> list[Port]:
        """Return the ports of servers that have an inactive port binding."""
        neutron = self.cloud().neutron
        ports = [port for port in self.ports() if (port["device_owner"] or "").startswith("compute:")]
        if self.reach:
            return [port for port in ports if neutron.inactive_bindings(port)]
        found = neutron.bound_elsewhere(ports, self._compute_hosts)
        return [port for port in ports if port["id"] in found]

    def _providers(self) -> dict[str, ListedProvider]:
        placement, listed = self.cloud().placement, {}
        if self.reach:
            listed = {uuid: ListedProvider(*found) for uuid, found in self.reach.providers().items()}
        else:
            for uuid, provider in placement.providers().items():
                BUDGET.check()
                listed[uuid] = ListedProvider(provider, placement.claims_on(uuid))
        self.require_sight(sight.require_placement, listed)
        return listed
