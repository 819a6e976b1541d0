"""Loads an OpenStack WSGI application, with a request log and injected faults in front of it.

tests/lab/http_faults.py writes the rules and reads the log.
"""

import importlib
import json
import os
import pkgutil
import re
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Application = Callable[[dict[str, Any], Callable[..., object]], Iterable[bytes]]

# OpenStack 2023.1 has no module with a ready application, only a function that makes one.
_FACTORIES = {
    "keystone": "keystone.server.wsgi:initialize_public_application",
    "placement": "placement.wsgi:init_application",
    "glance": "glance.common.wsgi_app:init_app",
    "cinder": "cinder.wsgi.wsgi:initialize_application",
    "nova": "nova.api.openstack.compute.wsgi:init_application",
}


def _application(service: str, module: str) -> Any:
    if os.environ["LAB_NOVA"] != "27":
        return importlib.import_module(module).application
    if service == "neutron":  # Neutron's own factory would load eventlet
        boot = pkgutil.resolve_name("neutron.server:boot_server")
        return boot(pkgutil.resolve_name("neutron.server.api_eventlet:eventlet_api_server"))
    return pkgutil.resolve_name(_FACTORIES[service])()


def load(module: str, *arguments: str) -> Application:
    sys.argv[1:] = arguments
    service = module.partition(".")[0]
    real: Application = _application(service, module)
    if service == "neutron":
        # Port.port_forwardings exists only once the mappers are configured, and a first port request fails without it.
        importlib.import_module("sqlalchemy.orm").configure_mappers()
    # The old jsonschema reads its vocabularies at its first use. A second thread would see only some, and fail.
    importlib.import_module("jsonschema").validate({}, {})
    folder = Path("faults", service).resolve()
    folder.mkdir(parents=True, exist_ok=True)

    def application(environ: dict[str, Any], start_response: Callable[..., object]) -> Iterable[bytes]:
        request = f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}?{environ['QUERY_STRING']}"
        with (folder / "requests").open("a") as log:
            entry = {"request": request, "agent": environ.get("HTTP_USER_AGENT", ""), "time": time.monotonic()}
            print(json.dumps({**entry, "service_token": "HTTP_X_SERVICE_TOKEN" in environ}), file=log)
        rule = _claim(folder, request)
        while rule.get("hold") and (folder / "held").exists():
            time.sleep(0.02)
        if not rule.get("status"):
            return real(environ, start_response)
        if rule["after_effect"]:
            list(real(environ, lambda *_arguments: None))
        wait = [("Retry-After", str(rule["wait"]))] if rule.get("wait") else []
        start_response(f"{rule['status']} Injected", [("Content-Type", "text/plain"), *wait])
        return [b"injected fault"]

    return application


def _claim(folder: Path, request: str) -> dict[str, Any]:
    try:
        rule: dict[str, Any] = json.loads((folder / "rule").read_text())
        if not re.search(rule["pattern"], request):
            return {}
        if rule["once"]:
            (folder / "rule").rename(folder / "held")
    except FileNotFoundError:
        return {}
    return rule
