"""What counts as gone for good: all that a run removes, and of which OpenStack keeps no copy. It does no I/O.

The page, the summary and the README's table all follow from this list.
"""

from __future__ import annotations

from enum import Enum

from .result import counted

_LEFTOVER = "1 hour after its server's delete, once the guest is proven to be gone"
_PURGE = "Only with `nova_cleanup_purge_older_than`, after that time"


class Loss(Enum):
    """The gravest comes first. A report stores the name in lower case, so never rename one."""

    SERVERS = ("{} whose delete had failed", "server", "Only with `nova_cleanup_finish_deletes`")
    VOLUMES = ("{}", "volume", "Only with `nova_cleanup_delete_volumes`")
    PORTS = ("{}", "port", "Only with `nova_cleanup_delete_ports`")
    OLD_DISKS = ("the old disks of {}", "resized server", "Only with `nova_cleanup_repair_live`")
    RECORDS = ("all records of {}", "deleted server", f"{_PURGE}, or with `nova_cleanup_erase`")
    ROWS = ("{}", "old database row", _PURGE)
    REQUEST_SPECS = (
        "the request specs, tags, group memberships and console tokens of {}",
        "archived server",
        "62 days after the delete. The other rows move to the shadow tables",
    )
    API_ROWS = (
        "the API database's rows of {}",
        "vanished server",
        "1 hour after the delete, if no cell has the server any more. Undo can restore them",
    )
    BUILD_REQUESTS = ("{}", "stale build request", "After 1 hour, if a cell already has the server")
    ATTACHMENTS = ("{}", "volume attachment", _LEFTOVER)
    BINDINGS = ("{}", "port binding", _LEFTOVER)
    ALLOCATIONS = ("{}", "allocation", _LEFTOVER)
    STALE_LINKS = (
        "any stale attachment, port binding or allocation of {}",
        "repaired server",
        "Only with `nova_cleanup_repair_live`",
    )
    HOSTS = ("the records of {}", "removed compute node", "Only with `nova_cleanup_remove_hosts`")

    def __init__(self, text: str, noun: str, when: str) -> None:
        self.text = text
        self.noun = noun
        self.when = when

    @classmethod
    def of(cls, key: str) -> Loss:
        return cls[key.upper()]

    @property
    def key(self) -> str:
        return self.name.lower()

    def words(self, count: int | None = None) -> str:
        return self.text.format(f"{self.noun}s" if count is None else counted(count, self.noun))
