"""The file in which the role hands what the compute hosts have said to its modules. It lasts for one run."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from .._base.files import header, read_document, shape_errors
from .._base.times import parse_date

_KIND, _VERSION = "hypervisors", 1
Json = Mapping[str, Any]


class HostList(NamedTuple):
    """From `hostname` on, these are the results of nova_hypervisor_info."""

    name: str
    """In the inventory."""
    address: str | None = None
    nova_host: str | None = None
    """What the operator says that Nova calls it."""
    error: str | None = None
    """Why its guests are not known."""
    hostname: str | None = None
    node_id: str | None = None
    virsh: str = "virsh"
    guests: tuple[Json, ...] = ()
    instances_path: str = ""
    storage: str | None = None
    folders: tuple[Json, ...] | None = None
    folders_not_checked: str | None = None


def as_text(taken: str, lists: Iterable[Json]) -> Iterator[str]:
    """`taken` is when the first host was asked. One host at a time, so that the controller never holds them all."""
    yield json.dumps({**header(_KIND, _VERSION), "taken": taken})[:-1] + ', "hosts": ['
    for number, one in enumerate(lists):
        yield "," * bool(number) + json.dumps({key: one[key] for key in HostList._fields if key in one})
    yield "]}"


def read(path: Path) -> tuple[datetime, list[HostList]]:
    document = read_document(path, _KIND, _VERSION)
    with shape_errors(str(path)):
        return parse_date(document["taken"], str(path)), [HostList(**one) for one in document["hosts"]]
