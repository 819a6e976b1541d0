"""Tells the story of a project or of a server group. It does no I/O."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .._base.reasons import needs_person
from .._base.result import counted, some_of
from .._cloud.shapes import Amounts, Quota
from .words import CINDER, NEUTRON, PLACEMENT, Answer, Chapter, Owners, T, Trouble, items, listed, titled

NOVA = "Nova"
_SOFT_DELETED = "soft-delete"


class ProjectServer(NamedTuple):
    """A server that is alive."""

    uuid: str
    name: str | None
    state: str | None
    host: str | None = None
    user_id: str | None = None
    vcpus: int | None = 0
    memory_mb: int | None = 0

    @property
    def counts(self) -> bool:
        """Whether Nova counts it for a quota or a group."""
        return self.state != _SOFT_DELETED

    def __str__(self) -> str:
        return f"{titled(self.name, self.uuid)}, {self.state}, on {self.host or 'no host'}"


class Thing(NamedTuple):
    id: str
    name: str | None
    size_gb: int = 0


Stock = Mapping[str, Sequence[Thing]]
"""What a service has of a project, by kind."""


class ProjectFacts(NamedTuple):
    id: str
    exists: Answer[bool]
    servers: Answer[ProjectServer]
    groups: Answer[Thing] = ()
    dead: Answer[str] = ()
    """The state of each server that is not alive."""
    holds: Answer[str] = ()
    stock: Mapping[str, Answer[Stock]] = {}
    quotas: Mapping[str, Answer[Mapping[str, Quota]]] = {}
    allocated: Answer[Amounts] = ()


class GroupFacts(NamedTuple):
    uuid: str
    name: str | None
    project_id: str | None
    policy: str | None
    per_host: int
    members: Answer[ProjectServer]
    gone: int = 0
    limit: Answer[int] = ()
    hosts: Answer[str] = ()
    """The compute hosts that are up and enabled."""


def project(facts: ProjectFacts, owners: Owners) -> Chapter:
    name, is_deleted = owners.names.get(("project", facts.id)), list(items(facts.exists)) == [False]
    chapter = Chapter(
        f"Project {titled(name, facts.id)}{' is not in Keystone, so it was deleted' if is_deleted else ''}.", name
    )
    if isinstance(facts.exists, str):
        chapter.say("Keystone", facts.exists, lambda _exists: ())
    by_state = defaultdict(list)
    for one in items(facts.servers):
        by_state[one.state].append(titled(one.name, one.uuid))
    chapter.say("Live servers", _whole(facts.servers), lambda some: [f"{len(some):,}"])
    for state, names in sorted(by_state.items(), key=lambda pair: str(pair[0])):
        chapter.says[f"In state {state}"] = f"{len(names):,}: {listed(names)}."
    chapter.say(
        "Deleted servers",
        _whole(facts.dead),
        lambda some: (f"{n:,} {state}" for state, n in Counter(some).items()),
        "none",
    )
    chapter.say("Holds", facts.holds, lambda text: [text], "none")
    if broken := by_state.get("error"):
        chapter.troubles.append(Trouble(f"In ERROR: {counted(len(broken), 'server')}.", "Explain each of them."))
    if is_deleted:
        _add_remains(chapter, facts)
    else:
        _add_quotas(chapter, facts)
    return chapter


def _whole(answer: Answer[T]) -> Answer[Sequence[T]]:
    return answer if isinstance(answer, str) else [answer]


def _add_remains(chapter: Chapter, facts: ProjectFacts) -> None:
    lists = {
        "servers in Nova": list(map(str, items(facts.servers))),
        "server groups in Nova": _titles(items(facts.groups)),
    }
    for service, answer in facts.stock.items():
        if isinstance(answer, str):
            chapter.say(service, answer, list)
        lists.update({f"{kind} in {service}": _titles(some) for stock in items(answer) for kind, some in stock.items()})
    for quotas in items(facts.quotas.get(NEUTRON, ())):
        if count := quotas.get("security_group", Quota(0, 0)).used:
            lists["security groups in Neutron"] = [
                f"{count:,}. To see them: openstack security group list --project {facts.id}"
            ]
    chapter.lists = {f"Left: {what}": some for what, some in lists.items() if some}
    if chapter.lists:
        text = "The project is deleted, but what is listed above is still there, and nobody can log in to remove it."
        chapter.hints.append(needs_person(f"{text} No run deletes it, so an admin must."))


def _titles(things: Sequence[Thing]) -> list[str]:
    return [f"{titled(one.name, one.id)}{f', {one.size_gb:,} GiB' if one.size_gb else ''}" for one in things]


def _add_quotas(chapter: Chapter, facts: ProjectFacts) -> None:
    real = _really_there(facts)
    for service, answer in facts.quotas.items():
        if isinstance(answer, str):
            chapter.say(f"{service}'s quota", answer, list)
        pairs = [(key, quotas[key], n) for quotas in items(answer) for key, n in real[service].items() if key in quotas]
        if pairs:
            chapter.lists[f"{service}'s quota"] = [
                f"{key}: {quota.used:,} used of {'no limit' if quota.limit < 0 else f'{quota.limit:,}'}. Really there: "
                f"{'not checked' if there is None else f'{there:,}'}."
                for key, quota, there in pairs
            ]
        chapter.troubles += _quota_troubles(facts, service, pairs)
    chapter.say(
        PLACEMENT, facts.allocated, lambda used: (f"{n:,} {key}" for key, n in sorted(used.items())), "no allocation"
    )


def _really_there(facts: ProjectFacts) -> dict[str, dict[str, int | None]]:
    servers = [one for one in items(facts.servers) if one.counts]
    cinder, neutron = (next(iter(items(facts.stock.get(name, ()))), None) for name in (CINDER, NEUTRON))
    nova = {
        "instances": len(servers),
        "cores": sum(one.vcpus or 0 for one in servers),
        "ram": sum(one.memory_mb or 0 for one in servers),
        "server_groups": len(items(facts.groups)),
    }

    def count(stock: Stock | None, kind: str) -> int | None:
        return None if stock is None else len(stock[kind])

    sizes = None if cinder is None else sum(one.size_gb for kind in ("volumes", "snapshots") for one in cinder[kind])
    return {
        NOVA: {key: None if isinstance(facts.servers, str) else n for key, n in nova.items()},
        CINDER: {"volumes": count(cinder, "volumes"), "snapshots": count(cinder, "snapshots"), "gigabytes": sizes},
        NEUTRON: {key: count(neutron, f"{key}s") for key in ("port", "floatingip", "network", "subnet", "router")},
    }


def _quota_troubles(
    facts: ProjectFacts, service: str, pairs: Sequence[tuple[str, Quota, int | None]]
) -> Iterator[Trouble]:
    # Cinder can be told to leave snapshots out of gigabytes, so only too high a count is sure to be wrong.
    if drifted := [key for key, quota, there in pairs if there is not None and quota.used > there]:
        text = f"{service}'s quota counts more than is really there: {', '.join(drifted)}."
        if service == CINDER:
            command = f"cinder-manage quota sync --project-id {shlex.quote(facts.id)}"
            yield Trouble(
                text,
                "If no backup or migration of a volume is under way, run on Cinder's host:",
                command,
                unknown_to_steps=True,
            )
        else:
            yield Trouble(
                text,
                "If no request is under way, compare the project's allocations with its servers."
                if service == NOVA
                else "",
            )
    if full := [key for key, quota, _there in pairs if 0 < quota.limit <= quota.used and key not in drifted]:
        idle = " Servers that are in ERROR, stopped or shelved count too." if service == NOVA else ""
        yield Trouble(
            f"{service}'s quota is used up: {', '.join(full)}.{idle}", "Delete something, or raise the quota."
        )


def group(facts: GroupFacts, owners: Owners) -> Chapter:
    chapter = Chapter(f"Server group {titled(facts.name, facts.uuid)} has the policy {facts.policy}.", facts.name)
    members = [one for one in items(facts.members) if one.counts]
    chapter.facts.append(f"It belongs to {owners.words('project', facts.project_id)}.")
    chapter.say("Members that fill it", _whole(facts.members), lambda _all: [f"{len(members):,}"])
    if idle := facts.gone + len(items(facts.members)) - len(members):
        chapter.facts.append(f"It also lists {counted(idle, 'deleted server')}, which Nova does not count.")
    chapter.say(
        "Quota of members for each user", facts.limit, lambda limit: ["no limit" if limit < 0 else f"{limit:,}"]
    )
    if members:
        chapter.lists["Members"] = list(map(str, members))
    for limit in items(facts.limit):
        if full := [str(user) for user, n in Counter(one.user_id for one in members).items() if 0 <= limit <= n]:
            text = f"The group is full for user {some_of(full)}. Members that are in ERROR or shelved count too."
            chapter.troubles.append(Trouble(text, "Delete a member, or raise the quota server_group_members."))
    chapter.troubles += _no_host(facts, Counter(one.host.lower() for one in members if one.host))
    if broken := [one.uuid for one in members if one.state == "error"]:
        chapter.troubles.append(Trouble(f"Members in ERROR: {some_of(broken)}.", "Explain each of them."))
    return chapter


def _no_host(facts: GroupFacts, taken: Counter[str]) -> Iterator[Trouble]:
    if isinstance(facts.hosts, str) or not taken:
        return
    if facts.policy == "anti-affinity" and all(taken[host] >= facts.per_host for host in facts.hosts):
        text = "Every host that is up and enabled already has a member, so a new member or a move finds no valid host."
        yield Trouble(text, "Delete a member, or add a host.")
    if facts.policy == "affinity" and taken.keys().isdisjoint(facts.hosts):
        yield Trouble(
            f"All members must run on {min(taken)}, which is down or disabled. So a new one finds no valid host."
        )
