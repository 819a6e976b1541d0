"""The options of nova_hypervisor_info, and the role's variables for compute hosts."""

from __future__ import annotations

import shlex

from .._base.errors import CleanupError
from .._base.options import Option, between, union

_OWN = "Set it in the inventory for each compute host, or once for all of them."


def _not_blank(text: str, name: str) -> None:
    if not text.strip():
        raise CleanupError(f"{name} is empty. Give a value, or do not set it.")


def _absolute(path: str, name: str) -> None:
    if not path.startswith("/"):
        raise CleanupError(f"{name}: give an absolute path, as the compute host itself sees it.")


def _a_command(text: str, name: str) -> None:
    try:
        shlex.split(text)
    except ValueError as error:
        raise CleanupError(
            f"{name} is not a valid command: {str(error).lower()}. Write it as you would in a shell."
        ) from None


HYPERVISORS = Option(
    "hypervisors",
    "list",
    elements="str",
    role="The inventory group of the compute hosts, or a list of groups and hosts. The role compares their guests and "
    "instance folders with Nova's servers. While a deleted server's guest still exists, the role removes nothing "
    "that the server left behind. By default, no compute host is contacted.",
    safer=union,
)
TIMEOUT = Option(
    "timeout",
    "int",
    120,
    "How many seconds a compute host may take for each virsh command, and for reading its instance folders. The "
    "default is 120.",
    "hypervisor_timeout",
    check=between(1, 3600),
)
ON_HOST = (
    Option(
        "libvirt_uri",
        "str",
        "qemu:///system",
        f"The URI of libvirt. The default is V(qemu:///system). {_OWN}",
        check=_not_blank,
    ),
    Option(
        "command_prefix",
        "str",
        role="A command to put before C(virsh), such as V(docker exec nova_libvirt) if libvirt runs in a container. "
        f"{_OWN}",
        renamed="libvirt_prefix",
        check=_a_command,
    ),
    Option(
        "instances_path",
        "str",
        "/var/lib/nova/instances",
        f"The path of the instance folders on the compute host. The default is C(/var/lib/nova/instances). {_OWN}",
        check=_absolute,
    ),
    TIMEOUT,
)
NOVA_HOST = Option(
    "nova_host",
    "str",
    role="The host name of one compute host's compute service in Nova. Set it for that host in the inventory, and "
    "only if a report says that the host cannot be matched to one of Nova's hosts.",
)
LISTS = Option("hypervisor_lists", "path")
