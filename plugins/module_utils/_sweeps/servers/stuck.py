"""Reports live servers that are stuck or have waited for weeks, and repeats a failed delete if the operator asks."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from ..._base.options import Option
from ..._base.reasons import Reason, needs_person
from ..._base.times import now
from ..._cloud.service import CloudError
from ..._db.deployment import CELL0_UUID, Cell
from ..._engine import sight
from ..._engine.fix import Stage
from ..._engine.sweep import Request, Step
from ..._engine.target import Candidate
from ..._engine.verdict import Report, Verdict
from ..._nova.exclusions import EXCLUSIONS
from ..._nova.history import rows_of
from ..._nova.instance import LIVE, Instance
from ..live.neighbours import Neighbours
from ..live.rules import Cure
from ..live.server import Server
from ..live.server_rows import mark_now, require_unchanged, unchanged
from ..live.sweep import LiveSweep
from . import advice, rules, taken_over, waiting
from .rules import FINISH, LastFailure, Stuck
from .waiting import FAILED_BUILD, LONG, OLD_RESIZE, OVERDUE

_FINISH_DELETES = Option(
    "finish_deletes",
    "bool",
    False,
    role="Delete a server again if its delete has failed. Setting O(nova_cleanup_repair_live) never turns this on.",
    safer=min,
)
_WAIT_SECONDS, _POLL_SECONDS = 30, 0.25
_LONGEST_ERROR = 300
_WAITING = "waiting"


class StuckServers(LiveSweep[None]):
    step = Step(
        "stuck_servers",
        module="nova_stuck_server_cleanup",
        title="Look for stuck servers",
        actions=(FINISH,),
        kinds=("stuck_server", "failed_delete", OLD_RESIZE, OVERDUE, FAILED_BUILD),
        cloud=True,
        options=(_FINISH_DELETES, *EXCLUSIONS),
        destroy_switch=_FINISH_DELETES,
        request=Request(_FINISH_DELETES, "the server's owner still wants it deleted"),
        after_repairs=True,
    )

    def find(self) -> list[Candidate]:
        return self.deployment.gather(self._find_in)

    def _find_in(self, cell: Cell) -> Iterator[Candidate]:
        owner = cell.schema.as_in("instance_actions", "instance_uuid", "instances.uuid")
        last = f"(SELECT action FROM instance_actions a WHERE a.instance_uuid = {owner} ORDER BY a.id DESC LIMIT 1)"
        where = f"task_state IS NOT NULL OR vm_state = 'building' OR (vm_state = 'error' AND {last} = 'delete')"
        yield from (Candidate(uuid, uuid) for uuid, _host in self.live_rows(cell, "host", where))
        long_ago = f"COALESCE(updated_at, created_at) < '{(now() - LONG).isoformat(' ', 'seconds')}'"
        where = (
            f"vm_state = 'error' AND {long_ago}"
            if cell.uuid == CELL0_UUID
            else "vm_state IN ('resized', 'soft-delete')"
        )
        yield from (Candidate(uuid, _WAITING) for uuid, _host in self.live_rows(cell, "host", where))

    def study(self, suspects: Collection[tuple[Candidate, Instance]]) -> None:
        resized = (one for _candidate, one in suspects if one.alive and one.row and one.row.vm_state == "resized")
        self._moves = rows_of(resized, "migrations", "id, status, COALESCE(updated_at, created_at)")

    def judge(self, candidate: Candidate, instance: Instance) -> Verdict | None:
        if candidate.resource != _WAITING:
            return super().judge(candidate, instance)
        if not (instance.state == LIVE and instance.row):
            return None
        moves = self._moves[instance.uuid]
        _id, status, changed = max(moves, default=(0, None, None))
        if stuck := waiting.without_a_resize(instance.uuid, instance.row, [one[1] for one in moves], changed):
            return stuck
        interval = self.deployment.config.get("DEFAULT", "reclaim_instance_interval") or ""
        seconds = int(interval) if re.fullmatch("[0-9]{1,9}", interval) else 0
        return waiting.decide(instance.uuid, instance.row, changed if status == "finished" else None, seconds)

    def leaves(self, instance: Instance, server: Server) -> bool:
        return not server.task and super().leaves(instance, server)

    def waits_for_rollback(self, server: Server) -> bool:
        return not server.task  # a stuck task must be fixed before the rollback, so report the task now

    def settles_doubt(self, found: Cure[None] | Report) -> bool:
        """The advice for a stuck resize saves its disks, and no other step gives any while the task is set."""
        return str((found.facts.details or {}).get("task_state")).startswith("resize_")

    def diagnose(self, candidate: Candidate, near: Neighbours) -> Cure[None] | Report | None:
        server = near.server
        stuck = Stuck(
            server, near.hosts, _outcome(server), protected=self.protection.why(server.uuid, None), history=near.history
        )
        if rules.has_failed_delete(server, stuck.failure):
            stuck = stuck._replace(harm=self._harm_of_delete(near))
        elif "deleting" in (server.task or ""):
            try:
                stuck = stuck._replace(harm=self._harm_of_delete(near))
            except CloudError as error:  # this failure may also be why the delete is stuck
                text = f"Its ports and volumes could not be checked, so fix this error first and run again: {error}"
                stuck = stuck._replace(harm=needs_person(text))
        if advice.ends_in_a_reboot(server):
            stuck = stuck._replace(reboot_danger=advice.danger_of_reboot(server, near.devices, _attached(near)))
        return rules.decide(stuck)

    def _harm_of_delete(self, near: Neighbours) -> Reason | None:
        ports = [self.cloud.neutron.port(entry["id"]) for entry in near.cache]
        if not all(ports):
            self.services.require_sight(sight.require_neutron)
        disks = [(device, near.volume(device.volume_id)) for device in near.devices]
        return taken_over.objection(near.server, ports, disks)

    def stages(self, near: Neighbours, writes: None) -> Sequence[Stage]:
        return [
            Stage(partial(self._delete, near.server), "Nova has not been asked to delete the server."),
            Stage(partial(_wait, near.server), "Nova was asked to delete the server."),
        ]

    def _delete(self, server: Server) -> None:
        require_unchanged(server)
        try:
            self.cloud.nova.delete_server(server.uuid)
        except CloudError:
            if unchanged(server):  # if the server has changed, Nova got the request and only its answer was lost
                raise


def _attached(near: Neighbours) -> list[str] | None:
    try:
        return [one["id"] for one in near.attachments]
    except CloudError:  # this Cinder failure may also be why the server is stuck
        return None


def _outcome(server: Server) -> LastFailure:
    action, db = server.mark.action, server.cell.db
    if not action:
        return LastFailure(None, None)
    failed = "SELECT MAX(finish_time) FROM instance_actions_events WHERE action_id = %s AND result = 'Error'"
    faults = db.rows(
        "SELECT message FROM instance_faults WHERE instance_uuid = %s AND created_at >= %s ORDER BY id DESC LIMIT 1",
        [server.uuid, action.began],
    )
    error = " ".join(faults[0][0].split())[:_LONGEST_ERROR] if faults and faults[0][0] else None
    return LastFailure(db.rows(failed, [action.id])[0][0], error)


def _wait(server: Server) -> None:
    """Wait a short time for the delete, and raise an error if it fails again.

    A slower delete continues after we stop waiting. If it gets stuck, a later run reports the server.
    """
    end = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < end:
        state = mark_now(server).state
        if state.deleted or state.vm_state == "soft-delete":
            return
        if state.vm_state == "error" and not state.task_state:
            raise CloudError(
                "The delete has failed again, so the server is still in ERROR. To see the cause, run: "
                f"openstack server show {server.uuid}"
            )
        time.sleep(_POLL_SECONDS)
