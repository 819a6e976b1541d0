"""The way from a sweep's options to the engine, for its module and for the survey."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from .._base.options import Options
from .._base.result import Result
from .._census import Census
from .._db.deployment import Deployment
from .._engine import handover
from .._engine.finding import PLANNED, not_an_id, parse_id
from .._engine.journal import Journal
from .._engine.output import to_result
from .._engine.policy import Policy
from .._engine.runner import Mode, Runner
from .._engine.servers import Context, NovaKind
from .._engine.services import Services
from .._engine.subject import Candidate
from .actions import ACTIONS
from .options import CLOUD

MakeKind = Callable[[Context], NovaKind[Any]]


def services_for(deployment: Deployment, options: Options) -> Services:
    return Services(deployment, {option.name: options.values.get(option.name) for option in CLOUD})


def sweep(make: MakeKind, deployment: Deployment, options: Options) -> Result:
    kind, policy = _set_up(make, deployment, services_for(deployment, options), options)
    journal, surveyed = options.path("journal"), options.path("survey")
    mode = Mode.CHECK if options.check_mode else Mode.FIX
    runner = Runner(kind, policy, Journal(journal, deployment.identity) if journal else None, mode)
    tally = runner.run(partial(handover.read, surveyed, deployment, kind) if surveyed else kind.find)
    return to_result(kind, policy, tally, options.path("findings_file"), options["max_findings"])


def survey(
    make: MakeKind, deployment: Deployment, services: Services, options: Options, path: Path
) -> tuple[Result, bool]:
    """What the sweep finds, and whether its module has work. If it has, its candidates are left in `path`."""
    kind, policy = _set_up(make, deployment, services, options)
    found: list[Candidate] = []

    def find() -> list[Candidate]:
        found.extend(kind.find())
        return found

    tally = Runner(kind, policy, None, Mode.CHECK if options.check_mode else Mode.LOOK).run(find)
    work = not options.check_mode and any(finding.outcome == PLANNED for finding in tally.findings)
    if work:
        handover.write(path, deployment, kind, found)
    return to_result(kind, policy, tally, None if work else options.path("findings_file"), max_findings=0), work


def _set_up(
    make: MakeKind, deployment: Deployment, services: Services, options: Options
) -> tuple[NovaKind[Any], Policy]:
    kind = make(Context(deployment, Census(deployment), services, options))
    return kind, Policy(
        cutoff=options.cutoff(),
        include_unknown=options["include_unknown"],
        hold_down_hosts=options["hold_down_hosts"],
        max_changes=None if options["max_changes"] < 0 else options["max_changes"],
        cells=None if deployment.selected == deployment.cells else deployment.selected,
        subject_ids=options.uuids("instance_uuids"),
        project_ids=None if options["project_ids"] is None else set(options["project_ids"]),
        only=None if options["only"] is None else _own_findings(kind, options["only"]),
    )


def _own_findings(kind: NovaKind[Any], ids: list[str]) -> dict[Candidate, str]:
    own = {}
    for text in ids:
        action, candidate = parse_id(text, ACTIONS)
        if action in kind.step.actions:
            if not (subject_id := kind.subject_id(candidate.subject_id)):
                raise not_an_id(text)
            own[Candidate(subject_id, candidate.resource)] = action
    return own
