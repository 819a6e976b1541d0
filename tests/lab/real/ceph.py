"""A Ceph cluster with one monitor, one manager, and one OSD that keeps its data in memory."""

import uuid

from ..processes import HOST, run
from .layout import CEPH, CEPH_CONF, ENV, daemon

_KEYRING = CEPH / "keyring"
_MONITOR = f"[v2:{HOST}:3300,v1:{HOST}:6789]"
_CAPABILITIES = {
    "mon.": {"mon": "allow *"},
    "client.admin": dict.fromkeys(("mon", "osd", "mgr"), "allow *"),
    "mgr.a": dict.fromkeys(("mon", "osd", "mgr"), "allow *"),
    "osd.0": {"mon": "allow profile osd", "osd": "allow *", "mgr": "allow profile osd"},
    "client.cinder": dict.fromkeys(("mon", "osd", "mgr"), "profile rbd"),
}
_CONFIG = f"""[global]
fsid = {{fsid}}
mon_host = {_MONITOR}
public_addr = {HOST}
cluster_addr = {HOST}
ms_bind_ipv6 = false
keyring = {_KEYRING}
run_dir = {CEPH}
crash_dir = {CEPH}
admin_socket =
log_to_file = false
mon_cluster_log_to_file = false
mon_cluster_log_to_stderr = false
mon_data = {CEPH}/mon
mon_data_avail_crit = 0
osd_data = {CEPH}/osd
mgr_data = {CEPH}/mgr
mgr_initial_modules =
osd_objectstore = memstore
memstore_device_bytes = 500000000000
osd_pool_default_size = 1
osd_pool_default_pg_autoscale_mode = off
osd_crush_chooseleaf_type = 0
osd_op_num_shards = 1
mon_warn_on_pool_no_redundancy = false
auth_allow_insecure_global_id_reclaim = false
ms_async_op_threads = 1
"""


def start() -> None:
    fsid, osd = uuid.uuid4(), uuid.uuid4()
    for part in ("mon", "osd", "mgr"):
        (CEPH / part).mkdir(parents=True)
    CEPH_CONF.write_text(_CONFIG.format(fsid=fsid))
    run(["ceph-authtool", _KEYRING, "--create-keyring"], ENV)
    for name, capabilities in _CAPABILITIES.items():
        words = [word for pair in capabilities.items() for word in ("--cap", *pair)]
        run(["ceph-authtool", _KEYRING, "--gen-key", "-n", name, *words], ENV)
    run(["monmaptool", "--create", "--fsid", fsid, "--addv", "a", _MONITOR, CEPH / "monmap"], ENV)
    run(["ceph-mon", "--mkfs", "-i", "a", "--monmap", CEPH / "monmap", "--keyring", _KEYRING], ENV)
    daemon("ceph-mon").start(["ceph-mon", "-d", "-i", "a"], ENV)
    run(["ceph", "osd", "create", osd], ENV)
    run(["ceph-osd", "--mkfs", "-i", "0", "--osd-uuid", osd, "--no-mon-config"], ENV)
    daemon("ceph-osd").start(["ceph-osd", "-d", "-i", "0"], ENV)
    daemon("ceph-mgr").start(["ceph-mgr", "-d", "-i", "a"], ENV)
    run(["ceph", "osd", "pool", "create", "volumes", "8"], ENV)
    run(["timeout", "120", "rbd", "pool", "init", "volumes"], ENV)


def cinders_key() -> str:
    return run(["ceph-authtool", _KEYRING, "-n", "client.cinder", "--print-key"], ENV).strip()


def volumes() -> list[str]:
    """Return the ids of the volumes that Ceph really has."""
    return [name.removeprefix("volume-") for name in run(["rbd", "ls", "volumes"], ENV).split()]
