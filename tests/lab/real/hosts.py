"""Compute hosts with a real libvirt.

A live migration needs the same instances_path on two hosts with different names, and both make a tap of the same name.
So each host has its own mounts, host name and network. nova-compute and QEMU see the host's files, but use the lab's
network.
"""

import sys
import uuid
from pathlib import Path

from ..paths import STATE
from ..processes import run, wait_for
from . import ceph, ovn
from .layout import BIN, CEPH_SECRET, DOMAIN, ENV, HOSTS, daemon, instances, libvirt_uri

_QEMU_CONF = """user = "root"
group = "root"
security_driver = "none"
dynamic_ownership = 0
remember_owner = 0
cgroup_controllers = []
namespaces = []
max_core = 0
migration_address = "{address}"
migration_port_min = {ports[0]}
migration_port_max = {ports[9]}
"""
# The file that hides KVM must be read-only. Otherwise libvirt thinks that KVM has come, and probes QEMU at every call.
_MOUNTS = """set -e
hostname {name}
ip link set lo up
mount --bind {home}/run /run
mount --bind {home}/var /var
mount --bind {home}/libvirt /etc/libvirt
for file in passwd group; do mount --bind {home}/$file /etc/$file; done
[ ! -e /dev/kvm ] || mount --bind -o ro {home}/no-kvm /dev/kvm
mount -t sysfs sysfs /sys
exec sleep infinity"""


def on(host: str, *, network: bool = False) -> list[str]:
    """Return the prefix that runs a command on this host."""
    prefix = ["nsenter", f"--target={daemon(f'{host}-holder').pid}", "--mount", "--uts"]
    return [*prefix, "--net"] if network else prefix


def virsh(host: str, *words: object) -> str:
    return run(["virsh", "-c", libvirt_uri(host), *words], ENV)


def guests(host: str, *which: str) -> set[str]:
    return set(virsh(host, "list", "--uuid", *which).split())


def write_commands() -> None:
    """Write the commands with which Nova and libvirt cross from one namespace to another."""
    holder = f"read -r pid _ < {daemon('').folder}/$host-holder.pid"
    names = " ".join(f"{address}) host={host};;" for host, address in HOSTS.items())
    scripts = {
        "qemu-system-x86_64": 'exec nsenter --target=1 --net /usr/bin/qemu-system-x86_64 "$@"',
        # os-vif makes the taps, and they must be in the host's network.
        "in-host-network": f'host=$1; shift; {holder}\nexec nsenter --target=$pid --net "$@"',
        # A resize runs `ssh -o BatchMode=yes ADDRESS COMMAND`, and rsync runs `ssh ADDRESS COMMAND`.
        "ssh": f'[ "$1" = -o ] && shift 2\ncase $1 in {names} *) exit 255;; esac; shift; {holder}\n'
        'exec nsenter --target=$pid --mount --uts sh -c "$*"',
    }
    BIN.mkdir()
    for name, text in scripts.items():
        (BIN / name).write_text(f"#!/bin/sh\n{text}\n")
        (BIN / name).chmod(0o755)


def start(host: str) -> None:
    """Start what a compute host runs, except nova-compute."""
    home, holder = STATE / host, daemon(f"{host}-holder")
    _write_files(host)
    script = _MOUNTS.format(name=f"{host}.{DOMAIN}", home=home)
    holder.start(["unshare", "--mount", "--uts", "--net", "sh", "-c", script], ENV)
    holder.wait_until(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n")
    inside = on(host, network=True)
    ovn.start_switch(host, inside)
    others = [f"{HOSTS[other]}:{port}" for other in HOSTS if other != host for port in _migration_ports(other)]
    daemon(f"{host}-relay").start([*inside, sys.executable, "-I", Path(__file__).with_name("relay.py"), *others], ENV)
    daemon(f"{host}-virtlogd").start([*inside, "virtlogd"], ENV)
    start_libvirt(host)
    (home / "secret.xml").write_text(
        f"<secret><uuid>{CEPH_SECRET}</uuid><usage type='ceph'><name>cinder</name></usage></secret>"
    )
    (home / "key").write_text(ceph.cinders_key())
    virsh(host, f"secret-define {home}/secret.xml; secret-set-value {CEPH_SECRET} --file {home}/key")


def start_libvirt(host: str) -> None:
    socket, libvirtd = STATE / host / "run/libvirt/libvirt-sock", daemon(f"{host}-libvirtd")
    socket.unlink(missing_ok=True)
    libvirtd.start([*on(host, network=True), "libvirtd"], ENV)
    libvirtd.wait_until(socket.exists)


def destroy_guests(host: str) -> None:
    """QEMU would keep running after libvirt stops."""
    if daemon(f"{host}-libvirtd").pid:
        for guest in guests(host):
            virsh(host, "destroy", guest)
        wait_for(lambda: not guests(host), f"the guests of {host} to end")


def _migration_ports(host: str) -> range:
    first = 22000 + 50 * int(HOSTS[host].rpartition(".")[2])
    return range(first, first + 10)


def _write_files(host: str) -> None:
    home = STATE / host
    instances(host).mkdir(parents=True)
    for part in ("run/openvswitch", "run/ovn", "var/log", "var/cache", "var/tmp", "libvirt"):
        (home / part).mkdir(parents=True)
    (home / "var/run").symlink_to("/run")
    (STATE / HOSTS[host]).symlink_to(host)  # live_migration_uri names the destination by its address
    (home / "no-kvm").touch()
    (home / "libvirt/libvirtd.conf").write_text(
        f'host_uuid = "{uuid.uuid5(uuid.NAMESPACE_DNS, host)}"\nauth_unix_ro = "none"\nauth_unix_rw = "none"\n'
    )
    (home / "libvirt/qemu.conf").write_text(_QEMU_CONF.format(address=HOSTS[host], ports=_migration_ports(host)))
    # Debian's libvirtd looks up libvirt-qemu even if qemu.conf names another user.
    for name, line in {"passwd": "64055:64055::/:/bin/false", "group": "64055:"}.items():
        (home / name).write_text(f"{Path('/etc', name).read_text()}libvirt-qemu:x:{line}\n")
    Path("/etc/libvirt").mkdir(exist_ok=True)  # to mount on
