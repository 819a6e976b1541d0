"""Groups a play's hosts by deployment, and divides each deployment's cells among its hosts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from .._base.options import Settings
from .._db.deployment import same_deployment
from .._steps.table import setting
from .keeping import keeping_more

Looks = list[object]
"""What a host's variables say about its deployment: the label and the config files."""


@dataclass(frozen=True)
class PlayHost:
    name: str
    started: str
    steps: list[str]
    """The steps that the host's tags and switches pick."""
    settings: Settings
    """The host's settings, without those for the databases and the cloud, because they contain passwords."""
    check_mode: bool = False
    label: str | None = None
    """The deployment's name according to the host's variables."""
    looks: Looks = field(default_factory=list)
    """Taken only from inventory and extra variables, so that it can be compared with that of an absent host."""
    absent: dict[str, Looks] = field(default_factory=dict)
    """The play's hosts that are not in this batch."""
    dropped: list[str] = field(default_factory=list)
    """The absent hosts that have failed or could not be reached."""
    config: list[str] | None = None
    address: str | None = None
    """The API database's address, if the config is readable. It is used to group a host that cannot connect."""
    problems: list[str] = field(default_factory=list)
    """Mistakes in the host's variables. Any mistake stops the whole deployment."""
    notes: list[str] = field(default_factory=list)
    identity: list[str] | None = None
    failure: str | None = None
    """Why the host could not read its API database."""
    unreachable: bool = False
    hypervisors: list[str] = field(default_factory=list)
    """The inventory hosts that this host's nova_cleanup_hypervisors names."""
    names: list[str | None] = field(default_factory=list)
    """What its variables call its deployment: the name, and the region."""
    only_discards: bool = False
    """Whether the tags pick the archive only for the rows that it deletes permanently."""
    policy: Settings = field(default_factory=dict)


@dataclass(frozen=True)
class Group:
    """The hosts of one deployment, in the play's order."""

    hosts: list[PlayHost]
    name: str | None = None
    one_of_several: bool = False
    bystanders: list[PlayHost] = field(default_factory=list)
    """Hosts of the play that may belong to this deployment, but do not run the role with it. They can only keep."""

    @classmethod
    def of(cls, values: Settings) -> Group:
        return cls(**{**values, **{key: [PlayHost(**host) for host in values[key]] for key in ("hosts", "bystanders")}})

    @property
    def everyone(self) -> list[PlayHost]:
        return [*self.hosts, *self.bystanders]

    @property
    def working(self) -> list[PlayHost]:
        return [host for host in self.hosts if not host.failure]

    @property
    def leader(self) -> PlayHost:
        """The host that runs the survey and the sweeps, and keeps the files."""
        return min(self.hosts, key=lambda host: (bool(host.failure), host.unreachable))

    @property
    def full_name(self) -> str:
        """The name to use if the deployment has no label, or if another deployment has the same label."""
        return "-".join(filter(None, (self.leader.label, self.hosts[0].name)))

    @property
    def audit(self) -> bool:
        return any(setting(host.settings, "audit") for host in self.everyone)

    @property
    def check_mode(self) -> bool:
        return self.audit or any(host.check_mode for host in self.hosts)

    @property
    def subjects(self) -> list[str]:
        """The subjects of all hosts. One host's subject applies to all, or another host would purge the whole cloud."""
        texts = (host.settings["subject"].strip() for host in self.everyone if "subject" in host.settings)
        return list({text.lower(): text for text in texts}.values())

    @property
    def hypervisors(self) -> list[str]:
        """The hypervisors that any host names. They apply to all hosts of the deployment."""
        return list(dict.fromkeys(name for host in self.hosts for name in host.hypervisors))

    @property
    def dropped(self) -> list[str]:
        """Hosts that dropped out of the play before the role began, and that seem to belong to this deployment."""
        looks, leader = [host.looks for host in self.hosts], self.leader
        return [name for name in leader.dropped if leader.absent[name] in looks]

    @property
    def stoppers(self) -> list[str]:
        """The reasons why nothing may run in this deployment."""
        mistakes = [problem for host in self.everyone for problem in host.problems]
        mistakes += (
            f"Host {host.name} sets nova_cleanup_{key}, but this run would not use that value, and could delete more "
            f"than you meant. Give {self.leader.name} the same value. If the two belong to different deployments, give "
            "each deployment its own nova_cleanup_name."
            for host in self.everyone
            for key, lost in (
                ("plan", "plan" in host.settings and "plan" not in self.leader.settings and not self.audit),
                ("hypervisors", not set(host.hypervisors) <= set(self.hypervisors)),
            )
            if lost and self.hosts[0] is self.leader
        )
        if len(self.subjects) > 1:
            mistakes.append(
                "The hosts of one deployment have different values of nova_cleanup_subject: "
                f"{', '.join(self.subjects)}. Give all of them the same subject."
            )
        if mistakes or not self.working:
            return list(dict.fromkeys(mistakes)) or [str(self.leader.failure)]
        if not _can_stand_in(self.leader, self.hosts[0]):
            return [
                f"Nothing was done, because {self.leader.name} cannot replace the first host, {self.hosts[0].name}, "
                "which failed. Its steps or variables differ, or it lacks the first host's port ledger. Fix the first "
                "host, then run again."
            ]
        return []

    @property
    def cells(self) -> list[str] | None:
        """The cells that the sweeps cover. None means every cell."""
        lists = [host.settings.get("cells") for host in self.working]
        return None if None in lists else list(dict.fromkeys(cell for cells in lists for cell in cells or ()))

    @property
    def takers(self) -> list[PlayHost]:
        """The hosts that archive and purge their own cells. If several have the same cells, only the first does."""
        first: dict[frozenset[str] | None, PlayHost] = {}
        for host in self.working:
            first.setdefault(frozenset(host.settings["cells"]) if "cells" in host.settings else None, host)
        return [first[None]] if None in first else list(first.values())

    def settings_of(self, host: PlayHost) -> Settings:
        """Return the host's settings, combined with the settings of other hosts that protect data.

        A retention period must apply even if it is set on only one controller.
        """
        settings = host.settings
        for other in self.everyone:
            settings = keeping_more(settings, other.settings, same_cells=_share_cells(host, other))
        return settings


