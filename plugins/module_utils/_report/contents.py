"""Counts what passes into the CSV files, so that the page's figures agree with them. It does no I/O."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._base.shapes import Details, FindingResult, PurgedServer
from .groups import group_of
from .spreadsheet import names_of

_SERVERS_SHOWN = 200


class Facets(NamedTuple):
    """What the page can filter a finding by."""

    group: str
    kind: str
    project: str
    cell: str
    new: bool
    urgent: bool

    @classmethod
    def of(cls, finding: FindingResult) -> Facets:
        project = project_label(names_of(finding).get("project"), finding["project_id"])
        marks = bool(finding.get("new")), bool(finding.get("urgent"))
        return cls(group_of(finding), finding["kind"], project, finding["cell"] or "", *marks)


def project_label(name: str | None, id_: str | None) -> str:
    """It includes the id, because two domains may have projects with the same name."""
    return f"{name} ({id_[:8]})" if name and id_ else id_ or ""


class Contents:
    def __init__(self) -> None:
        self.counts: Counter[Facets] = Counter()
        self.volumes: dict[str, int] = {}
        """The size in GiB of each volume that a finding still keeps from use."""
        self.resources: Counter[str] = Counter()
        self.amounts: Counter[str] = Counter()
        """The other things that findings still take up, and how many findings have each."""
        self.purged = 0
        self.first_purged: list[tuple[PurgedServer, str | None]] = []

    def findings(self, findings: Iterable[FindingResult]) -> Iterator[FindingResult]:
        for finding in findings:
            self.counts[Facets.of(finding)] += 1
            if finding["outcome"] != "done":
                self._add_space(finding["details"])
            yield finding

    def _add_space(self, details: Details) -> None:
        if "size_gb" in details:
            self.volumes[details["volume_id"]] = details["size_gb"]
        self.resources.update(details.get("resources", {}))
        self.amounts["addresses"] += len(details.get("addresses", ()))
        if "image_bytes" in details:
            self.amounts.update(images=1, image_bytes=details["image_bytes"])
        if "bytes" in details:
            self.amounts.update(folders=1, folder_bytes=details["bytes"])

    def servers(self, servers: Iterable[tuple[PurgedServer, str | None]]) -> Iterator[tuple[PurgedServer, str | None]]:
        for server in servers:
            self.purged += 1
            if self.purged <= _SERVERS_SHOWN:
                self.first_purged.append(server)
            yield server
