"""OVN, on Open vSwitch's datapath in user space. It needs no kernel module."""

import uuid
from collections.abc import Sequence
from pathlib import Path

from ..paths import STATE
from ..processes import run
from .layout import ENV, HOSTS, OVN, daemon


def _start_database(name: str, socket: Path, schema: str, prefix: Sequence[str] = ()) -> None:
    run(["ovsdb-tool", "create", database := socket.with_suffix(".db"), f"/usr/share/{schema}.ovsschema"])
    daemon(name).start([*prefix, "ovsdb-server", database, f"--remote=punix:{socket}", "--unixctl=none"], ENV)
    daemon(name).wait_until(socket.exists)


def start_central() -> None:
    OVN.mkdir()
    for name in ("nb", "sb"):
        _start_database(f"ovn-{name}", OVN / f"{name}.sock", f"ovn/ovn-{name}")
    databases = [f"--ovn{name}-db=unix:{OVN}/{name}.sock" for name in ("nb", "sb")]
    daemon("ovn-northd").start(["ovn-northd", *databases, f"--unixctl={OVN}/northd.ctl"], ENV)


def start_switch(host: str, inside: Sequence[str]) -> None:
    _start_database(f"{host}-ovsdb-server", STATE / host / "run/openvswitch/db.sock", "openvswitch/vswitch", inside)
    ids = {
        "system-id": uuid.uuid5(uuid.NAMESPACE_DNS, host),
        "hostname": host,
        "ovn-remote": f"unix:{OVN}/sb.sock",
        "ovn-encap-type": "geneve",
        "ovn-encap-ip": HOSTS[host],
        "ovn-bridge-datapath-type": "netdev",
    }
    settings = [f"external_ids:{key}={value}" for key, value in ids.items()]
    run([*inside, "ovs-vsctl", "--no-wait", "init", "--", "set", "Open_vSwitch", ".", *settings], ENV)
    daemon(f"{host}-ovs-vswitchd").start([*inside, "ovs-vswitchd", "--disable-system", "--pidfile"], ENV)
    daemon(f"{host}-ovn-controller").start([*inside, "ovn-controller", "--pidfile"], ENV)
