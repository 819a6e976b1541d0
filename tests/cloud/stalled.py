"""Makes Nova itself leave a server stuck, in the lab with fake drivers or with real ones."""

from contextlib import contextmanager

import pytest

from tests.lab import services
from tests.lab.config import SPARE_HOST, SQL
from tests.lab.nova_faults import held_at, losing
from tests.lab.processes import LabError, wait_for

TWO_HOURS = 1 / 12


def ask(lab, uuid, action, arguments=None):
    lab.call("nova", "POST", f"/servers/{uuid}/action", {action: arguments})


def refused(lab, uuid, action, arguments=None):
    with pytest.raises(LabError, match=r": (400|404|409|500) "):
        ask(lab, uuid, action, arguments)


def reset(lab, uuid, state="active"):
    ask(lab, uuid, "os-resetState", {"state": state})


def lose(lab, uuid, method, action, arguments=None):
    with losing(method, uuid):
        ask(lab, uuid, action, arguments)


def state(uuid):
    (row,) = SQL.query("SELECT vm_state, task_state, host FROM nova_cell1.instances WHERE uuid = %s", uuid)
    return tuple(row.values())


def statuses(uuid):
    select = "SELECT status FROM nova_cell1.migrations WHERE instance_uuid = %s ORDER BY id"
    return [row["status"] for row in SQL.query(select, uuid)]


def summary(findings):
    """Return each server's action and outcome, or the kind and code of what is only reported."""
    return sorted(
        (
            one["instance_uuid"],
            *((one["kind"], one["reason_code"]) if one["action"] == "report" else (one["action"], one["outcome"])),
        )
        for one in findings
    )


def done(action, *uuids):
    return [(uuid, action, "done") for uuid in uuids]


@contextmanager
def source_down(lab):
    with services.stopped("compute1"), lab.host_down("compute1"), lab.spare_host():
        yield


def lose_evacuation(lab, uuid, host=SPARE_HOST):
    lose(lab, uuid, "rebuild_instance", "evacuate", {"host": host} if host else {})
    lab.wait_for_actions(uuid)


@contextmanager
def only_spare_host(lab):
    """The lab allows a resize on one host, so leave the scheduler no choice."""
    lab.set_service("compute1", status="disabled")
    try:
        with lab.spare_host():
            yield
    finally:
        lab.set_service("compute1", status="enabled")


def resize(lab, uuid):
    lab.act(uuid, "resize", "VERIFY_RESIZE", {"flavorRef": "small"})
    lab.wait_for_actions(uuid)


@contextmanager
def crash_at(method, uuid, host="compute1"):
    """Kill nova-compute when the block's request gets to this method, and start it again."""
    try:
        with held_at(method, uuid) as wait:
            yield
            wait()
            services.crash(host)
    finally:
        services.start(host)


def wait_until_idle(uuid):
    wait_for(lambda: not state(uuid)[1], f"the task of {uuid} to end")


def lose_detach(lab, uuid, volume):
    with losing("detach_volume", uuid):
        lab.call("nova", "DELETE", f"/servers/{uuid}/os-volume_attachments/{volume}", as_user=True)


def lose_attach(lab, uuid, volume):
    with losing("attach_volume", uuid):
        body = {"volumeAttachment": {"volumeId": volume}}
        lab.call("nova", "POST", f"/servers/{uuid}/os-volume_attachments", body, as_user=True)
    SQL.query(
        "UPDATE nova_cell1.block_device_mapping SET created_at = created_at - INTERVAL 2 HOUR, updated_at = created_at "
        "WHERE volume_id = %s",
        volume,
    )


def lose_spec(uuid):
    SQL.query("DELETE FROM nova_api.request_specs WHERE instance_uuid = %s", uuid)
