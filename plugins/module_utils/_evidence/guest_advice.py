"""What a person should do about a guest or a folder. We never change anything on a hypervisor."""

from __future__ import annotations

import shlex

from .._census import UNKNOWN, Instance
from .._hypervisors.witness import Sighting

_FOLLOW = 'follow "When the guest may have moved" in docs/live-servers.md'


def removal(seen: Sighting, *, of_live_server: bool) -> str:
    """No disk is deleted. A live server's UEFI variables may be on storage that both hosts share."""
    virsh, uuid = seen.on.virsh, seen.guest["uuid"]
    undefine = f"{virsh} undefine --managed-save {'--keep-nvram' if of_live_server else '--nvram'} {uuid}"
    return f"{virsh} destroy {uuid}; {undefine}" if seen.guest["active"] else undefine


def forgotten(instance: Instance, seen: Sighting) -> str:
    if instance.doubt:
        return f"Do not touch the guest yet. {instance.doubt}"
    first = "Somebody may still use it, so ask its owner first."
    if instance.state == UNKNOWN:
        first = "It may be another Nova's, or a copy that a person made, so find out whose it is first."
    return (
        f"{first} Until it is gone, its volumes, ports, allocations and rows are held. To remove it and keep its "
        f"disks, on {seen.on.name} run: {removal(seen, of_live_server=False)}"
    )


def running_twice(other: Sighting) -> str:
    return (
        "Two guests that write to the same disks destroy their data, so act now. Do not reboot or move the server. "
        f"Find out which guest its users reach. If that is the one on {other.where}, {_FOLLOW}. If it is not, on "
        f"{other.on.name} run: {removal(other, of_live_server=True)}"
    )


def running_elsewhere(host: str | None, seen: Sighting, *, home_checked: bool) -> str:
    if not host:
        return (
            "Do not unshelve or rebuild the server: that would start a second guest on the same disks. If nobody uses "
            f"this one, on {seen.on.name} run: {removal(seen, of_live_server=True)}"
        )
    if not home_checked:
        return f"{host} is not checked, so the server may run there too. {running_twice(seen)}"
    return (
        f"Do not reboot, start or move the server: that would start a second guest on {host}, on the same disks. If "
        f"its users reach this guest, {_FOLLOW}. If it is an old copy, on {seen.on.name} run: "
        f"{removal(seen, of_live_server=True)}"
    )


def spare_copy(seen: Sighting) -> str:
    return (
        "It does no harm until somebody starts it. Check that the server works where Nova says. Then, on "
        f"{seen.on.name}, run: {removal(seen, of_live_server=True)}"
    )


def missing(uuid: str) -> str:
    return (
        "Its users have no server. First make sure that it does not run on a host that we did not check, or a reboot "
        f"would start a second guest on its disks. To make the guest again, run: openstack server reboot --hard {uuid}"
    )


def folder(instance: Instance, host: str, path: str, *, has_own_folder: bool) -> str:
    command = f"on {host} run: {shlex.join(['rm', '-r', '--', path])}"
    if instance.doubt:
        return f"Do not remove it yet. {instance.doubt}"
    if instance.sighting:
        return f"A guest still has these disks, so remove that guest first. After that, {command}"
    if instance.hold:
        return f"Do not remove it yet. {instance.hold}"
    if not instance.row:
        return (
            "A guest on a host that we did not check may use it, even another Nova's if they share this storage. If "
            f"none does, and nobody needs its disks, {command}"
        )
    if not instance.alive:
        return f"If nobody needs its disks, {command}"
    if has_own_folder:
        return (
            f"Nova cannot remove the server's own folder while this one is there. If nobody needs its disks, {command}"
        )
    return (
        "The server has no other folder there, so these may be its only disks: a delete renamed the folder and then "
        f"failed. If the server works on another host, or is to be deleted, {command}"
    )
