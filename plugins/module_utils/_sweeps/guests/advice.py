"""Advice for the operator about a guest or a folder. It does no I/O."""

from __future__ import annotations

import shlex

from ..._base.reasons import Reason, needs_person
from ..._hypervisors.witness import Sighting
from ..._nova.instance import UNKNOWN, Instance

_FOLLOW = "let step server_repair correct Nova's records"


def removal(seen: Sighting, *, of_live_server: bool) -> str:
    """Return the virsh commands that remove a guest and keep its disks.

    A live server's UEFI variables are kept too, because they may be on storage that both hosts share.
    """
    virsh, uuid = seen.on.virsh, seen.guest["uuid"]
    undefine = f"{virsh} undefine --managed-save {'--keep-nvram' if of_live_server else '--nvram'} {uuid}"
    return f"{virsh} destroy {uuid}; {undefine}" if seen.guest["active"] else undefine


def forgotten(instance: Instance, seen: Sighting) -> Reason:
    if instance.doubt:
        return needs_person(f"Do not touch the guest yet. {instance.doubt}")
    first = "Somebody may still use the guest, so ask its owner first."
    if instance.state == UNKNOWN:
        first = "The guest may belong to another Nova, or be a copy that somebody made, so find its owner first."
    return needs_person(
        f"{first} While the guest exists, the server's volumes, ports, allocations and rows are not cleaned up. To "
        f"remove the guest and keep its disks, on {seen.on.name} run:",
        removal(seen, of_live_server=False),
    )


def running_twice(other: Sighting) -> Reason:
    return needs_person(
        "Act now, because two guests that write to the same disks destroy the data on them. Do not reboot or move the "
        f"server. Find out which guest the server's users reach. If they reach the guest on {other.where}, remove the "
        f"other guest with virsh, and {_FOLLOW}. If they do not, on {other.on.name} run:",
        removal(other, of_live_server=True),
    )


def running_elsewhere(host: str | None, seen: Sighting, *, home_checked: bool) -> Reason:
    if not host:
        return needs_person(
            "Do not unshelve or rebuild the server: that would start a second guest on the same disks. If nobody uses "
            f"this guest, on {seen.on.name} run:",
            removal(seen, of_live_server=True),
        )
    if not home_checked:
        return running_twice(seen).after(f"{host} is not checked, so the server may run there too.")
    return needs_person(
        f"Do not reboot, start or move the server: that would start a second guest on {host}, on the same disks. If "
        f"the server's users reach this guest, {_FOLLOW}. If this guest is an old copy, on {seen.on.name} run:",
        removal(seen, of_live_server=True),
    )


def spare_copy(seen: Sighting) -> Reason:
    return needs_person(
        "This copy of the guest does no harm unless somebody starts it. Check that the server works on the host that "
        f"Nova names. To remove the copy, on {seen.on.name}, run:",
        removal(seen, of_live_server=True),
    )


def missing(uuid: str) -> Reason:
    return needs_person(
        "The server is down for its users. First make sure that its guest does not run on a host that was not checked, "
        "because a reboot would then start a second guest on the same disks. To create the guest again, run:",
        f"openstack server reboot --hard {uuid}",
    )


def folder(instance: Instance, host: str, path: str, *, has_own_folder: bool) -> Reason:
    command = shlex.join(["rm", "-r", "--", path])
    if instance.doubt:
        return needs_person(f"Do not remove the folder yet. {instance.doubt}")
    if instance.sighting:
        return needs_person(
            f"A guest still has the disks in this folder, so remove that guest first. After that, on {host} run:",
            command,
        )
    if instance.hold:
        return needs_person(f"Do not remove the folder yet. {instance.hold.text}")
    if not instance.row:
        return needs_person(
            "A guest on a host that was not checked may use this folder. That guest may even belong to another Nova "
            f"that shares this storage. If no guest uses the folder, and nobody needs the disks in it, on {host} run:",
            command,
        )
    if not instance.alive:
        return needs_person(
            f"The folder only uses up disk space. If nobody needs the disks in it, on {host} run:", command
        )
    if path.endswith(instance.uuid):
        return needs_person(
            "The server has left that host, and Nova will not remove the folder. The next move to that host fails "
            f"while the folder exists. If the server works, and nobody needs the old disks in this folder, on {host} "
            "run:",
            command,
        )
    if has_own_folder:
        return needs_person(
            "Nova cannot remove the server's own folder while this folder exists. If nobody needs the disks in this "
            f"folder, on {host} run:",
            command,
        )
    return needs_person(
        "A delete renamed this folder and then failed. The server has no other folder on that host, so this folder may "
        f"hold its only disks. If the server works on another host, or should be deleted, on {host} run:",
        command,
    )
