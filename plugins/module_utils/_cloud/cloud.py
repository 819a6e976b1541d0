"""Logging in, and the four services behind one name."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Mapping
from logging.handlers import BufferingHandler
from typing import Any

from .._base.errors import MissingLibraryError, NoCredentialsError
from .cinder import Cinder
from .neutron import Neutron
from .nova import Nova
from .placement import Placement
from .service import CloudError

_DEFAULT_TIMEOUT = 60


class Cloud:
    """`options` are those of openstack.cloud."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        connection, access = _log_in(options)
        # Cinder and Neutron answer a member with the member's own things and no hint that there are more.
        if "admin" not in map(str.lower, access.role_names):
            raise CloudError(
                f"The OpenStack user {access.username} does not have the admin role in this project, "
                "so other projects' servers, volumes and ports would be hidden from it."
            )
        self.service_types = {service["type"] for service in access.service_catalog.catalog}
        self.nova = Nova(lambda: connection.compute)
        delegated = access.trust_scoped or "applicationcredential" in connection.config.config["auth_type"]
        self.cinder = Cinder(lambda: connection.block_storage, delegated=delegated)
        self.neutron = Neutron(lambda: connection.network)
        self.placement = Placement(lambda: connection.placement)


def _log_in(options: Mapping[str, Any]) -> tuple[Any, Any]:
    warnings.simplefilter("ignore")  # the SDK's deprecations would land in the task's output
    try:
        import openstack  # noqa: PLC0415 - it takes a second, which the database modules should not pay
        from keystoneauth1.exceptions import MissingRequiredOptions  # noqa: PLC0415
    except ImportError:
        raise MissingLibraryError("openstacksdk") from None
    # Newer SDKs only log that a clouds.yaml is broken, and go on without it.
    logged = BufferingHandler(100)
    logging.getLogger("openstack.config").addHandler(logged)
    try:
        region = openstack.config.get_cloud_region(
            app_name="stacktidy.cleanup", app_version="1", **_sdk_arguments(options)
        )
        region.config["api_timeout"] = region.config.get("api_timeout") or _DEFAULT_TIMEOUT
        connection = openstack.connection.Connection(config=region)
        auth: Any = connection.session.auth
        return connection, auth.get_access(connection.session)
    except Exception as error:  # the SDK, keystoneauth and the YAML parser share no base class
        for cause in (error, *(argument for record in logged.buffer for argument in record.args or ())):
            if mark := getattr(cause, "problem_mark", None):  # its own text could quote a password
                raise CloudError(f"{mark.name}, line {mark.line + 1}, is not valid YAML.") from None
        if isinstance(error, MissingRequiredOptions) and not (options["cloud"] or options["auth"]):
            raise NoCredentialsError(
                "No OpenStack credentials: name an entry of clouds.yaml, give auth, or set the OS_* variables."
            ) from None
        raise CloudError(f"Cannot log in to OpenStack: {str(error).rstrip('.')}.") from None


def _sdk_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    renamed = {"validate_certs": "verify", "ca_cert": "cacert", "client_cert": "cert", "client_key": "key"}
    arguments = {renamed.get(name, name): value for name, value in options.items() if value is not None}
    if isinstance(arguments.get("cloud"), Mapping):
        whole = arguments.pop("cloud")
        return {**whole, **arguments}
    return arguments
