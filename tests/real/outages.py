"""The soak's outages, and the hand edits that give the repairs something to do."""

import random
import threading
from collections import Counter
from contextlib import suppress

from tests.cloud.stalled import TWO_HOURS, lose, lose_spec, reset, statuses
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
        spec = SQL.value("SELECT id FROM nova_api.request_specs WHERE instance_uuid = %s", guest.uuid)
        settled = not {"finished", "confirming"} & set(statuses(guest.uuid)) and not server["locked"]
        whole = whole and settled and list(lab.bindings(guest.port)) == [self._host(guest)]
        return idle and whole and spec and lab.claims(guest.uuid) and lab.running_on(guest.uuid) == [self._host(guest)]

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
            "lost spec": lambda: lose_spec(guest.uuid),
            "wrong host": lambda: self._misplace(guest),
            "lost reboot": lambda: self._lose_reboot(guest),
            "reset resize": lambda: self._reset_resize(guest),
        }
        if self._is_sound(guest):
            name = self.random.choice(list(damages))
            damages[name]()
            self.done[name] += 1

    def _misplace(self, guest):
        (other,) = set(HOSTS) - {self._host(guest)}
        SQL.query("UPDATE nova_cell1.instances SET host = %s WHERE uuid = %s", other, guest.uuid)

    def _lose_reboot(self, guest):
        lose(self.lab, guest.uuid, "reboot_instance", "reboot", {"type": "HARD"})
        self.lab.pass_time(TWO_HOURS, guest.uuid)

    def _reset_resize(self, guest):
        self.lab.act(guest.uuid, "migrate", "VERIFY_RESIZE")
        self.lab.wait_for_actions(guest.uuid)
        reset(self.lab, guest.uuid)
