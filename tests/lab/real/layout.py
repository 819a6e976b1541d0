"""Where the real drivers keep their files, and what OpenStack must be told about them."""

from pathlib import Path

from ..paths import ETC, STATE
from ..processes import HOST, Process

HOSTS = {"compute1": "127.0.0.11", "compute3": "127.0.0.13"}
"""The real compute hosts, with their addresses."""
DOMAIN = "lab.test"
CEPH, OVN, BIN, BINDINGS = (STATE / name for name in ("ceph", "ovn", "bin", "bindings"))
CEPH_CONF = ETC / "ceph.conf"
CEPH_SECRET = "5f0e3c1a-0000-4000-8000-0000005ec2e7"
ENV = {"PATH": f"{BIN}:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8", "CEPH_CONF": str(CEPH_CONF)}
# A guest must help to unplug a virtio disk, but not a SCSI disk. Ours has a driver only for the NE2000.
IMAGE_PROPERTIES = {"hw_disk_bus": "scsi", "hw_scsi_model": "virtio-scsi", "hw_vif_model": "ne2k_pci"}


def daemon(name: str) -> Process:
    return Process(name, STATE / "run/drivers")


def instances(host: str) -> Path:
    return STATE / host / "var/lib/nova/instances"


def libvirt_uri(host: str) -> str:
    return f"qemu+unix:///system?socket={STATE}/{host}/run/libvirt/libvirt-sock"


def _helper(config: str, prefix: str = "") -> dict[str, object]:
    return {"helper_command": f"{prefix}privsep-helper --config-file {ETC}/{config}.conf"}


def _compute(host: str) -> dict[str, dict[str, object]]:
    return {
        "DEFAULT": {
            "compute_driver": "libvirt.LibvirtDriver",
            "my_ip": HOSTS[host],
            "state_path": "/var/lib/nova",
            "cpu_allocation_ratio": 32,
            "disk_allocation_ratio": 32,
            "vif_plugging_is_fatal": True,
            "vif_plugging_timeout": 45,
            "shutdown_timeout": 1,  # the guest does not answer ACPI
            # These are Nova's defaults, because we want to see what a real host does on its own.
            "instance_delete_interval": 300,
            "running_deleted_instance_poll_interval": 1800,
            "periodic_fuzzy_delay": 0,
        },
        "oslo_concurrency": {"lock_path": "/var/lib/nova/lock"},
        "libvirt": {
            "virt_type": "qemu",
            "cpu_mode": "none",
            "live_migration_uri": libvirt_uri("%s"),
            "live_migration_inbound_addr": HOSTS[host],
            "remote_filesystem_transport": "rsync",
            "rbd_user": "cinder",
            "rbd_secret_uuid": CEPH_SECRET,
        },
        "os_vif_ovs": {"ovsdb_connection": "unix:/run/openvswitch/db.sock"},
        "nova_sys_admin": _helper(host),
        "privsep_osbrick": _helper(host),
        "vif_plug_ovs_privileged": _helper(host, f"in-host-network {host} "),
    }


SETTINGS: dict[str, dict[str, dict[str, object]]] = {
    **{host: _compute(host) for host in HOSTS},
    "cinder": {
        "rbd": {
            "volume_driver": "cinder.volume.drivers.rbd.RBDDriver",
            "rbd_pool": "volumes",
            "rbd_user": "cinder",
            "rbd_ceph_conf": CEPH_CONF,
            "rbd_secret_uuid": CEPH_SECRET,
        },
        "cinder_sys_admin": _helper("cinder"),
    },
    "neutron": {
        "DEFAULT": {"service_plugins": "ovn-router,trunk,qos"},
        "ml2": {
            **dict.fromkeys(("tenant_network_types", "project_network_types"), "geneve"),
            "type_drivers": "geneve,flat",
            "mechanism_drivers": "ovn",
        },
        "ml2_type_geneve": {"vni_ranges": "1:100", "max_header_size": 38},
        "ovn": {
            **{f"ovn_{name}_connection": f"unix:{OVN}/{name}.sock" for name in ("nb", "sb")},
            "dns_servers": HOST,
        },
    },
}
"""What each service's config file gets on top of the fake lab's."""
