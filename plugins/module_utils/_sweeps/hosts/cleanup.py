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
from ..._engine.nova_sweep import NovaSweep
from ..._engine.subject import HOST, PROVIDER, SERVER
from ..._engine.sweep import Request, Step
from ..._engine.target import Candidate
from ..._engine.verdict import Repair, Report, Verdict, with_names
from . import advice, aggregates, orphans, proof, retired
from .options import DOWN_FOR, REMOVE_HOSTS, RETIRED_HOSTS
from .records import ComputeHost, HostRecords, Node
from .target import HostTarget

_HOSTS_ROWS, _AGGREGATES, _MAPPING, _NAME, _SERVICE = "records", "aggregates", "mapping", "name", "service"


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
        self._everything = records = HostRecords(self.deployment, self.census)
        self.results["held_compute_nodes"] = ours.removed
        self.notes["archived"] = proof.archived_nodes(self.deployment, set(ours.removed) - records.nodes.keys())
        self.notes["renamed"] = {old: new.name for old, new in advice.new_names(records).items()}
        for uuid, (provider, _claims) in listed.items():
            name = provider.name.lower()
            suspect = uuid in ours.ours or records.live_by_name.get(name) or name in self._retired
            if suspect and uuid == provider.root and not records.is_live(uuid):
                self.notes["providers"][uuid] = provider.name
                yield Candidate(uuid, PROVIDER)
        for name, host in records.hosts.items():
            yield from (Candidate(name, resource) for resource in self._suspicions(host))
        yield from (Candidate(name, _AGGREGATES) for name in aggregates.outside(self.cloud, records, listed))
        self._check_spelling(records)

    def _of_server(self, uuid: str) -> Iterator[Candidate]:
        select = "SELECT LOWER(source_compute) FROM migrations WHERE instance_uuid = %s AND status = 'finished'"
        sources = {row[0] for cell in self.deployment.cells for row in cell.db.rows(select, [uuid]) if row[0]}
        self._everything = HostRecords(self.deployment, self.census, sources) if sources else None
        return (Candidate(source, uuid) for source in sources)

    def _suspicions(self, host: ComputeHost) -> Iterator[str]:
        yield from [_HOSTS_ROWS] * host.left_over
        yield from [_MAPPING] * bool(advice.unmapped(host))
        yield from [_NAME] * (host.name.lower() in self.notes["renamed"] or bool(advice.renamed_node(host)))
        yield from [_SERVICE] * bool(host.service and (not host.up or host.name.lower() in self._retired))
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
        records = self._everything or HostRecords(self.deployment, self.census)
        return {id_: self._target(id_, records) for id_ in ids}

    def look_again(self, targets: Collection[HostTarget]) -> Mapping[str, HostTarget]:
        names = {name for one in targets for name in (one.id, one.name) if name}
        names.update(node.host for one in targets if (node := self._archived(one.id)))
        names.update(node.uuid for one in targets for node in one.records.host(one.id).live_nodes if node.uuid)
        records = HostRecords(self.deployment, self.census, names)
        return {one.id: self._target(one.id, records) for one in targets}

    def _archived(self, uuid: str) -> Node | None:
        return proof.archived_node(self.deployment, uuid, self.notes["archived"].get(uuid))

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
        if target.alive:
            return None
        archived, is_back = self._archived(target.id), partial(self._is_back, target)
        return self._if_asked(orphans.verdict(self.cloud, target, archived, self._retired, is_back))

    def _of_host(self, resource: str, target: HostTarget, host: ComputeHost) -> Verdict | None:
        is_named, new_name = target.id in self._retired, self.notes["renamed"].get(target.id)
        if resource == _HOSTS_ROWS:
            return retired.verdict(self.context, target, partial(self._is_back, target), is_named=is_named)
        if resource == _AGGREGATES:
            return aggregates.verdict(self.cloud, host)
        if resource == _SERVICE:
            long_ago = Cutoff.from_age(self.options[DOWN_FOR.name], DOWN_FOR.name)
            return None if new_name else retired.of_service(host, long_ago, is_named=is_named)
        if resource == _NAME:
            return advice.renamed(host, target.records.host(new_name)) if new_name else advice.renamed_node(host)
        return advice.unmapped(host) if resource == _MAPPING else advice.stranded_resize(host, resource)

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
