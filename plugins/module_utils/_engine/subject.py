"""What a finding is about."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple, Protocol

from .._db.deployment import Cell


class Candidate(NamedTuple):
    """Something of a subject's that may be a leftover: an attachment, a port, a consumer, or its own rows."""

    subject_id: str
    resource: str


class Subject(Protocol):
    """A server, a host, a provider or a guest, as it stands now. The census's Instance is one. It is hashable."""

    @property
    def type(self) -> str: ...

    @property
    def id(self) -> str:
        """It has no colon."""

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
        """Nothing of a live subject's is ever removed."""

    @property
    def dead_since(self) -> datetime | None: ...

    @property
    def unknown(self) -> str | None:
        """What to tell the operator, if nothing proves it either alive or dead."""

    @property
    def doubt(self) -> str | None:
        """Why the records that call it dead cannot be trusted."""

    @property
    def hold(self) -> str | None:
        """Why a guest may still run, although the subject is dead."""

    @property
    def sighting(self) -> str | None:
        """Where a guest was seen, although the subject is dead. No option overrules that."""
