"""When a module takes its controller for gone. The tests on MariaDB kill real controllers."""

import os
import time

from ansible_collections.stacktidy.cleanup.plugins.module_utils._ansible.leash import Leash
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.naming import HEARTBEAT

from tests.unit.facts import table


@table(("beats", "gone"), {"silent": (False, True), "alive": (True, False)})
def test_controller_is_gone_after_a_minute_without_a_heartbeat(tmp_path, monkeypatch, beats, gone):
    (heartbeat := tmp_path / "heartbeat").touch()
    monkeypatch.setenv(HEARTBEAT, str(heartbeat))
    leash, start = Leash(None), time.monotonic()
    assert leash._why_gone() is None
    if beats:
        os.utime(heartbeat, (1, 1))
    monkeypatch.setattr(time, "monotonic", lambda: start + 61)
    assert bool(leash._why_gone()) == gone
