"""python -m tests.lab.real COMMAND...

Runs a command, as root, in namespaces of its own. A lab that it starts there has real drivers. The only network
interface is loopback. When the command ends, however it ends, the kernel kills all that it started, and the mounts and
namespaces go with those processes.
"""

import os
import subprocess
import sys

from ..paths import ROOT
from ..processes import end_like_ctrl_c, run, uninterrupted

_MYSELF = [sys.executable, "-m", __package__]
_AS_INIT = "--as-init"
# If we are killed, the death signal ends unshare, and unshare ends process 1 of the namespace.
_UNSHARE = "setpriv --pdeathsig=KILL unshare --net --pid --mount-proc --kill-child"
_INTERRUPTED = 130


def be_init(command: list[str]) -> int:
    run(["ip", "link", "set", "lo", "up"])
    # getaddrinfo() with AI_ADDRCONFIG finds no IPv4 unless there is an address other than 127.0.0.1.
    run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"])
    child = os.posix_spawnp(command[0], command, {**os.environ, "LAB_REAL": "1"})
    while True:  # QEMU detaches from its parent, and libvirt waits until we have reaped it
        pid, status = os.wait()
        if pid == child:
            return os.waitstatus_to_exitcode(status)


def isolate(command: list[str]) -> int:
    with subprocess.Popen([*_UNSHARE.split(), *_MYSELF, _AS_INIT, *command]) as unshare:
        try:
            return unshare.wait()
        finally:
            with uninterrupted():
                unshare.kill()
                if owner := os.environ.get("LAB_OWNER"):  # or the user who ran sudo could not remove logs and caches
                    run(["chown", "--recursive", "--no-dereference", "--from=0", owner, ROOT])


def main() -> int:
    command = sys.argv[1:] or sys.exit(__doc__)
    if os.geteuid():
        kept = [f"{name}={value}" for name, value in os.environ.items() if name.startswith(("PATH", "LAB_", "LC_"))]
        os.execvp("sudo", ["sudo", "env", *kept, f"LAB_OWNER={os.getuid()}:{os.getgid()}", *_MYSELF, *command])
    end_like_ctrl_c()
    try:
        return be_init(command[1:]) if command[0] == _AS_INIT and os.getpid() == 1 else isolate(command)
    except KeyboardInterrupt:
        return _INTERRUPTED


sys.exit(main())
