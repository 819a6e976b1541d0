"""What the survey settles for all steps: the subject, held projects, the hypervisors' lists, and what bars a purge."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from .._base.errors import CleanupError
from .._base.options import Options
from .._base.times import now
from .._census import Census
from .._db.deployment import Deployment
from .._engine import accepted
from .._engine.scope import SERVER, SUBJECT, Scope
from .._engine.services import Services
from .._evidence.identify import identify, typed
from .._exclusions import EXCLUDE_PROJECTS, looks_like_id, servers_of, unmatched
from .._hypervisors.options import LISTS
from .._hypervisors.witness import Hypervisors
from .._report.report import Json
from . import batches
from .calls import Call
from .gate import Gate
from .kinds import KINDS
from .options import options_of
from .steps import STEPS


class Narrowed(NamedTuple):
    calls: list[Call]
    scope: Scope | None
    notes: list[str]


def to_subject(
    calls: list[Call], given: str | None, planned: str | None, deployment: Deployment, services: Services
) -> Narrowed:
    """`planned` is the subject of the plan's audit, which has looked at nothing else."""
    if not (text := given or planned):
        return Narrowed(calls, None, [])
    login = services.login if any(STEPS[call.step].cloud for call in calls) else None
    search = identify(text, deployment, login, trusted=not given)
    scope, notes = search.only_match(), [] if search.matches else search.nothing_found()
    if planned and (of_plan := typed(planned)) and of_plan.id.lower() != scope.id.lower():
        raise CleanupError(f"{SUBJECT.variable} is {text.strip()}, and the plan is about {planned}. Give one of them.")
    services.keep_to(scope)
    purging = [call for call in calls if STEPS[call.step].by_cell or STEPS[call.step].purges]
    kept = [
        replace(call, arguments={**call.arguments, SUBJECT.name: scope.id if call in purging else str(scope)})
        for call in calls
        if call not in purging or (search.by_id and scope.type == SERVER)
    ]
    if len(kept) < len(calls):
        notes.append("Nothing is archived or purged, because the subject is not a server's UUID.")
    return Narrowed(kept, scope, notes)


def project_ids(projects: Sequence[str], deployment: Deployment, services: Services) -> dict[str, list[str]]:
    """The ids that each entry stands for. A name that several domains have stands for all of them."""
    doubtful = [project for project in projects if not looks_like_id(project)]
    in_use = set(servers_of(deployment, doubtful).values())
    ids = {project: [project] for project in projects}
    for name in unmatched(doubtful, in_use):
        advice = "Nothing was changed. Give its id, which needs no Keystone and may be a deleted project's."
        try:
            ids[name] = sorted(services.login().keystone.projects(name=name.strip()))
        except CleanupError as error:
            raise CleanupError(f"{EXCLUDE_PROJECTS.variable}: cannot look up {name!r}. {error} {advice}") from None
        if not ids[name]:
            raise CleanupError(f"{EXCLUDE_PROJECTS.variable}: Keystone has no project called {name!r}. {advice}")
    return ids


def with_project_ids(
    calls: list[Call], deployment: Deployment, services: Services
) -> tuple[list[Call], list[str], list[str]]:
    """The calls, all the ids, and the notes. A list of what to keep binds every host, so all calls have the same."""
    name = EXCLUDE_PROJECTS.name
    given = list(dict.fromkeys(project for call in calls for project in call.arguments.get(name, ())))
    found = project_ids(given, deployment, services)
    ids = list(dict.fromkeys(id_ for some in found.values() for id_ in some))
    notes = [
        f"{EXCLUDE_PROJECTS.variable}: each project called {project!r} is held: {', '.join(some)}."
        for project, some in found.items()
        if len(some) > 1
    ]
    held = [replace(one, arguments={**one.arguments, name: ids}) if name in one.arguments else one for one in calls]
    return held, ids, notes


def with_hypervisors(calls: list[Call], lists: str | None, deployment: Deployment) -> tuple[list[Call], list[str]]:
    """The lists hold servers back in every step, whether or not the one that compares them is chosen."""
    notes = Hypervisors.read(deployment, Path(lists) if lists else None).not_checked()
    return [replace(call, arguments={**call.arguments, LISTS.name: lists}) for call in calls], notes


def unseen_evidence(calls: list[Call], given: Sequence[Json], deployment: Deployment) -> str | None:
    """Why nothing may be destroyed: only a sweep that does not run could tell which server an accepted entry means."""
    chosen, name = {call.step for call in calls}, accepted.ACCEPTED.variable
    absent = {kind.name: kind.step.name for kind in KINDS if kind.needs_history and kind.step.name not in chosen}
    if not absent or deployment.failures or not any(STEPS[step].purges for step in chosen):
        return None
    entries = [
        entry
        for entry in accepted.parse(given, name)
        if entry.kind in (None, *absent) and not (entry.id or entry.expired(now().date()))
    ]
    servers = Census(deployment).take([uuid for entry in entries for uuid in entry.servers])
    unseen = next((entry for entry in entries if not any(servers[uuid].row for uuid in entry.servers)), None)
    if not unseen:
        return None
    steps = absent[unseen.kind] if unseen.kind else " or ".join(absent.values())
    return (
        f"Nothing is discarded or purged, because the entry for {unseen.label} in {name} may be about a finding of "
        f"step {steps}, which did not run. Run that too, or give the finding's id in the entry."
    )


def over_the_limit(gate: Gate, deployment: Deployment) -> str | None:
    """Why nothing may be destroyed. It counts for all hosts and both steps, as if the gate will open."""
    calls = [call for call in gate.calls if batches.MAX_PURGE in STEPS[call.step].options]
    limits = [limit for call in calls if (limit := call.arguments.get(batches.MAX_PURGE.name, -1)) >= 0]
    if not limits or not gate.every_cell_read:
        return None
    counts: dict[tuple[str, str], int] = {}
    try:
        for call in calls:
            step = STEPS[call.step]
            values = {**{one.name: one.default for one in options_of(step)}, **call.arguments, **gate.arguments(call)}
            found = batches.to_destroy(step, deployment.keeping_to(values["cells"]), Options(values, check_mode=True))
            counts.update({(step.name, cell): max(n, counts.get((step.name, cell), 0)) for cell, n in found.items()})
    except CleanupError as error:
        return f"Nothing is discarded or purged, because {batches.MAX_PURGE.variable} could not be checked. {error}"
    return batches.too_many(sum(counts.values()), min(limits))
