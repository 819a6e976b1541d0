"""Creates the service catalog, the users, and the few resources that are needed to boot servers."""

import warnings
from typing import Any

import openstack

from .config import CELLS, COMPUTES, SPARE_HOST, URLS, VOLUME_SERVICE, auth
from .paths import REAL
from .processes import wait_for
from .real import drivers, layout
from .sql_server import PASSWORD

IMAGE = "guest" if REAL else "blank"
FLAVORS = {"tiny": 64, "small": 128, "impossible": 100_000_000}
"""By their memory. No host has room for the last, so its servers end in cell0."""


def connect(user: str, project: str) -> Any:
    warnings.filterwarnings("ignore", module="openstack")
    return openstack.connect(load_yaml_config=False, load_envvars=False, auth=auth(user, project))


def register_services() -> None:
    identity = connect("admin", "admin").identity
    if not identity.find_role("service"):  # Keystone creates this role only since 2023.2
        identity.create_role(name="service")
    accounts = [("service", "nova cinder neutron glance placement", "admin service"), ("demo", "demo", "member")]
    for project_name, users, roles in accounts:
        project = identity.create_project(name=project_name, domain_id="default")
        for name in users.split():
            user = identity.create_user(name=name, password=PASSWORD, domain_id="default")
            for role in roles.split():
                identity.assign_project_role_to_user(project, user, identity.find_role(role))
    endpoints = {
        "compute": URLS["nova-api"] + "/v2.1",
        VOLUME_SERVICE: URLS["cinder-api"] + "/v3",
        "network": URLS["neutron"],
        "image": URLS["glance"],
        "placement": URLS["placement"],
    }
    for kind, url in endpoints.items():
        service = identity.create_service(name=kind, type=kind)
        for interface in ("public", "internal"):
            identity.create_endpoint(service_id=service.id, interface=interface, url=url, region_id="RegionOne")


def add_fixtures() -> None:
    admin = connect("admin", "admin")
    for name, ram in FLAVORS.items():
        admin.compute.create_flavor(id=name, name=name, ram=ram, vcpus=1, disk=1)
    formats = {"disk_format": "raw", "container_format": "bare"}
    data, properties = (drivers.guest_image(), layout.IMAGE_PROPERTIES) if REAL else (bytes(4096), {})
    admin.image.create_image(IMAGE, data=data, visibility="public", validate_checksum=False, **formats, **properties)
    # Security groups need connection tracking, and that crashes Open vSwitch 3.1 in user space now and then.
    network = admin.network.create_network(name="net", is_shared=True, is_port_security_enabled=not REAL)
    subnet = admin.network.create_subnet(
        network_id=network.id,
        ip_version=4,
        cidr="10.77.0.0/20",
        dns_nameservers=["10.77.0.53"],
        host_routes=[{"destination": "10.78.0.0/24", "nexthop": "10.77.0.9"}],
    )
    outside = admin.network.create_network(name="outside", is_router_external=True)
    admin.network.create_subnet(network_id=outside.id, ip_version=4, cidr="192.0.2.0/24")
    router = admin.network.create_router(name="router", external_gateway_info={"network_id": outside.id})
    admin.network.add_interface_to_router(router, subnet.id)
    storage = admin.block_storage
    storage.update_type_extra_specs(storage.find_type("__DEFAULT__"), volume_backend_name="lab")
    storage.create_type(name="shared", extra_specs={"multiattach": "<is> True", "volume_backend_name": "lab"})
    storage.create_type(name="rbd", extra_specs={"volume_backend_name": "rbd"})
    for number in CELLS:  # one zone for each cell, so that a plain user can choose the cell
        zone = admin.compute.create_aggregate(name=f"az{number}", availability_zone=f"az{number}")
        for host in (host for host, cell in COMPUTES.items() if cell == number):
            admin.compute.add_host_to_aggregate(zone, host)
    (spare,) = admin.compute.services(host=SPARE_HOST)
    admin.compute.disable_service(spare)
    # A volume ends in error if it is created before the scheduler knows the backend.
    wait_for(lambda: len(list(storage.backend_pools())) == 2, "Cinder's scheduler to find both backends", 180)