def _can_stand_in(host: PlayHost, first: PlayHost) -> bool:
    """Return whether `host` would do exactly what the first host would do.

    It cannot if ports may be deleted, because the ledger that protects ports is on the first host.
    """
    mine, theirs = ((one.steps, {**one.settings, "cells": None}) for one in (host, first))
    return host is first or (mine == theirs and not setting(host.settings, "delete_ports"))


def _share_cells(one: PlayHost, other: PlayHost) -> bool:
    lists = [host.settings.get("cells") for host in (one, other)]
    return not (lists[0] and lists[1]) or bool(set(lists[0]) & set(lists[1]))


def _may_belong(bystander: PlayHost, leader: PlayHost) -> bool:
    """Go by the most exact name that both hosts have. Without one, nothing shows that the deployments differ."""
    return next((one == other for one, other in zip(bystander.names, leader.names) if one and other), True)


def groups_of(hosts: Sequence[PlayHost], bystanders: Sequence[PlayHost] = ()) -> list[Group]:
    members: list[list[PlayHost]] = []
    for host in sorted(hosts, key=lambda host: host.identity is None):
        homes = [some for some in members if any(_together(host, other) for other in some)]
        # A host that cannot read its database, and that fits several deployments, is put into none of them.
        if len(homes) > 1 and host.identity is None:
            homes = [some for some in homes if some[0].identity is None]
        if homes:
            homes[0].append(host)
        else:
            members.append([host])
    places = {host.name: place for place, host in enumerate(hosts)}
    groups = [Group(sorted(some, key=lambda host: places[host.name])) for some in members]
    groups = [replace(one, bystanders=[host for host in bystanders if _may_belong(host, one.leader)]) for one in groups]
    return _named(sorted(groups, key=lambda one: places[one.hosts[0].name]))


def _together(host: PlayHost, other: PlayHost) -> bool:
    if host.identity is None or other.identity is None:
        same_place = host.address == other.address if host.address and other.address else host.config == other.config
        return same_place and len({host.label, other.label} - {None}) <= 1
    # A copy of a cloud has the same cell UUIDs. Only nova_cleanup_name can tell the two clouds apart.
    names = {one.settings["name"] for one in (host, other) if "name" in one.settings}
    return len(names) <= 1 and same_deployment(host.identity, other.identity)


def _named(groups: list[Group]) -> list[Group]:
    here = [host.looks for one in groups for host in one.hosts]
    # With `serial`, or after a failure, another deployment's hosts are absent. Its files must still stay separate.
    elsewhere = [looks for one in groups for looks in one.leader.absent.values() if looks not in here]
    if len(groups) == 1 and not elsewhere:
        return [replace(groups[0], name=groups[0].leader.label)]
    folders = [folder_name(one.leader.label or "").lower() for one in groups]
    uses = Counter(folders)

    def name(one: Group, folder: str) -> str | None:
        alike = any(looks[0] == one.leader.looks[0] for looks in elsewhere)
        return one.leader.label if folder and uses[folder] == 1 and not alike else one.full_name

    return [replace(one, name=name(one, folder), one_of_several=True) for one, folder in zip(groups, folders)]


def folder_name(name: str) -> str:
    return re.sub(r"^\.|[^\w.-]", "_", name)


def names_of(settings: Settings) -> list[str | None]:
    """An entry in clouds.yaml is not among these, because one deployment may have several."""
    cloud = settings.get("cloud")
    region = settings.get("region_name") or (cloud.get("region_name") if isinstance(cloud, Mapping) else None)
    return [_as_name(settings.get("name")), _as_name(region)]


def _as_name(value: object) -> str | None:
    # A cloud entry that is given as JSON text is not a name, and contains a password.
    return value.strip() if isinstance(value, str) and value.strip()[:1] not in "{" else None


def label_of(settings: Settings) -> str | None:
    return next(filter(None, (*names_of(settings), _as_name(settings.get("cloud")))), None)


def looks_of(settings: Settings) -> Looks:
    return [label_of(settings), settings.get("nova_config")]
