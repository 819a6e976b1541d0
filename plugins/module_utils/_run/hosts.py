"""Grouping a play's hosts by deployment, and sharing each deployment's cells among its hosts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .._db.deployment import same_deployment
from .steps import VARIABLES, Settings, setting

Looks = list[Any]
"""What a host's variables say of its deployment: the label, and the config files."""


@dataclass(frozen=True)
class Host:
    name: str
    started: str
    steps: list[str]
    """Those that its tags and switches pick."""
    settings: dict[str, Any]
    """Without those that reach the databases and the cloud, which hold passwords."""
    check_mode: bool = False
    label: str | None = None
    """What its variables call the deployment."""
    looks: Looks = field(default_factory=list)
    """By its inventory variables alone, so that it can be compared with a host that is absent."""
    absent: dict[str, Looks] = field(default_factory=dict)
    """The play's hosts that are not in this batch."""
    dropped: list[str] = field(default_factory=list)
    """Those of them that have failed or could not be reached."""
    config: list[str] | None = None
    address: str | None = None
    """Its API database's, if its config could be read. It places a host that cannot read that database."""
    problems: list[str] = field(default_factory=list)
    """Mistakes in its variables. They stop its whole deployment."""
    notes: list[str] = field(default_factory=list)
    identity: list[str] | None = None
    failure: str | None = None
    """Why it could not read its API database."""
    unreachable: bool = False
    hypervisors: list[str] = field(default_factory=list)
    """The inventory's hosts that its variable of that name stands for."""


@dataclass(frozen=True)
class Group:
    """The hosts of one deployment, in the play's order."""

    hosts: list[Host]
    name: str | None = None
    one_of_several: bool = False

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Group:
        return cls(**{**values, "hosts": [Host(**host) for host in values["hosts"]]})

    @property
    def working(self) -> list[Host]:
        return [host for host in self.hosts if not host.failure]

    @property
    def leader(self) -> Host:
        """It runs the survey and the sweeps, and keeps the files."""
        return min(self.hosts, key=lambda host: (bool(host.failure), host.unreachable))

    @property
    def full_name(self) -> str:
        """For when its label is missing, or is another deployment's too."""
        return "-".join(filter(None, (self.leader.label, self.hosts[0].name)))

    @property
    def audit(self) -> bool:
        return any(setting(host.settings, "audit") for host in self.hosts)

    @property
    def check_mode(self) -> bool:
        return self.audit or any(host.check_mode for host in self.hosts)

    @property
    def subjects(self) -> list[str]:
        """One host's subject binds all, or another would purge the whole cloud."""
        texts = (host.settings["subject"].strip() for host in self.hosts if "subject" in host.settings)
        return list({text.lower(): text for text in texts}.values())

    @property
    def hypervisors(self) -> list[str]:
        """What one host names holds for all."""
        return list(dict.fromkeys(name for host in self.hosts for name in host.hypervisors))

    @property
    def dropped(self) -> list[str]:
        """Hosts that left the play before the role began, and look like this deployment's."""
        looks, leader = [host.looks for host in self.hosts], self.leader
        return [name for name in leader.dropped if leader.absent[name] in looks]

    @property
    def stoppers(self) -> list[str]:
        """Why nothing at all may run."""
        mistakes = [problem for host in self.hosts for problem in host.problems]
        if len(self.subjects) > 1:
            mistakes.append(f"The hosts of one deployment differ in nova_cleanup_subject: {', '.join(self.subjects)}.")
        if mistakes or not self.working:
            return list(dict.fromkeys(mistakes)) or [str(self.leader.failure)]
        if not _can_stand_in(self.leader, self.hosts[0]):
            return [
                f"Nothing was done, because {self.leader.name} lacks the variables or the ledger of the first host."
            ]
        return []

    @property
    def cells(self) -> list[str] | None:
        """What the sweeps cover. None is every cell."""
        lists = [host.settings.get("cells") for host in self.working]
        return None if None in lists else list(dict.fromkeys(cell for cells in lists for cell in cells or ()))

    @property
    def takers(self) -> list[Host]:
        """Those that archive and purge their own cells. Of hosts with the same cells, the first does."""
        first: dict[frozenset[str] | None, Host] = {}
        for host in self.working:
            first.setdefault(frozenset(host.settings["cells"]) if "cells" in host.settings else None, host)
        return [first[None]] if None in first else list(first.values())

    def settings_of(self, host: Host) -> dict[str, Any]:
        """Its own, with what other hosts protect. A retention that is set on one controller alone must still hold."""
        settings = dict(host.settings)
        for other in self.hosts:
            for key, theirs in other.settings.items():
                option = VARIABLES[key]
                # A list of what to keep binds every host. A host's own value for anything else stands.
                binds = option.type == "list" or (key not in host.settings and _share_cells(host, other))
                if option.safer and binds:
                    mine = settings.get(key, [] if option.type == "list" else option.default)
                    if option.type == "list" or option.safer(theirs, mine) == theirs:
                        settings[key] = option.safer(mine, theirs)
        return settings


def _can_stand_in(host: Host, first: Host) -> bool:
    """Only if it would do just what the first would. That one's ledger keeps ports from being deleted."""
    mine, theirs = ((one.steps, {**one.settings, "cells": None}) for one in (host, first))
    return host is first or (mine == theirs and not setting(host.settings, "delete_ports"))


def _share_cells(one: Host, other: Host) -> bool:
    lists = [host.settings.get("cells") for host in (one, other)]
    return not (lists[0] and lists[1]) or bool(set(lists[0]) & set(lists[1]))


def group(hosts: Sequence[Host]) -> list[Group]:
    members: list[list[Host]] = []
    for host in sorted(hosts, key=lambda host: host.identity is None):
        homes = [some for some in members if any(_together(host, other) for other in some)]
        # One that cannot read its database and looks like several deployments belongs to none of them.
        if len(homes) > 1 and host.identity is None:
            homes = [some for some in homes if some[0].identity is None]
        if homes:
            homes[0].append(host)
        else:
            members.append([host])
    places = {host.name: place for place, host in enumerate(hosts)}
    groups = [Group(sorted(some, key=lambda host: places[host.name])) for some in members]
    return _named(sorted(groups, key=lambda one: places[one.hosts[0].name]))


def _together(host: Host, other: Host) -> bool:
    if host.identity is None or other.identity is None:
        same_place = host.address == other.address if host.address and other.address else host.config == other.config
        return same_place and len({host.label, other.label} - {None}) <= 1
    # A copy of a cloud has its cells' UUIDs too. Only the names that it was given tell the two apart.
    names = {one.settings["name"] for one in (host, other) if "name" in one.settings}
    return len(names) <= 1 and same_deployment(host.identity, other.identity)


def _named(groups: list[Group]) -> list[Group]:
    here = [host.looks for one in groups for host in one.hosts]
    # With `serial`, or after a failure, another deployment's hosts are absent. Its files must still be kept apart.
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


def label_of(settings: Settings) -> str | None:
    cloud = settings.get("cloud")
    entry = cloud.get("region_name") if isinstance(cloud, Mapping) else cloud
    names = (settings.get("name"), settings.get("region_name"), entry)
    # An entry that is given as JSON text is no name, and holds a password.
    return next((name.strip() for name in names if isinstance(name, str) and name.strip()[:1] not in "{"), None)


def looks_of(settings: Settings) -> Looks:
    return [label_of(settings), settings.get("nova_config")]
