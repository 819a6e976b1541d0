"""Real libvirt and QEMU, as a plain user and without KVM. Each daemon stands for one compute host."""

import os
import pwd
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .processes import Process, run, stop

_NOVA = (
    '<nova:instance xmlns:nova="http://openstack.org/xmlns/libvirt/nova/1.1"><nova:name>vm</nova:name></nova:instance>'
)
# The guest has no device that listens on a port, and a paused guest uses no CPU.
_DOMAIN = """<domain type="qemu"><name>{name}</name><uuid>{uuid}</uuid><metadata>{metadata}</metadata>
<memory unit="MiB">16</memory><os><type arch="x86_64" machine="pc">hvm</type></os>
<devices><controller type="usb" model="none"/><memballoon model="none"/>{disks}</devices></domain>"""
_DISK = """<disk type="file"><driver type="raw"/><source file="{}"/><target dev="vda" bus="virtio"/>
<serial>{}</serial></disk>"""

# QEMU detaches from its parent, and `virsh destroy` waits until some process has reaped QEMU. A container's init may
# never do that, so this wrapper does it.
_REAPER = """import ctypes, os, sys
ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER
daemon = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ)
while os.wait()[0] != daemon: pass"""


class Hypervisor:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.instances = folder / "nova/instances"
        self.uri = f"qemu+unix:///session?socket={folder}/libvirt/libvirt-sock"
        nobody = pwd.getpwnam("nobody")
        self._user = (nobody.pw_uid, nobody.pw_gid) if os.geteuid() == 0 else None
        homes = {"HOME": "", "XDG_RUNTIME_DIR": "", "XDG_CONFIG_HOME": "config", "XDG_CACHE_HOME": "cache"}
        self._as_user = ["env", *(f"{name}={folder / part}" for name, part in homes.items())]
        if self._user:
            self._as_user += ["setpriv", f"--reuid={self._user[0]}", f"--regid={self._user[1]}", "--clear-groups"]
        self.prefix = shlex.join(self._as_user)
        """With this, qemu:///session is this daemon, as a container's own URI is behind docker exec."""
        self.process = Process("libvirtd", folder)

    def start(self) -> None:
        self.instances.mkdir(parents=True)
        (self.folder / "config/libvirt").mkdir(parents=True)
        # Without this setting, libvirt would start a log daemon that keeps running after libvirt stops.
        (self.folder / "config/libvirt/qemu.conf").write_text('stdio_handler = "file"\nmax_core = 0\n')
        for path in (self.folder, *self.folder.rglob("*")) if self._user else ():
            os.chown(path, *self._user or ())
        self.process.start([sys.executable, "-c", _REAPER, *self._as_user, "/usr/sbin/libvirtd"])
        self.process.wait_until((self.folder / "libvirt/libvirt-sock").exists)

    def virsh(self, *words: object) -> str:
        return run(["env", "LIBVIRT_AUTOSTART=0", "virsh", "-c", self.uri, *words])

    def guest(
        self, uuid: str, *, active: bool = True, running: bool = False, nova: bool = True, disk: Sequence[object] = ()
    ) -> str:
        """Define a guest. If `active`, start it, paused unless `running`. `disk` is a file and a serial number."""
        parts = {"metadata": _NOVA * nova, "disks": _DISK.format(*disk) if disk else ""}
        (xml := self.folder / "guest.xml").write_text(_DOMAIN.format(name=f"guest '{uuid[:8]}'", uuid=uuid, **parts))
        self.virsh(f"define {xml}" + f"; start {'' if running else '--paused'} {uuid}" * active)
        return uuid

    def instance_folder(self, name: str, size: int = 1 << 20) -> Path:
        (folder := self.instances / name).mkdir()
        with (folder / "disk").open("wb") as disk:
            disk.write(os.urandom(size))
            disk.truncate(1 << 30)  # a sparse file, like Nova's disks
        return folder

    def uuids(self, *which: str) -> set[str]:
        return set(self.virsh("list", "--uuid", *which).split())

    def empty(self) -> None:
        for verb, which in (("destroy", ()), ("undefine", ("--all",))):
            if uuids := self.uuids(*which):
                self.virsh("; ".join(f"{verb} {uuid}" for uuid in uuids))
        shutil.rmtree(self.instances.parent)
        self.instances.mkdir(parents=True)

    def variables(self, **more: object) -> dict[str, object]:
        """Return this host's variables for the inventory."""
        own = {"libvirt_uri": self.uri, "instances_path": self.instances, **more}
        local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
        return {**local, **{f"nova_cleanup_{name}": str(value) for name, value in own.items()}}


@contextmanager
def hypervisor() -> Iterator[Hypervisor]:
    """Yield a running hypervisor. Its folder is not under pytest's folder, which only pytest's own user may enter."""
    with tempfile.TemporaryDirectory(prefix="libvirt-") as folder:
        host = Hypervisor(Path(folder))
        try:
            host.start()
            yield host
        finally:
            try:
                host.empty()  # QEMU would keep running after the daemon stops
            finally:
                stop([host.process])
