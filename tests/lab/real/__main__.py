"""python -m tests.lab.real COMMAND...

Runs a command, as root, in namespaces of its own. A lab that it starts there has real drivers. The only network
interface is loopback. When the command ends, however it ends, the kernel kills all that it started, and the mounts and
namespaces go with those processes.
"""

import os
import signal
import sys

from ..paths import ROOT
from ..processes import run

_MYSELF = [sys.executable, "-m", __package__]
_UNSHARE = "unshare --net --pid --mount-proc --kill-child"
_INTERRUPTED = 130


def be_init(command: list[str]) -> int:
    run(["ip", "link", "set", "lo", "up"])
    # getaddrinfo() with AI_ADDRCONFIG finds no IPv4 unless there is an address other than 127.0.0.1.
    run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"])
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda _number, _frame: sys.exit(_INTERRUPTED))
    child = os.posix_spawnp(command[0], command, {**os.environ, "LAB_REAL": "1"})
    while True:  # QEMU detaches from its parent, and libvirt waits until we have reaped it
        pid, status = os.wait()
        if pid == child:
            return os.waitstatus_to_exitcode(status)


def give_files_back() -> None:
    """Without this, the user who ran sudo could not remove the logs and caches."""
    if owner := os.environ.get("LAB_OWNER"):
        os.kill(-1, signal.SIGKILL)  # as process 1, this reaches exactly the processes of our own namespace
        run(["chown", "--recursive", "--no-dereference", "--from=0", owner, ROOT])


def main() -> None:
    command = sys.argv[1:] or sys.exit(__doc__)
    if os.geteuid():
        kept = [f"{name}={value}" for name, value in os.environ.items() if name.startswith(("PATH", "LAB_", "LC_"))]
        os.execvp("sudo", ["sudo", "env", *kept, f"LAB_OWNER={os.getuid()}:{os.getgid()}", *_MYSELF, *command])
    if os.environ.get("LAB_ISOLATED") != "1" or os.getpid() != 1:
        # unshare ignores SIGTERM while it waits. If make is ended, the death signal still ends the lab.
        words = ["setpriv", "--pdeathsig=KILL", *_UNSHARE.split(), *_MYSELF, *command]
        os.execvpe(words[0], words, {**os.environ, "LAB_ISOLATED": "1"})
    try:
        sys.exit(be_init(command))
    finally:
        give_files_back()


main()
