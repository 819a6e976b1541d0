"""The soak's outages, and the hand edits that give the repairs something to do."""

import random
import threading
from collections import Counter
from contextlib import suppress

from tests.lab import services
from tests.lab.config import SQL
from tests.lab.http_faults import failing
from tests.lab.processes import stop
from tests.lab.real import hosts
from tests.lab.real.layout import HOSTS, daemon
from tests.real.users import FAILURES

_SERVICES = (*HOSTS, *HOSTS, "cinder-api", "cinder-volume", "neutron", "placement", "nova-api", "conductor1")


class Outages:
    def __init__(self, lab, seed):
        self.lab, self.random, self.done = lab, random.Random(seed), Counter()
        self.in_progress = threading.Event()

    def rage(self, ended):
        def wait():
            self.in_progress.set()
            ended.wait(self.random.uniform(5, 25))
            self.in_progress.clear()

        kinds = [self.freeze, self.kill, self.kill, self.cut_off, self.cut_off_and_fail_cinder, self.kill_libvirt]
        while not ended.wait(self.random.uniform(15, 40)):
            (outage := self.random.choice(kinds))(wait)
            self.done[outage.__name__] += 1

    def freeze(self, wait):
        with services.frozen(self.random.choice(_SERVICES)):
            wait()

    def kill(self, wait):
        services.crash(name := self.random.choice(_SERVICES))
        wait()
        services.start(name)

    def cut_off(self, wait):
        """Nova takes the host for dead while its guests run, so it deletes their servers without it."""
        host = self.random.choice(list(HOSTS))
        with services.frozen(host), self.lab.host_down(host):
            wait()

    def cut_off_and_fail_cinder(self, wait):
        with failing("cinder", "^DELETE .*/attachments/"):
            self.cut_off(wait)

    def kill_libvirt(self, wait):
        stop([daemon(f"{(host := self.random.choice(list(HOSTS)))}-libvirtd")], grace=0)
        wait()
        hosts.start_libvirt(host)


class Vandal:
    """Damages a few guests' records again and again. Once the role has repaired one, it is rebooted and moved."""

    def __init__(self, lab, seed, guests):
        self.lab, self.random, self.guests, self.done = lab, random.Random(seed), guests, Counter()

    def live(self, ended):
        while not ended.wait(10):
            for guest in self.guests:
                with suppress(*FAILURES):
                    if self._is_sound(guest):
                        self._use_and_damage(guest)

    def _is_sound(self, guest):
        lab = self.lab
        server = lab.server(guest.uuid)
        idle = server["status"] == "ACTIVE" and not server["OS-EXT-STS:task_state"]
        attached = [one["id"] for one in lab.attachments(guest.volume) if one["status"] == "attached"]
        whole = list(lab.disks(guest.uuid).values()) == attached and lab.flags(guest.uuid) == {guest.port: True}
        return idle and whole and lab.claims(guest.uuid) and lab.running_on(guest.uuid) == [self._host(guest)]

    def _host(self, guest):
        return SQL.value("SELECT host FROM nova_cell1.instances WHERE uuid = %s", guest.uuid)

    def _use_and_damage(self, guest):
        lab = self.lab
        self.random.choice([lab.reboot, lab.live_migrate])(guest.uuid)
        lab.writes(guest, timeout=30)
        damages = {
            "lost attachment": lambda: lab.lose_attachment(guest.volume),
            "lost allocation": lambda: lab.call("placement", "DELETE", f"/allocations/{guest.uuid}"),
            "lost flag": lambda: lab.lose_flags(guest.uuid, at_once=True),
            "lost cache": lambda: lab.set_cache(guest.uuid, [], at_once=True),
        }
        if self._is_sound(guest):
            name = self.random.choice(list(damages))
            damages[name]()
            self.done[name] += 1
