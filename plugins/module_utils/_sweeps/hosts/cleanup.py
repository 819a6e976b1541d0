"""Removes what removed compute hosts left in Placement and in Nova's databases.

It also reports problems with hosts that the operator must fix.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, partial

from ..._base.host_names import is_host, short_name
from ..._base.naming import named
from ..._base.reasons import Code, Reason
from ..._base.times import Cutoff
from ..._base.values import as_uuid
from ..._engine.compute_nodes import Providers
from ..._engine.fix import remote_fix
from ..._engine.nova_sweep import NovaSweep
from ..._engine.subject import HOST, PROVIDER, SERVER
from ..._engine.sweep import Request, Step
from ..._engine.target import Candidate
from ..._engine.verdict import Decision, Removal, Repair, Report, Verdict, Witness, with_names
from . import advice, aggregates, orphans, proof, reading, retired, writes
from .advice import Waiting
from .options import DOWN_FOR, REMOVE_HOSTS, RETIRED_HOSTS
from .orphans import OrphanedProvider
from .provider_trees import ProviderTree
from .records import ComputeHost, HostRecords, HostTarget, Node
from .retired import LeftOverHost
from .writes import Rows

_RECORDS, _AGGREGATES, _MAPPING, _NAME, _SERVICE = "records", "aggregates", "mapping", "name", "service"


class HostCleanup(NovaSweep[HostTarget]):
    """A target's id is a resource provider's UUID, or a host's name in lower case."""

    step = Step(
        "host_cleanup",
        module="nova_host_cleanup",
        title="Remove the records of removed compute hosts",
        actions=(orphans.REMOVE, retired.REMOVE, aggregates.ADD),
        kinds=(
            "removed_host",
            "blocking_provider",
            "missing_aggregates",
            "orphaned_provider",
            "renamed_host",
            "retired_host_in_use",
            "stranded_resize",
            "unmapped_host",
            "unused_service",
        ),
        cloud=True,
        lists=("providers",),
        options=(REMOVE_HOSTS, RETIRED_HOSTS, DOWN_FOR),
        request=Request(REMOVE_HOSTS, "the host or the node was removed permanently, or was reinstalled"),
    )
    _everything: HostRecords | None = None

    @cached_property
    def _retired(self) -> set[str]:
        return {name.strip().lower() for name in self.options[RETIRED_HOSTS.name] or ()} - {""}

    def find(self) -> Iterator[Candidate]:
        self.notes.update(providers={}, archived={}, renamed={})
        if self.reach and self.reach.subject.type not in (HOST, PROVIDER):
            yield from self._of_server(self.reach.subject.id) if self.reach.subject.type == SERVER else ()
            return
        listed, ours = self.services.providers(), Providers.read(self.deployment, self.services)
        self._everything = records = reading.host_records(self.deployment, self.census)
        self.results["held_compute_nodes"] = ours.removed
        self.notes["archived"] = reading.archived_nodes(self.deployment, set(ours.removed) - records.nodes.keys())
        self.notes["renamed"] = {old: new.name for old, new in advice.new_names(records).items()}
        for uuid, (provider, _claims) in listed.items():
            name = provider.name.lower()
            suspect = uuid in ours.ours or records.live_by_name.get(name) or name in self._retired
            if suspect and uuid == provider.root and not records.is_live(uuid):
                self.notes["providers"][uuid] = provider.name
                yield Candidate(uuid, PROVIDER)
        for name, host in records.hosts.items():
            yield from (Candidate(name, resource) for resource in self._suspicions(host))
        yield from (Candidate(name, _AGGREGATES) for name in reading.outside_aggregates(self.cloud, records, listed))
        self._check_spelling(records)

    def _of_server(self, uuid: str) -> Iterator[Candidate]:
        select = "SELECT LOWER(source_compute) FROM migrations WHERE instance_uuid = %s AND status = 'finished'"
        sources = {row[0] for cell in self.deployment.cells for row in cell.db.rows(select, [uuid]) if row[0]}
        self._everything = reading.host_records(self.deployment, self.census, sources) if sources else None
        return (Candidate(source, uuid) for source in sources)

    def _suspicions(self, host: ComputeHost) -> Iterator[str]:
        name = host.name.lower()
        if host.left_over:
            yield _RECORDS
        if advice.unmapped(host):
            yield _MAPPING
        if name in self.notes["renamed"] or advice.renamed_node(host):
            yield _NAME
        if host.service and (not host.up or name in self._retired):
            yield _SERVICE
        yield from (move.server for move in host.moves if move.awaits_confirmation and not host.service)

    def _check_spelling(self, records: HostRecords) -> None:
        """Warn about a name in `retired_hosts` that looks like a misspelling of a host with leftover records.

        A name that matches nothing gets no warning, because an earlier run may have removed that host.
        """
        near: dict[str, list[tuple[str, ComputeHost]]] = defaultdict(list)
        for name, host in records.hosts.items():
            if host.left_over and name not in self._retired:
                for known in (name, *(node.name for node in host.live_nodes)):
                    near[short_name(known)].append((known, host))
        for name in sorted(self._retired - records.hosts.keys()):
            if meant := next((one for known, one in near.get(short_name(name), ()) if is_host(name, known)), None):
                self.warnings.append(
                    f"{named(RETIRED_HOSTS.name)}: Nova has no host {name}, so this entry matches none of its hosts. "
                    f"Did you mean {meant.name}? If so, correct the name and run again."
                )

    def target_id(self, text: str) -> str | None:
        return text.strip().lower()

    def look_up(self, ids: Collection[str]) -> Mapping[str, HostTarget]:
        if not ids:
            return {}
        records = self._everything or reading.host_records(self.deployment, self.census)
        return {id_: self._target(id_, records) for id_ in ids}

    def look_again(self, targets: Collection[HostTarget]) -> Mapping[str, HostTarget]:
        names = {name for one in targets for name in (one.id, one.name) if name}
        names.update(node.host for one in targets if (node := self._archived(one.id)))
        names.update(node.uuid for one in targets for node in one.records.host(one.id).live_nodes if node.uuid)
        records = reading.host_records(self.deployment, self.census, names)
        return {one.id: self._target(one.id, records) for one in targets}

    def _archived(self, uuid: str) -> Node | None:
        return reading.archived_node(self.deployment, uuid, self.notes["archived"].get(uuid))

    def _target(self, id_: str, records: HostRecords) -> HostTarget:
        if id_ in records.hosts or not as_uuid(id_):
            host = records.host(id_)
            return HostTarget(HOST, id_, host.name, host.cell, bool(host.service), records)
        name = self.notes["providers"].get(id_)
        nodes = (*records.nodes.get(id_, ()), self._archived(id_), *records.live_by_name.get((name or "").lower(), ()))
        cell = next((node.cell for node in nodes if node), None)
        return HostTarget(PROVIDER, id_, name, cell, records.is_live(id_), records)

    def judge(self, candidate: Candidate, target: HostTarget) -> Verdict | None:
        if target.type == HOST:
            host = target.records.host(target.id)
            return with_names(self._if_asked(self._of_host(candidate.resource, target, host)), hosts=[host.name])
        return None if target.alive else self._if_asked(self._of_provider(target))

    def _of_provider(self, target: HostTarget) -> Verdict | None:
        placement, records = self.cloud.placement, target.records
        if not (tree := reading.provider_tree(placement, [target.id])).members:
            return None
        namesakes = records.live_by_name.get(tree.members[0].name.lower(), ())
        unregistered = next((node for node in namesakes if node.uuid and not placement.providers(uuid=node.uuid)), None)
        evidence = proof.find(records, target.id, self._archived(target.id), unregistered)
        found = orphans.decide(OrphanedProvider(records, tree, evidence, self._retired, self.cloud.shares_placement))
        if not isinstance(found, Decision):
            return found
        return self._removal(found, target, tree, [], partial(writes.node_witness, self.cloud, target.id))

    def _of_host(self, resource: str, target: HostTarget, host: ComputeHost) -> Verdict | None:
        if resource == _RECORDS:
            return self._of_left_over(target, host)
        if resource == _AGGREGATES:
            return self._of_aggregates(host)
        if resource not in (_SERVICE, _NAME):
            return advice.unmapped(host) if resource == _MAPPING else advice.stranded_resize(host, resource)
        idle = host.service and not (host.up or host.servers)
        waiting = reading.waiting_for(host, host.service.cell) if host.service and idle else Waiting()
        new_name = self.notes["renamed"].get(target.id)
        if resource == _NAME:
            return (
                advice.renamed(host, target.records.host(new_name), waiting) if new_name else advice.renamed_node(host)
            )
        long_ago = Cutoff.from_age(self.options[DOWN_FOR.name], DOWN_FOR.name)
        return None if new_name else retired.of_service(host, long_ago, waiting, is_named=target.id in self._retired)

    def _of_left_over(self, target: HostTarget, host: ComputeHost) -> Verdict | None:
        is_named = target.id in self._retired
        tree = reading.provider_tree(self.cloud.placement, retired.own_nodes(target.records, host) if is_named else ())
        found = retired.decide(LeftOverHost(host, tree, self.census.hypervisors, is_named, reading.ironic_heir(host)))
        if not isinstance(found, Decision):
            return found
        rows, witness = writes.rows_of(self.deployment, host), partial(writes.service_witness, self.cloud, target.id)
        return self._removal(found, target, tree, rows, witness) if rows else None

    def _removal(
        self, found: Decision, target: HostTarget, tree: ProviderTree, rows: Rows, witness: Witness
    ) -> Removal:
        fix = writes.removal(self.cloud.placement, tree.members, rows, partial(self._is_back, target))
        return Removal(
            found.facts, found.action, fix, witness, found.obstacle, counted=True, needed_by_guest=False, proven=True
        )

    def _of_aggregates(self, host: ComputeHost) -> Repair | None:
        node, placement = host.own_node, self.cloud.placement
        if not (node and (before := placement.aggregates(node))):
            return None
        missing = aggregates.missing_from(host, before["aggregates"])
        if not (found := aggregates.decide(host, missing)):
            return None
        fix = remote_fix({"provider": node, **before}, partial(placement.add_aggregates, node, before, missing))
        witness = partial(writes.aggregates_witness, self.cloud, host.name, missing)
        return Repair(found.facts, found.action, fix, witness, found.obstacle, counted=True)

    def _is_back(self, target: HostTarget) -> bool:
        return self.look_again([target])[target.id].alive

    def _if_asked(self, verdict: Verdict | None) -> Verdict | None:
        if not verdict or isinstance(verdict, Report) or self.options[REMOVE_HOSTS.name]:
            return verdict
        why = verdict.obstacle or Reason(
            Code.NOT_ASKED,
            f"This fix is switched off, so the problem remains. Set {named(REMOVE_HOSTS.name)} to true if you want it.",
        )
        return Report(verdict.facts, why, isinstance(verdict, Repair))
