"""What a finding is about."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple, Protocol

from .._db.deployment import Cell
from .._nova.guest_holds import Hold


class Candidate(NamedTuple):
    """Something of a target that may be a leftover: an attachment, a port, a consumer, or the target's own rows."""

    target_id: str
    resource: str


class Target(Protocol):
    """The current state of a server, host, provider or guest, such as the census's Instance. It must be hashable."""

    @property
    def type(self) -> str: ...

    @property
    def id(self) -> str:
        """The target's id. It must not contain a colon."""

    @property
    def name(self) -> str | None: ...

    @property
    def state(self) -> str: ...

    @property
    def cell(self) -> Cell | None: ...

    @property
    def project_id(self) -> str | None: ...

    @property
    def alive(self) -> bool:
        """Whether the target is alive. A Removal is never applied to a live target."""

    @property
    def dead_since(self) -> datetime | None: ...

    @property
    def unknown(self) -> str | None:
        """The message for the operator, if nothing proves that the target is alive or dead."""

    @property
    def doubt(self) -> str | None:
        """The reason why the records that show the target as dead cannot be trusted, if there is one."""

    @property
    def hold(self) -> Hold | None:
        """The reason why a guest may still run although the target is dead, if there is one."""

    @property
    def sighting(self) -> str | None:
        """Where a guest was seen although the target is dead. No option overrides this."""
