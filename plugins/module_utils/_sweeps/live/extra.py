"""A server's row in instance_extra, which has Nova's objects as JSON. It does no I/O."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from ..._base.values import Json
from ..._nova.migrations import Move
from .server import Edit, stamped

DATA = "nova_object.data"


def parsed(text: str | None) -> Json:
    """Return an empty object for NULL, and for text that someone has damaged."""
    try:
        found = json.loads(text or "{}")
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


class Extra(NamedTuple):
    id: int = 0
    flavors: str | None = None
    context: str | None = None
    """The migration context."""
    numa_topology: str | None = None
    pci_requests: str | None = None
    has_pci_devices: bool = False

    def flavor(self, which: str) -> Json | None:
        """`which` is cur, old or new. A server has the last two only during a resize."""
        found = parsed(self.flavors).get(which)
        return found if isinstance(found, dict) and DATA in found else None

    @property
    def has_numa(self) -> bool:
        return (self.numa_topology or "null") != "null"

    @property
    def has_pci(self) -> bool:
        return self.has_pci_devices or (self.pci_requests or "").strip() not in ("", "[]", "null")

    @property
    def has_device_profile(self) -> bool:
        return bool(((self.flavor("cur") or {}).get(DATA, {}).get("extra_specs") or {}).get("accel:device_profile"))

    def names(self, move: Move) -> bool:
        """Return whether the migration context is that of this move."""
        return bool(re.search(rf'"migration_id":\s*{move.id}\b', self.context or ""))

    def without_context(self, *moves: Move) -> list[Edit]:
        """With the context of an ended migration, Nova would mark the server's next migration as failed."""
        named = any(map(self.names, moves))
        return [Edit(self.id, {"migration_context": self.context}, {"migration_context": None})] if named else []

    def without_new_flavor(self) -> list[Edit]:
        after = json.dumps({**parsed(self.flavors), "new": None})
        return [Edit(self.id, {"flavor": self.flavors}, {"flavor": after})] if self.flavor("new") else []


def ending(move: Move, status: str) -> Edit:
    return Edit(move.id, {"status": move.status}, stamped(status=status))
