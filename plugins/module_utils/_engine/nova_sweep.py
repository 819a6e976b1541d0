"""Base classes for sweeps: NovaSweep has access to a Nova deployment, and ServerSweep has servers as its targets."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._base.budget import BUDGET
from .._base.host_names import is_host
from .._base.options import Option, Options, between
from .._base.reasons import Reason
from .._base.values import as_uuid, chunks
from .._cloud.cloud import Cloud
from .._db.deployment import Deployment
from .._db.throttle import Throttle
from .._nova.census import Census
from .._nova.evacuations import lost_evacuations
from .._nova.exclusions import EXCLUSIONS, Protection
from .._nova.instance import Instance
from .finding import Finding
from .fix import Fix
from .services import Services
from .subject import Reach
from .sweep import S, Sweep
from .target import Candidate
from .verdict import Decision, Facts, Removal

WORKERS = Option("workers", "int", 8, check=between(1, 32))


@dataclass(frozen=True)
class Context:
    deployment: Deployment
    census: Census
    services: Services
    options: Options
    throttle: Throttle

    @property
    def hold_down_hosts(self) -> bool:
        return bool(self.options["hold_down_hosts"])


class NovaSweep(Sweep[S]):
    def __init__(self, context: Context) -> None:
        super().__init__(context.deployment.selected)
        self.context = context
        self.deployment = context.deployment
        self.census = context.census
        self.services = context.services
        self.options = context.options
        self.protection = Protection.read(self.deployment, self.options, self.step.destroy_switch)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        step = vars(cls).get("step")
        if step and any(action.destroys for action in step.actions):
            switch = step.destroy_switch
            if not (switch and switch.default is False and switch.safer is min):
                raise TypeError(
                    f"Step {step.name} destroys, so it needs a destroy_switch with default False and safer=min."
                )
            if any(option not in step.options for option in (switch, *EXCLUSIONS)):
                raise TypeError(f"Step {step.name} destroys, so its options must include its switch and EXCLUSIONS.")

    @property
    def cloud(self) -> Cloud:
        return self.services.cloud()

    @property
    def reach(self) -> Reach | None:
        """Set if the run has a subject.

        The shared lists are then filtered, and `find` should filter its queries too.
        """
        return self.services.reach

    @property
    def workers(self) -> int:
        return int(self.options[WORKERS.name]) if WORKERS in self.step.options else 1

    def begin(self) -> None:
        self.deployment.require_every_cell()
        if self.step.purges and self.options["only"] != []:
            self.deployment.require_right_clock()
        if self.step.cloud:
            self.services.cloud()
            self.census.guests.known_down = self.services.down_hosts

    def why_not_destroy(self, target: S, facts: Facts, /) -> Reason | None:
        return self.protection.obstacle(target.id, (target.project_id, facts.project_id))

    def caution(self, finding: Finding) -> str | None:
        """Much advice ends in a start of nova-compute, which can destroy another server's guest on that host."""
        hosts = [*finding.hosts, *((finding.reason and finding.reason.hosts) or ())]
        if not any(hosts):
            return None
        for lost in self.services.shared("evacuations", partial(lost_evacuations, self.deployment)):
            if lost.server != finding.target.id and any(is_host(lost.source, host) for host in hosts):
                return lost.caution
        return None


class ServerSweep(NovaSweep[Instance]):
    def look_up(self, ids: Collection[str]) -> Mapping[str, Instance]:
        return self.census.take(ids)

    def look_again(self, targets: Collection[Instance]) -> Mapping[str, Instance]:
        return self.census.retake(targets)

    def target_id(self, text: str) -> str | None:
        return as_uuid(text)

    def not_alive(self, candidates: Iterable[Candidate]) -> Iterator[Candidate]:
        for some in chunks(candidates, 1000):
            BUDGET.check()
            alive = self.census.alive({candidate.target_id for candidate in some})
            yield from (candidate for candidate in some if candidate.target_id not in alive)

    def removal(
        self, decision: Decision, instance: Instance, fix: Fix, changes: Sequence[str], *, needed_by_guest: bool
    ) -> Removal:
        """Return the verdict for what a dead server has left in another service. Nova's API is its witness."""
        facts, action, obstacle = decision
        witness = partial(self._still_shown, instance.uuid)
        return Removal(
            facts._replace(changes=changes),
            action,
            fix,
            witness,
            obstacle,
            counted=True,
            needed_by_guest=needed_by_guest,
            proven=False,
        )

    def _still_shown(self, uuid: str) -> str | None:
        if self.cloud.nova.server_is_gone(uuid):
            return None
        return (
            "Nova's databases say that the server is gone, but its API still shows it. Nothing is removed while they "
            "disagree. Check that the database URLs lead to the databases that Nova uses."
        )


SweepClass = type[NovaSweep[Any]]
