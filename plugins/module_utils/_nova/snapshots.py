"""Reads which snapshots Nova has made to shelve its servers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from .._base.times import parse_date
from .._base.values import as_uuid
from .._cloud.shapes import Image
from .._db.database import IN_WINDOW
from .._db.deployment import Cell
from .history import lookup

KEY = "shelved_image_id"
_ROUNDING, _REQUEST = timedelta(seconds=1), timedelta(minutes=1)
_OWN_SNAPSHOTS = ("createImage", "createBackup")
_SUFFIX = "-shelved"
"""Nova adds this to the server's name. A user's own snapshot can have such a name too."""


def needed(cell: Cell, servers: Collection[str] | None = None) -> dict[str, str]:
    """Return the snapshot that each live server would be unshelved from."""
    owner = cell.schema.as_in("instance_system_metadata", "instance_uuid", "i.uuid")
    select = (
        f"SELECT i.uuid, m.value FROM instances i STRAIGHT_JOIN instance_system_metadata m "
        f"ON m.instance_uuid = {owner} WHERE i.deleted = 0 AND m.deleted = 0 AND m.`key` = '{KEY}' AND "
    )
    if servers is None:
        shelved = "(i.vm_state IN ('shelved', 'shelved_offloaded') OR i.host IS NULL)"
        rows = cell.db.in_windows(f"{select} i.id {IN_WINDOW} AND {shelved}", "instances")
    else:
        rows = cell.db.rows_for(f"{select} i.uuid IN %s", servers)
    return {uuid.lower(): image for uuid, value in rows if (image := as_uuid(value))}


def made_by_nova(cell: Cell, images: Collection[Image], *, shadow: bool) -> set[tuple[str, str]]:
    """Return pairs of a server and its shelve snapshot, for those images that Nova's rows prove to be one.

    A delete leaves the row that names the snapshot. An unshelve removes it, and then only the server's actions tell.
    """
    claims = {(server, one["id"]): one for one in images if (server := one["server"])}
    servers = {server for server, _id in claims}
    rows = lookup(cell, "instance_system_metadata", "instance_uuid", "`key`, value", servers, shadow=shadow)
    named = claims.keys() & {(uuid.lower(), as_uuid(value)) for uuid, key, value in rows if key == KEY}
    rest = {pair: one for pair, one in claims.items() if pair not in named and has_the_name(one)}
    actions, servers = defaultdict(list), {server for server, _id in rest}
    for uuid, *action in lookup(
        cell, "instance_actions", "instance_uuid", "start_time, action", servers, shadow=shadow
    ):
        actions[uuid.lower()].append(action)
    made = {pair: parse_date(one["created_at"], "created_at") for pair, one in rest.items()}
    return named | {pair for pair in rest if follows_a_shelve(made[pair], actions[pair[0]])}


def has_the_name(image: Image) -> bool:
    return (image["name"] or "").endswith(_SUFFIX)


def follows_a_shelve(made: datetime, actions: Iterable[Sequence[Any]]) -> bool:
    """Nova makes the image within the request. `actions` are pairs of a start and a name."""
    near = [(start, name) for start, name in actions if start and -_ROUNDING <= made - start <= _REQUEST]
    last = max((start for start, name in near if name == "shelve"), default=None)
    return last is not None and not any(name in _OWN_SNAPSHOTS and start >= last - _ROUNDING for start, name in near)
