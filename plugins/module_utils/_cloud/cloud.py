"""Logs in to OpenStack, and gives access to each service through one object."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Mapping, Sequence
from logging.handlers import BufferingHandler
from typing import Any

from .._base.errors import MissingLibraryError, NoCredentialsError
from .._base.naming import named
from .._base.options import Settings
from .._base.values import Json
from .cinder import SERVICE_TYPES, Cinder
from .glance import Glance
from .keystone import Keystone
from .neutron import Neutron
from .nova import Nova
from .placement import Placement
from .service import CloudError

_DEFAULT_TIMEOUT = 60
_USED_TYPES = {"compute", "network", "placement", *SERVICE_TYPES}


class Cloud:
    """A login to one cloud. `options` are the authentication options of the openstack.cloud collection."""

    def __init__(self, options: Settings) -> None:
        connection, access = _log_in(options)
        if not access.project_scoped:
            raise CloudError(
                "The OpenStack login is not scoped to a project, so Nova and Cinder would refuse our requests. Set "
                "project_name in the login, in place of system_scope or domain_name."
            )
        # Cinder and Neutron show a non-admin only that project's resources, with no sign that others exist.
        if "admin" not in map(str.lower, access.role_names):
            raise CloudError(
                f"The OpenStack user {access.username} does not have the admin role in this project, so it cannot see "
                "other projects' servers, volumes and ports. Give it the admin role, or log in as an admin user."
            )
        if not connection.config.get_region_name():
            _require_one_region(access.service_catalog.catalog)
        self.service_types = {service["type"] for service in access.service_catalog.catalog}
        self.project_id: str = access.project_id
        self.user = f"{access.username} ({access.user_id})"
        region, config = connection.config.get_region_name("block-storage"), connection.config
        self.has_cinder = bool(config.get_endpoint("block-storage")) or any(
            not region or _region(endpoint) == region
            for service in access.service_catalog.catalog
            if service["type"] in SERVICE_TYPES
            for endpoint in service["endpoints"]
        )
        self.has_glance = "image" in self.service_types or bool(config.get_endpoint("image"))
        self.shares_placement = _shares_placement(access.service_catalog.catalog)
        self.nova = Nova(lambda: connection.compute)
        delegated = access.trust_scoped or "applicationcredential" in connection.config.config["auth_type"]
        self.cinder = Cinder(lambda: connection.block_storage, delegated=delegated)
        self.neutron = Neutron(lambda: connection.network)
        self.placement = Placement(lambda: connection.placement)
        self.glance = Glance(lambda: connection.image)
        self.keystone = Keystone(lambda: _identity(connection))


def _identity(connection: Any) -> Any:
    """Return an adapter for the Keystone URL that we logged in at.

    Regions that share one Keystone often have no endpoint for it in their catalog.
    """
    from keystoneauth1.adapter import Adapter  # noqa: PLC0415 - see _log_in

    url = connection.config.get_auth_args()["auth_url"].rstrip("/").removesuffix("/v3")
    return Adapter(connection.session, endpoint_override=f"{url}/v3")


def _region(endpoint: Json) -> str:
    return endpoint.get("region_id") or endpoint.get("region") or "(no region)"


def _shares_placement(catalog: Sequence[Json]) -> bool:
    """Return whether the catalog gives the same Placement URL for several regions."""
    endpoints = (one for service in catalog if service["type"] == "placement" for one in service["endpoints"])
    pairs = {(one["url"].rstrip("/"), _region(one)) for one in endpoints}
    return len(pairs) > len({url for url, _name in pairs})


def _require_one_region(catalog: Sequence[Json]) -> None:
    """Raise if the catalog has more than one region.

    The SDK picks each service's endpoint separately, so it could pair this Nova with another region's Neutron.
    """
    endpoints = [one for service in catalog if service["type"] in _USED_TYPES for one in service["endpoints"]]
    regions = {_region(one) for one in endpoints}
    if len(regions) > 1:
        raise CloudError(
            f"The cloud has several regions ({', '.join(sorted(regions))}), and you did not choose one. Requests "
            f"could reach the wrong region, so the task stops. Set {named('region_name')} to the region that Nova's "
            "databases belong to."
        )


def _log_in(options: Settings) -> tuple[Any, Any]:
    warnings.simplefilter("ignore")  # the SDK's deprecation warnings would appear in the task's output
    try:
        import openstack  # noqa: PLC0415 - a slow import, which the database modules do not need
        from keystoneauth1.exceptions import MissingRequiredOptions  # noqa: PLC0415
    except ImportError:
        raise MissingLibraryError("openstacksdk") from None
    # Newer SDKs only log that a clouds.yaml is broken, and then continue without that file.
    logged = BufferingHandler(100)
    logging.getLogger("openstack.config").addHandler(logged)
    try:
        region = openstack.config.get_cloud_region(
            app_name="stacktidy.cleanup", app_version="1", **_sdk_arguments(options)
        )
        region.config["api_timeout"] = region.config.get("api_timeout") or _DEFAULT_TIMEOUT
        connection = openstack.connection.Connection(config=region)
        connection.cache_enabled = False  # clouds.yaml may switch a cache on, and our second looks must be fresh
        auth: Any = connection.session.auth
        return connection, auth.get_access(connection.session)
    except Exception as error:  # the SDK, keystoneauth and the YAML parser share no base class
        for cause in (error, *(argument for record in logged.buffer for argument in record.args or ())):
            if mark := getattr(cause, "problem_mark", None):  # the parser's message could quote a password
                raise CloudError(
                    f"{mark.name}, line {mark.line + 1}, is not valid YAML. The login to OpenStack needs this file. "
                    "Fix that line, then run again."
                ) from None
        if isinstance(error, MissingRequiredOptions) and not (options["cloud"] or options["auth"]):
            raise NoCredentialsError(
                f"No OpenStack credentials were found, so the task cannot log in. Set {named('cloud')} to an entry of "
                f"clouds.yaml, or set {named('auth')}, or set the OS_* environment variables."
            ) from None
        if isinstance(error, OSError) and "CA certificate bundle" in str(error):
            raise CloudError(
                f"Cannot log in to OpenStack. {error}. The login opens this file on the host that runs the module, and "
                f"not on the controller. Set {named('ca_cert')} to the certificate's path on that host."
            ) from None
        login = named("auth" if options["auth"] else "cloud")
        raise CloudError(
            f"Cannot log in to OpenStack: {str(error).rstrip('.')}. Work that needs the OpenStack APIs cannot run. "
            f"Check {login}."
        ) from None


def _sdk_arguments(options: Settings) -> dict[str, Any]:
    renamed = {"validate_certs": "verify", "ca_cert": "cacert", "client_cert": "cert", "client_key": "key"}
    arguments = {renamed.get(name, name): value for name, value in options.items() if value is not None}
    if isinstance(arguments.get("cloud"), Mapping):
        whole = arguments.pop("cloud")
        return {**whole, **arguments}
    return arguments
