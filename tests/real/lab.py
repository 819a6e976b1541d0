"""The lab with real drivers. Its checks ask the guest itself, and not Nova."""

import re
import shutil
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field

from tests.cloud.lab import Lab
from tests.hypervisors import inventory
from tests.lab.commands import passed, report
from tests.lab.config import SQL
from tests.lab.processes import LabError, run, wait_for
from tests.lab.real import hosts
from tests.lab.real.layout import HOSTS, daemon, instances, libvirt_uri

SERVICE = {"cloud": "service"}
EVERYTHING = dict.fromkeys(
    ("repair_live", "finish_deletes", "delete_volumes", "delete_ports", "include_unknown", "history_trim"), True
) | {"history_older_than": "0", "max_changes": -1, "undecided": "preserve"}
"""The role's variables that allow every repair and every delete."""


@dataclass
class Guest:
    uuid: str
    volume: str | None
    port: str
    address: str
    earlier: tuple[str, ...] = ()
    """The servers that had its volume before."""
    other_disks: set[str] = field(default_factory=set)
    """The boots that were from another disk, such as a rescue disk."""


def each(work, items):
    """Do the work for all items at once, because most of it is waiting."""
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(work, items))


class RealLab(Lab):
    def __init__(self, consoles):
        super().__init__()
        self.consoles = consoles

    def watched_backend(self):
        return nullcontext()

    def check_caches(self, findings):
        """A real guest shows by itself whether its cache is right."""

    def new_volume(self, name="data", kind="rbd"):
        return super().new_volume(name, kind)

    def node(self, host):
        return self.provider(f"{host}.lab.test")

    def start_guest(self, volume=None, port=None, *, local_disk=False, earlier=(), **options):
        """Ask for a server with a user's port."""
        volume, port = None if local_disk else volume or self.new_volume(), port or self.new_port()
        address = self.port(port)["fixed_ips"][0]["ip_address"]
        return Guest(self.boot(volume, ports=[port], until=None, **options), volume, port, address, earlier)

    def guest(self, *arguments, **options):
        guest = self.start_guest(*arguments, **options)
        self.reach(guest.uuid, "ACTIVE")
        self.alive(guest)
        return guest

    def guests(self, count, **options):
        return each(lambda _number: self.guest(**options), range(count))

    def successor(self, guest, port=None):
        """Boot a new server with the volume and the port of a deleted one. It must find the last write."""
        return self.guest(guest.volume, port or guest.port, earlier=(*guest.earlier, guest.uuid))

    def running_on(self, uuid):
        return [host for host in HOSTS if uuid in hosts.guests(host)]

    def lost_writes(self, guest):
        """Return the counters that were written twice. A guest repeats one only if its disk has lost it."""
        lines = [line for server in (*guest.earlier, guest.uuid) for line in self.consoles.lines(server)]
        written = Counter(line.counter for line in lines if line.boot not in guest.other_disks)
        return [counter for counter, times in written.items() if counter and times > 1]

    def writes(self, guest, timeout=60):
        """Wait until the guest has made two more writes and has its address. Return the last line that it printed."""
        before = len(self.consoles.lines(guest.uuid))

        def good():
            new = self.consoles.lines(guest.uuid)[before:]
            return [line for line in new if line.counter and line.address == guest.address][1:]

        try:
            return wait_for(good, f"guest {guest.uuid} to write and to have {guest.address}", timeout)[-1]
        except LabError as error:
            raise LabError(f"{error} It last printed: {self.consoles.lines(guest.uuid)[-2:]}") from None

    def is_writing(self, guest):
        with suppress(LabError):
            return bool(self.writes(guest, timeout=20))
        return False

    def alive(self, *guests, on=None):
        """Check that each counter goes on, with one writer and with the address, on Nova's host or on `on`."""

        def check(guest):
            host = self.writes(guest).host
            assert self.running_on(guest.uuid) == [host] == [on or self.server(guest.uuid)["OS-EXT-SRV-ATTR:host"]]
            assert self.lost_writes(guest) == []

        each(check, guests)
        assert self.consoles.with_two_writers() == []

    def survive(self, *guests):
        """Check that each guest is alive now, after a hard reboot, and after a live migration."""

        def check(guest):
            self.alive(guest)
            before = self.writes(guest)
            self.reboot(guest.uuid)
            rebooted = self.writes(guest)
            assert rebooted.boot != before.boot
            assert self.live_migrate(guest.uuid) == "completed"
            self.alive(guest)
            moved = self.consoles.lines(guest.uuid)[-1]
            assert moved.boot == rebooted.boot
            assert moved.host != rebooted.host

        with self.spare_host():
            each(check, guests)

    def hypervisors(self, folder):
        """Return Ansible's arguments that make the role ask both hosts."""
        local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
        own = {
            host: {"nova_cleanup_libvirt_uri": libvirt_uri(host), "nova_cleanup_instances_path": instances(host)}
            for host in HOSTS
        }
        return inventory(folder, **{host: local | variables for host, variables in own.items()})

    def role(self, folder, *arguments, **variables):
        """Run the role, and return its findings."""
        passed(self.playbook("run", folder, *arguments, **SERVICE, **variables))
        return report(folder, "subject-run" if "subject" in variables else "run")["findings"]

    def follow(self, finding):
        """Run the command with which the finding's advice ends, on the host that the advice names."""
        host, command = re.search(r"on (compute\d),? run: (.*)", finding["reason"]).groups()
        run([*hosts.on(host), "sh", "-ec", command])

    def fence(self, guest, host):
        """Stop the guest as a power cut would."""
        hosts.virsh(host, "destroy", guest.uuid)

    @contextmanager
    def copying(self, guest, source="compute1"):
        """Keep a live migration in the middle of its copy during the block."""
        with self.spare_host(), daemon(f"{source}-relay").frozen():
            self.start_live_migration(guest.uuid)
            wait_for(lambda: "Unbounded" in hosts.virsh(source, "domjobinfo", guest.uuid), "the copy to begin")
            yield

    def wipe(self):
        try:
            assert self.consoles.with_two_writers() == []
        finally:
            live = [row["uuid"] for row in SQL.query("SELECT uuid FROM nova_cell1.instances WHERE deleted = 0")]
            each(self._delete_somehow, live)
            for host in HOSTS:
                hosts.destroy_guests(host)
                for uuid in hosts.guests(host, "--all"):
                    hosts.virsh(host, "undefine", "--managed-save", uuid)
                for folder in instances(host).glob("*-*"):
                    shutil.rmtree(folder)
            # Two hosts that both have a port plugged in would fight over it for ever, so OVN must hear of the delete.
            for row in SQL.query("SELECT id FROM neutron.ports WHERE device_owner NOT LIKE 'network:%'"):
                self.call("neutron", "DELETE", f"/ports/{row['id']}")
            super().wipe()

    def _delete_somehow(self, uuid):
        with suppress(LabError):
            self.delete(uuid, wait=False)
