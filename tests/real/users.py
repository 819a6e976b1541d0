"""The soak's users. They act on real guests, and put up with the errors that the outages cause."""

import random
from collections import Counter
from contextlib import suppress

from keystoneauth1.exceptions import ClientException

from tests.lab.config import SQL
from tests.lab.processes import LabError

FAILURES = (LabError, ClientException)
_MOST_GIVEN_UP = 2


class User:
    def __init__(self, lab, seed, released, outage):
        self.lab, self.random = lab, random.Random(seed)
        self.released = released
        """The servers whose volume the role has released."""
        self._outage = outage
        self.done = Counter()
        self.guests, self.given_up, self._deleted = [], [], []
        self.silent = set()
        """The servers whose guest did not write, or had no address, after an action that Nova had finished."""

    def live(self, ended):
        while not ended.wait(1):
            guest = None
            try:
                guest = self._boot()
                self._use(guest, ended)
                if self.random.random() < 0.6:  # only a delete during an outage leaves something behind
                    self._outage.wait(40)
                if not ended.is_set():
                    self._delete(guest)
            except FAILURES:
                self.done["failed"] += 1
                self.given_up += filter(None, [guest])
                ended.wait(5)
            # Some broken servers stay for the role to find, and the older ones are deleted as they are.
            if len(self.given_up) > _MOST_GIVEN_UP:
                with suppress(*FAILURES):
                    self._delete(self.given_up.pop(0))

    def _boot(self):
        free = "SELECT id FROM neutron.ports WHERE device_id = '' AND id IN %s"
        for row in SQL.query(free, ["", *(one.port for one in self._deleted)]):
            self.lab.call("neutron", "DELETE", f"/ports/{row['id']}")
        old = next(filter(self._can_be_reused, self._deleted), None)
        if old:
            self._deleted.remove(old)
            self.done["reuse a volume"] += 1
        volume = old.volume if old else self.lab.new_volume()
        guest = self.lab.start_guest(volume, earlier=(*old.earlier, old.uuid) if old else ())
        self.guests.append(guest)
        self.done["boot"] += 1
        return guest

    def _can_be_reused(self, guest):
        """A user trusts our release blindly. Nova's own local delete frees a volume under a guest, so not that one."""
        free = self.lab.volume_status(guest.volume) == "available"
        return free and (guest.uuid in self.released or not self.lab.running_on(guest.uuid))

    def _use(self, guest, ended):
        self.lab.reach(guest.uuid, "ACTIVE")
        for _ in range(self.random.randint(1, 4)):
            self._check(guest)
            if ended.is_set():
                return
            action = self.random.choice(
                [self.reboot, self.stop, self.pause, self.suspend, self.shelve, self.resize, self.migrate, self.attach]
            )
            action(guest.uuid)
            self.done[action.__name__] += 1
        self._check(guest)
        if self.random.random() < 0.25:
            self.lab.shelve(guest.uuid)

    def _check(self, guest):
        """Raise unless the guest works where Nova says. Otherwise the next action could start a second guest."""
        try:
            host = self.lab.writes(guest, timeout=30).host
        except LabError as error:
            print(error)
            self.silent.add(guest.uuid)
            raise
        if host != SQL.value("SELECT host FROM nova_cell1.instances WHERE uuid = %s", guest.uuid):
            raise LabError("The guest is not where Nova says.")

    def _delete(self, guest):
        self._deleted.append(guest)
        self.lab.delete(guest.uuid, wait=False)
        self.done["delete"] += 1

    def _there_and_back(self, uuid, there, status, back):
        self.lab.act(uuid, there, status)
        self.lab.wait_for_actions(uuid)
        self.lab.act(uuid, back, "ACTIVE")

    def reboot(self, uuid):
        self.lab.reboot(uuid)

    def stop(self, uuid):
        self._there_and_back(uuid, "os-stop", "SHUTOFF", "os-start")

    def pause(self, uuid):
        self._there_and_back(uuid, "pause", "PAUSED", "unpause")

    def suspend(self, uuid):
        self._there_and_back(uuid, "suspend", "SUSPENDED", "resume")

    def shelve(self, uuid):
        self._there_and_back(uuid, "shelve", "SHELVED_OFFLOADED", "unshelve")

    def resize(self, uuid):
        other = "small" if self.lab.server(uuid)["flavor"]["original_name"] == "tiny" else "tiny"
        self.lab.act(uuid, "resize", "VERIFY_RESIZE", {"flavorRef": other})
        self.lab.wait_for_actions(uuid)
        self.lab.act(uuid, self.random.choice(["confirmResize", "revertResize"]), "ACTIVE")

    def migrate(self, uuid):
        if self.lab.live_migrate(uuid) != "completed":
            raise LabError("The live migration failed.")

    def attach(self, uuid):
        self.lab.attach_volume(uuid, volume := self.lab.new_volume())
        self.lab.detach_volume(uuid, volume)
