"""The role repairs live servers again and again, with every minimum age set to 0, while users keep Nova busy."""

import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.commands import NO_CA_BUNDLE, ansible, passed, report
from tests.lab.config import NOVA_CONF, SQL
from tests.lab.processes import wait_for
from tests.lab.services import LOW_PAGE_LIMIT
from tests.lab.tenant import Tenant

ACTIONS, USERS = 500, 3
FAILURES = (
    "SELECT action_id, event FROM nova_cell1.instance_actions_events WHERE result = 'Error' UNION ALL "
    "SELECT id, status FROM nova_cell1.migrations WHERE status IN ('error', 'failed')"
)


class User(Tenant):
    """A simulated user. Each action checks its own result, and raises if Nova failed to carry it out."""

    def __init__(self, seed):
        super().__init__()
        self.random, self.done, self.broken = random.Random(seed), Counter(), set()

    def live(self, enough):
        while not enough():
            self.uuid, self.data, self.flavor = self.boot(self.volume(), nova_ports=1), [], "tiny"
            self.done["boot"] += 1
            for _ in range(12):
                name = self.random.choice(["attach", "detach", "shelve_for_a_moment", "resize", "migrate"])
                name = "attach" if name == "detach" and not self.data else name
                name = "detach" if name == "attach" and len(self.data) == LOW_PAGE_LIMIT - 1 else name
                getattr(self, name)()
                self.done[name] += 1
                self.check()
            self.delete(self.uuid)
            self.done["delete"] += 1

    def volume(self):
        return self.new_volume(kind=self.random.choice([None, "rbd"]))

    def attach(self):
        self.data.append(self.volume())
        self.attach_volume(self.uuid, self.data[-1])

    def detach(self):
        self.detach_volume(self.uuid, volume := self.data.pop())
        assert self.volume_status(volume) == "available"

    def shelve_for_a_moment(self):
        self.shelve(self.uuid)
        self.act(self.uuid, "unshelve", "ACTIVE")

    def resize(self):
        other = "small" if self.flavor == "tiny" else "tiny"
        self.act(self.uuid, "resize", "VERIFY_RESIZE", {"flavorRef": other})
        self.wait_for_actions(self.uuid)
        ending = self.random.choice(["confirmResize", "revertResize"])
        self.act(self.uuid, ending, "ACTIVE")
        self.flavor = other if ending == "confirmResize" else self.flavor

    def migrate(self):
        assert self.live_migrate(self.uuid) == "completed"

    def check(self):
        self.wait_for_actions(self.uuid)
        assert SQL.query(FAILURES) == []
        disks = self.disks(self.uuid)
        assert len(disks) == len(self.data) + 1
        for volume, attachment in disks.items():
            assert [one["id"] for one in self.attachments(volume)] == [attachment]
        assert list(self.claims(self.uuid)) == [self.provider(self.server(self.uuid)["OS-EXT-SRV-ATTR:host"])]

    def suffer(self, enough):
        """Breaks one server again and again, so that the repair modules have work while the other users act."""
        uuid = self.boot(volume := self.new_volume(kind="rbd"))
        self.broken.add(uuid)
        while not enough():
            self.lose_attachment(volume)
            self.call("placement", "DELETE", f"/allocations/{uuid}")
            wait_for(
                lambda: enough() or (self.volume_status(volume) == "in-use" and self.claims(uuid)), "a repair", 300
            )


@pytest.mark.extra
def test_no_action_fails_and_no_healthy_server_is_changed(lab, tmp_path):
    users, victim, stop = [User(seed) for seed in range(USERS)], User(USERS), threading.Event()
    ages = {f"{step}_older_than": "0" for step in ("sweep", "archive", "purge")}
    settings = {"nova_config": [NOVA_CONF], "cloud": "service", "state_dir": tmp_path, "repair_live": True, **ages}
    variables = {f"nova_cleanup_{name}": value for name, value in settings.items()}

    def enough():
        return stop.is_set() or sum(user.done.total() for user in users) >= ACTIONS

    findings, runs = [], 0
    with lab.spare_host(), ThreadPoolExecutor(USERS + 1) as pool:
        work = [*(pool.submit(user.live, enough) for user in users), pool.submit(victim.suffer, enough)]
        try:
            while not all(one.done() for one in work) and not any(one.done() and one.exception() for one in work):
                passed(ansible("ansible-playbook", "stacktidy.cleanup.run", variables=variables, **NO_CA_BUNDLE))
                findings += report(tmp_path)["findings"]
                runs += 1
        finally:
            stop.set()
        for one in work:
            one.result()
    done = sum((user.done for user in users), Counter())
    ours = [one for one in findings if one["instance_uuid"] in victim.broken]
    others = [one for one in findings if one not in ours and one["instance_state"] in ("live", "building")]
    print(f"{done.total()} actions {dict(done)}, {runs} runs, {len(ours)} findings of the broken server")
    print("Of healthy servers:", dict(Counter((one["step"], one["kind"], one["outcome"]) for one in others)))
    assert done.total() >= ACTIONS
    assert len(done) == 7
    assert {one["action"] for one in ours if one["outcome"] == "done"} == {"reattach_volume", "restore_allocation"}
    assert [one for one in others if one["outcome"] != "skipped"] == []
