import getpass
import grp
import os
import shutil
import sys

import pytest

from tests.database.nova import Nova
from tests.lab import releases
from tests.lab.nova_databases import NovaDatabases
from tests.lab.processes import HOST, Process, free_port, run, stop
from tests.lab.sql_server import scratch_server


@pytest.fixture(scope="package")
def databases(pytestconfig):
    with scratch_server(mysqld=releases.mysqld() if pytestconfig.getoption("--mysql") else None) as server:
        databases = NovaDatabases(server, pytestconfig.getoption("--nova"))
        databases.create()
        yield databases


@pytest.fixture
def nova(databases):
    nova = Nova(databases)
    yield nova
    nova.reset()


def sshd_can_open_a_terminal():
    """A terminal must belong to the group tty. In many containers it does not, and only root can change that."""
    ends = os.openpty()
    group = os.fstat(ends[1]).st_gid
    for end in ends:
        os.close(end)
    return os.getuid() == 0 or group == grp.getgrnam("tty").gr_gid


@pytest.fixture
def ssh(tmp_path):
    """Yield the Ansible variables that connect to this machine through a real sshd."""
    for key in ("host", "user"):
        run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key])
    if getpass.getuser() == "root":
        run(["mkdir", "-p", "/run/sshd"])
    port, sshd = free_port(), Process("sshd", tmp_path)
    settings = [
        f"ListenAddress={HOST}:{port}",
        f"AuthorizedKeysFile={tmp_path}/user.pub",
        "StrictModes=no",
        "PidFile=none",
        "UsePAM=yes",
    ]
    try:
        sshd.start(
            [
                shutil.which("sshd"),
                "-D",
                "-e",
                "-f",
                "/dev/null",
                "-h",
                tmp_path / "host",
                *(f"-o{s}" for s in settings),
            ]
        )
        sshd.wait_until(lambda: "listening" in sshd.log.read_text())
        yield {
            "ansible_host": HOST,
            "ansible_port": port,
            "ansible_ssh_use_tty": sshd_can_open_a_terminal(),
            "ansible_ssh_private_key_file": tmp_path / "user",
            "ansible_host_key_checking": False,
            "ansible_ssh_args": "-F /dev/null -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null",
            "ansible_python_interpreter": sys.executable,
            "ansible_pipelining": True,
        }
    finally:
        stop([sshd])
