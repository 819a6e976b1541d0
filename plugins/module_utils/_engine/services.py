"""One login, and one listing of each service, for all the kinds in a process."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

from .._base.budget import BUDGET
from .._base.errors import CleanupError
from .._base.naming import named
from .._base.values import as_uuid
from .._cloud import cinder
from .._cloud.cloud import Cloud
from .._cloud.neutron import HOST
from .._cloud.placement import Provider
from .._cloud.service import Json
from .._db.deployment import Deployment
from .scope import Reach, Scope
from .subject import Candidate

T = TypeVar("T")

LISTS = ("providers", "ports", "spare_bindings", "attachments")
"""From the quickest to list to the slowest."""
_PORT_FIELDS = ["device_id", "device_owner", "name", "created_at", "project_id", HOST]


class ListedAttachment(NamedTuple):
    id: str
    volume_id: str
    server: str | None
    """Glance's attachments have none."""
    reserved: bool


class ListedProvider(NamedTuple):
    provider: Provider
    claims: dict[str, Json]
    """The resources of each consumer."""


class _Once(Generic[T]):
    """Does its work for the first caller. All callers get the same result, or the same error."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._outcome: tuple[T] | Exception | None = None

    def __call__(self) -> T:
        with self._lock:
            if self._outcome is None:
                try:
                    self._outcome = (self._work(),)
                except Exception as error:
                    self._outcome = error
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome[0]


class Services:
    """`login` has the options of openstack.cloud."""

    def __init__(self, deployment: Deployment, login: Mapping[str, Any]) -> None:
        self._deployment = deployment
        self._login = login
        self.down_hosts: set[str] = set()
        """Those that Nova's API called down at the login."""
        self.steps: set[str] = set()
        """Those that share these lists, in a survey or a story."""
        self._compute_hosts: list[str] = []
        self.reach: Reach | None = None
        """If it is set, the lists hold only what concerns one subject."""
        self.login = _Once(lambda: Cloud(self._login))
        """For reading alone: it is not yet known to be the databases' deployment."""
        self.cloud = _Once(self._connect)
        self.projects = _Once(self._projects)
        self._names: dict[tuple[str, str], str | None] = {}
        self.attachments = _Once(self._attachments)
        self.ports = _Once(self._ports)
        self.spare_bindings = _Once(self._spare_bindings)
        self.providers = _Once(self._providers)
        self._shared: dict[str, _Once[Any]] = {}

    def shared(self, name: str, work: Callable[[], T]) -> T:
        """For what several kinds work out from the same lists. Only the first one's `work` is done."""
        once: _Once[T] = self._shared.setdefault(name, _Once(work))
        return once()

    def keep_to(self, scope: Scope) -> None:
        """Before any list is read."""
        self.reach = Reach(scope, self._deployment, self.login)

    def covers(self, lists: Iterable[str], candidate: Candidate) -> bool:
        """`lists` are those that the candidate may come from."""
        return not self.reach or self._read(self.reach, lists).covers(candidate)

    def servers_in_reach(self, lists: Iterable[str]) -> set[str]:
        """All that may have a candidate that the subject covers."""
        return self._read(self.reach, lists).servers_near() if self.reach else set()

    def _read(self, reach: Reach, lists: Iterable[str]) -> Reach:
        for name in lists:
            getattr(self, name)()
        return reach

    def project_names(self) -> dict[str, str]:
        """By id, from one request. A name is never worth a failure."""
        try:
            return self.projects()
        except CleanupError:
            return {}

    def name(self, kind: str, id_: str) -> str | None:
        """Of one project or user, for when there are few."""
        if (kind, id_) not in self._names:
            self._names[kind, id_] = None
            with suppress(CleanupError):
                self._names[kind, id_] = self.login().keystone.name(kind, id_)
        return self._names[kind, id_]

    def project_name(self, project_id: str) -> str | None:
        return self.name("project", project_id) if self.reach else self.project_names().get(project_id)

    def start(self, lists: Iterable[str]) -> None:
        """Fetch these side by side, in the background."""

        def fetch(name: str) -> None:
            with suppress(Exception):  # whoever asks for the list gets the error
                getattr(self, name)()

        for name in set(lists):
            threading.Thread(target=fetch, args=[name], daemon=True).start()

    @property
    def has_cinder(self) -> bool:
        return bool(self.cloud().service_types & cinder.SERVICE_TYPES)

    def _connect(self) -> Cloud:
        """The databases and the cloud must be one deployment before a kind trusts both."""
        cloud = self.login()
        # The API first: a service that starts in between is then in the databases too.
        services = cloud.nova.services()
        in_api = {service["id"] for service in services}
        cells = [cell for cell in self._deployment.cells if cell.schema.has("services", "uuid")]
        in_databases = {row[0] for cell in cells for row in cell.db.rows("SELECT uuid FROM services")}
        if not in_api or in_api - in_databases:
            raise CleanupError(
                f"The databases and the cloud are not the same deployment: of the {len(in_api)} services in Nova's "
                f"API, {len(in_api & in_databases)} are in the cells' databases. Check {named('cloud')}, "
                f"{named('region_name')} and the cells' URLs."
            )
        self.down_hosts = {s["host"].lower() for s in services if (s["binary"], s["state"]) == ("nova-compute", "down")}
        self._compute_hosts = sorted({s["host"] for s in services if s["binary"] == "nova-compute"})
        return cloud

    def _attachments(self) -> list[ListedAttachment]:
        if not self.has_cinder:
            return []
        listed = self.reach.attachments() if self.reach else self.cloud().cinder.attachments()
        # By id, because a page is read twice if its last item is deleted meanwhile.
        found = {
            one["id"]: ListedAttachment(
                one["id"], one["volume_id"], as_uuid(one["instance"]), one["status"] == "reserved"
            )
            for one in listed
        }
        return list(found.values())

    def _projects(self) -> dict[str, str]:
        return self.login().keystone.projects()

    def _ports(self) -> list[Json]:
        neutron = self.cloud().neutron
        return self.reach.ports(_PORT_FIELDS) if self.reach else list(neutron.ports(_PORT_FIELDS))

    def _spare_bindings(self) -> list[Json]:
        """The servers' ports that have an inactive binding."""
        neutron = self.cloud().neutron
        ports = [port for port in self.ports() if (port["device_owner"] or "").startswith("compute:")]
        if self.reach:
            return [port for port in ports if neutron.inactive_bindings(port)]
        found = neutron.bound_elsewhere(ports, self._compute_hosts)
        return [port for port in ports if port["id"] in found]

    def _providers(self) -> dict[str, ListedProvider]:
        placement, listed = self.cloud().placement, {}
        if self.reach:
            return {uuid: ListedProvider(*found) for uuid, found in self.reach.providers().items()}
        for uuid, provider in placement.providers().items():
            BUDGET.check()
            listed[uuid] = ListedProvider(provider, placement.claims_on(uuid))
        return listed
