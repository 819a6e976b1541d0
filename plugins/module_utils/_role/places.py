"""Decides where a deployment's files are stored.

A single deployment uses the paths as given. With several deployments, each one's name is added to its paths.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from .._base.errors import CleanupError
from .._base.files import expanded, file_errors
from .._base.naming import named
from .._base.options import Settings
from .._db.deployment import Deployment
from .._report.names import AUDIT, RUN
from .._report.publish import Destination
from .._steps.table import setting
from .._sweeps.ports import ledger
from .group import Group, folder_name

_WRITTEN = ("report_dir", "metrics_dir", "ledger", "journal", "export_dir")


@dataclass(frozen=True)
class Places:
    settings: Settings
    started: str
    name: str | None
    apart: bool
    """Whether the deployment has its own subfolders."""

    @classmethod
    def of(cls, group: Group) -> Places:
        settings, started = group.leader.settings, group.leader.started
        if group.one_of_several:
            return cls(settings, started, group.name, apart=True)
        # A run with --limit sees only one deployment, but must use the same subfolders as a run that sees all.
        for name in filter(None, (group.name, group.full_name)):
            places = cls(settings, started, name, apart=True)
            if any(os.path.lexists(places.reports.folder / f"{mode}-latest.json") for mode in (AUDIT, RUN)):
                return places
        return cls(settings, started, group.name, apart=False)

    @property
    def state_dir(self) -> Path:
        return expanded(setting(self.settings, "state_dir"))

    @property
    def reports(self) -> Destination:
        # A single deployment gets no label unless the user names it, so that existing alerts keep their series.
        label = self.name if self.apart or "name" in self.settings else None
        folder = expanded(self.settings["report_dir"]) if "report_dir" in self.settings else self.state_dir / "reports"
        metrics = expanded(self.settings["metrics_dir"]) if "metrics_dir" in self.settings else None
        advice = named("report_dir" if "report_dir" in self.settings else "state_dir")
        return Destination(folder, self._own_folder, label, metrics, advice)

    @property
    def written(self) -> dict[str, Path]:
        """Where a run writes, by the variable that says so."""
        given = {named(key): expanded(self.settings[key]) for key in _WRITTEN if self.settings.get(key)}
        return {named("state_dir"): self.state_dir, **given}

    @property
    def journal(self) -> Path | None:
        path = self._given("journal", f"journals/{self.started.replace(':', '')}.jsonl")
        return path and path.parent / self._own_folder / path.name

    @property
    def journals(self) -> Path:
        """The folder in which each run writes its own journal, unless the user gives the journal a path."""
        return self.state_dir / "journals" / self._own_folder

    def ledger(self, deployment: Deployment) -> Path | None:
        """Return the ledger's path.

        An existing ledger is found by its contents, so that it is not lost when a region is added or a name changes.
        """
        path = self._given("ledger", "ledger.json")
        if not path:
            return None
        with file_errors("read the ledger", path, named("ledger")):
            own = path.parent / self._own_folder / path.name
            if not own.exists() and path.exists() and ledger.is_of(path, deployment):
                return path
            if own.exists() or "ledger" in self.settings:
                return own
            return next((one for one in sorted(path.parent.glob(f"*/{path.name}")) if _is_ours(one, deployment)), own)

    @property
    def _own_folder(self) -> str:
        return folder_name(self.name or "") if self.apart else ""

    def _given(self, key: str, default: str) -> Path | None:
        if key not in self.settings:
            return self.state_dir / default
        return expanded(self.settings[key]) if self.settings[key] else None


def _is_ours(path: Path, deployment: Deployment) -> bool:
    """Return whether the ledger belongs to this deployment. Another deployment's damaged ledger is no error."""
    try:
        return ledger.is_of(path, deployment)
    except CleanupError:
        return False
