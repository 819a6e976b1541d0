"""Starts and stops all real drivers, and builds the guest."""

from pathlib import Path

from ..paths import OLD, OPENSTACK, STATE
from ..processes import LabError, run, stop
from . import ceph, hosts, ovn
from .layout import BINDINGS, HOSTS, daemon

_GUEST = Path(__file__).with_name("guest.c")
_COMPILER = "gcc -m16 -march=i586 -Os -ffreestanding -fno-pic -fno-pie -fno-stack-protector -fcf-protection=none -c"


def up() -> None:
    if OLD or b"tests.lab.real" not in Path("/proc/1/cmdline").read_bytes():
        raise LabError("Real drivers need the current OpenStack, and `python -m tests.lab.real COMMAND` around them.")
    _link_bindings()
    hosts.write_commands()
    ovn.start_central()
    ceph.start()
    for host in HOSTS:
        hosts.start(host)


def down() -> None:
    for host in HOSTS:
        hosts.destroy_guests(host)
    stop([daemon(file.stem) for file in daemon("").folder.glob("*.pid")], grace=0)


def guest_image() -> bytes:
    code, image = STATE / "guest.o", STATE / "guest.img"
    run([*_COMPILER.split(), _GUEST, "-o", code])
    run(["ld", "-m", "elf_i386", "-T", _GUEST.with_suffix(".ld"), code, "-o", image])
    return image.read_bytes().ljust(1 << 20, b"\0")


def _link_bindings() -> None:
    """Give OpenStack Debian's bindings for libvirt and Ceph, and none of Debian's other Python packages."""
    BINDINGS.mkdir()
    for pattern in ("libvirt*", "rbd.*", "rados.*"):
        for path in Path("/usr/lib/python3/dist-packages").glob(pattern):
            (BINDINGS / path.name).symlink_to(path)
    try:
        run([OPENSTACK / "bin/python", "-c", "import libvirt, rados, rbd"], {"PYTHONPATH": str(BINDINGS)})
    except LabError as error:
        advice = "Run `make clean`, and then `make real PYTHON=/usr/bin/python3`."
        raise LabError(f"The lab's Python cannot load Debian's bindings. {advice}\n{error}") from error
