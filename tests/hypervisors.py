"""Fixtures with real libvirt guests, and an inventory for them."""

import json

import pytest

from tests.lab.libvirt import hypervisor
from tests.lab.processes import HOST, free_port


@pytest.fixture(scope="session")
def libvirt_daemons():
    with hypervisor() as one, hypervisor() as two:
        yield one, two


@pytest.fixture
def hypervisors(libvirt_daemons):
    yield libvirt_daemons
    for host in libvirt_daemons:
        host.empty()


def unreachable():
    return {"ansible_host": HOST, "ansible_port": free_port(), "ansible_ssh_args": "-F /dev/null"}


def inventory(folder, **hosts):
    """Write an inventory of these hosts, and return the Ansible arguments that name them as the hypervisors."""
    (folder / "compute.json").write_text(json.dumps({"compute": {"hosts": hosts}}, default=str))
    return "-i", folder / "compute.json", "-e", "nova_cleanup_hypervisors=compute"
