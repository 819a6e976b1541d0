"""The file in which the role passes the compute hosts' answers to its modules. It exists for one run only."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, TypedDict

from .._base.files import header, read_document, shape_errors
from .._base.result import Values
from .._base.times import parse_date

_KIND, _VERSION = "hypervisors", 1


class Guest(TypedDict):
    uuid: str
    name: str | None
    state: str
    active: bool
    memory_mb: int
    made_by_nova: bool
    disks: list[dict[str, str | None]]
    saved: bool
    """Whether libvirt has its memory in a file, as after a suspend."""
    job: str | None
    """The type of libvirt's job on it, or "none". None if that was not read."""


class ListedFolder(TypedDict):
    name: str
    instance_uuid: str
    bytes: int
    id: str
    has_disk: bool


class HostList(NamedTuple):
    """One compute host's answer. The fields from `hostname` on are the results of nova_hypervisor_info."""

    name: str
    """The host's name in the inventory."""
    address: str | None = None
    nova_host: str | None = None
    """The host's name in Nova, if the operator has set it."""
    error: str | None = None
    """Why the host's guests could not be listed."""
    hostname: str | None = None
    node_id: str | None = None
    virsh: str = "virsh"
    guests: tuple[Guest, ...] = ()
    instances_path: str = ""
    storage: str | None = None
    folders: tuple[ListedFolder, ...] | None = None
    folders_not_checked: str | None = None
    second_look: bool = False
    """Whether the role asked again after its survey. It then also reads the jobs."""


def as_text(taken: str, lists: Iterable[Values]) -> Iterator[str]:
    """Yield the file's text one host at a time, to save the controller's memory. `taken` is when the asking began."""
    yield json.dumps({**header(_KIND, _VERSION), "taken": taken})[:-1] + ', "hosts": ['
    for number, one in enumerate(lists):
        yield ("," if number else "") + json.dumps({key: one[key] for key in HostList._fields if key in one})
    yield "]}"


def read(path: Path) -> tuple[datetime, list[HostList]]:
    document = read_document(path, _KIND, _VERSION)
    with shape_errors(str(path)):
        return parse_date(document["taken"], str(path)), [HostList(**one) for one in document["hosts"]]
