"""Starting and stopping servers. Only a process that was started here is ever signalled."""

import itertools
import os
import random
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

HOST = "127.0.0.1"
_INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# These ports are below the range for outgoing connections. Otherwise such a connection could take a port before its
# server starts, or while the server restarts.
_PORTS = itertools.cycle(random.sample(range(23000, 32000), 9000))


class LabError(Exception):
    pass


def wait_for(check: Callable[[], T | None], what: str, timeout: float = 60) -> T:
    end = time.monotonic() + timeout
    while not (result := check()):
        if time.monotonic() > end:
            raise LabError(f"Timed out waiting for {what}.")
        time.sleep(0.1)
    return result


def free_port() -> int:
    return next(port for port in _PORTS if not port_is_taken(port))


def port_is_taken(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return True
    return False


def run(command: Sequence[object], env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(
        words, env=env, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise LabError(f"{' '.join(words)} exited with {done.returncode}:\n{(done.stdout + done.stderr)[-3000:]}")
    return done.stdout


def end_like_ctrl_c() -> None:
    """Treat signals like Ctrl-C, so that `finally` stops the servers when the terminal closes or the run is killed."""
    for number in _INTERRUPTS:
        signal.signal(number, signal.default_int_handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ignore interrupts during the block, so that a second Ctrl-C does not leave half of the servers running."""
    if threading.current_thread() is not threading.main_thread():  # no interrupt reaches any other thread
        yield
        return
    handlers = [signal.signal(number, lambda _number, _frame: None) for number in _INTERRUPTS]
    try:
        yield
    finally:
        for number, handler in zip(_INTERRUPTS, handlers, strict=True):
            signal.signal(number, handler)


def _stat(pid: object) -> list[str] | None:
    """Return the fields of /proc/PID/stat after the command's name, or None if the process has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    # A killed process shows as a zombie while its other threads still hold its ports.
    return None if not fields or (fields[0] == "Z" and int(fields[17]) <= 1) else fields


@dataclass(frozen=True)
class Process:
    """A server process. Its pid is stored in a file, so that a later command can stop it."""

    name: str
    folder: Path

    @property
    def log(self) -> Path:
        return self.folder / f"{self.name}.log"

    @property
    def pid(self) -> int | None:
        """Return the pid, or None if the process that we started no longer has that pid."""
        try:
            pid, born = (self.folder / f"{self.name}.pid").read_text().split()
        except FileNotFoundError:
            return None
        fields = _stat(pid)
        return int(pid) if fields and fields[19] == born else None

    @property
    def cpu_seconds(self) -> float:
        """With those of its workers."""
        if not (pid := self.pid):
            raise LabError(f"{self.name} is not running.")
        workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        ticks = sum(int(fields[11]) + int(fields[12]) for fields in map(_stat, (pid, *workers)) if fields)
        return ticks / os.sysconf("SC_CLK_TCK")

    def start(self, command: Sequence[object], env: Mapping[str, str] | None = None, cwd: Path | None = None) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        actions = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, str(self.log), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        # Not every build of Python can start a session by itself.
        words = ["setsid", "env", f"--chdir={cwd or self.folder}", *map(str, command)]
        with uninterrupted():
            pid = os.posix_spawnp("setsid", words, env or os.environ, file_actions=actions)
            born = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
            (self.folder / f"{self.name}.pid").write_text(f"{pid} {born}\n")

    def wait_until(self, check: Callable[[], object], timeout: float = 300) -> None:
        def ready() -> object:
            if not self.pid:
                raise LabError(f"{self.name} exited. The end of {self.log}:\n{self.log.read_text()[-2000:]}")
            return check()

        wait_for(ready, f"{self.name}; see {self.log}", timeout)

    def send(self, number: int) -> None:
        """Send a signal to the process and its children."""
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.killpg(pid, number)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self.send(signal.SIGSTOP)
        try:
            yield
        finally:
            self.send(signal.SIGCONT)


def stop(processes: Sequence[Process], grace: float = 5) -> None:
    """Stop the processes. If `grace` is 0, kill them at once, as in a crash."""
    with uninterrupted():
        leaders = {pid for process in processes if (pid := process.pid)}
        groups = set(leaders)
        for number, seconds in [(signal.SIGTERM, grace), (signal.SIGKILL, 10)][0 if grace else 1 :]:
            for group in groups:
                with suppress(ProcessLookupError):
                    os.killpg(group, number)
                    os.killpg(group, signal.SIGCONT)
            end = time.monotonic() + seconds
            while groups and time.monotonic() < end:
                time.sleep(0.05)
                groups &= {int(fields[2]) for entry in Path("/proc").glob("[0-9]*") if (fields := _stat(entry.name))}
        for pid in leaders - groups:
            with suppress(ChildProcessError):  # the process is not our child if an earlier command started it
                os.waitpid(pid, 0)  # otherwise MySQL would mistake the zombie for a running server


def family(pid: int) -> list[int]:
    """Return the pid and the pids of all its descendants.

    Each of Ansible's workers starts its own session, so no one process group contains them all.
    """
    try:
        lists = [(task / "children").read_text() for task in Path(f"/proc/{pid}/task").iterdir()]
    except OSError:  # the process has just ended
        return []
    return [pid, *(one for children in lists for child in children.split() for one in family(int(child)))]
