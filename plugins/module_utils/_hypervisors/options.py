"""The options of nova_hypervisor_info, and the role's variables for compute hosts."""

from __future__ import annotations

import shlex

from .._base.errors import CleanupError
from .._base.options import Option, between, union

_OWN = "Set it for the compute hosts in the inventory, or once for all."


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
        raise CleanupError(f"{name}: {str(error).lower()}.") from None


HYPERVISORS = Option(
    "hypervisors",
    "list",
    elements="str",
    role="The inventory group of the compute hosts, or several groups and hosts. Their guests and instance folders are "
    "compared with Nova's servers, and a guest that still exists holds all that its server left. Unless set, no "
    "compute host is asked.",
    safer=union,
)
TIMEOUT = Option(
    "timeout",
    "int",
    120,
    "Seconds for which a compute host may work on each virsh command, and on its instance folders. Unless set, 120.",
    "hypervisor_timeout",
    check=between(1, 3600),
)
ON_HOST = (
    Option(
        "libvirt_uri", "str", "qemu:///system", f"libvirt's URI, if not V(qemu:///system). {_OWN}", check=_not_blank
    ),
    Option(
        "command_prefix",
        "str",
        role=f"What to put before C(virsh), such as V(docker exec nova_libvirt). {_OWN}",
        renamed="libvirt_prefix",
        check=_a_command,
    ),
    Option(
        "instances_path",
        "str",
        "/var/lib/nova/instances",
        f"Where the compute host has its instance folders, if not in C(/var/lib/nova/instances). {_OWN}",
        check=_absolute,
    ),
    TIMEOUT,
)
NOVA_HOST = Option(
    "nova_host",
    "str",
    role="For one compute host in the inventory: the name of its compute service. Set it only if a report says that "
    "the host cannot be matched.",
)
LISTS = Option("hypervisor_lists", "path")
