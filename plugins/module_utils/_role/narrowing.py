"""What the survey decides for all steps: the subject, held projects, the guest lists, and what prevents a purge."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from .._base.errors import CleanupError
from .._db.deployment import Deployment
from .._engine.identify import identify, needs_login, typed
from .._engine.services import Services
from .._engine.subject import ERASE, PROJECT, SUBJECT, Subject
from .._hypervisors.options import LISTS
from .._hypervisors.witness import Hypervisors
from .._nova.exclusions import EXCLUDE_PROJECTS, looks_like_id, servers_of, unmatched
from .._nova.policy import Policy
from .._steps import batches, erasure
from .._steps.options import options_of
from .._steps.table import STEPS
from .calls import Call
from .gate import Gate


class Narrowed(NamedTuple):
    calls: list[Call]
    subject: Subject | None
    notes: list[str]


def to_subject(
    calls: list[Call], given: str | None, planned: str | None, deployment: Deployment, services: Services
) -> Narrowed:
    """Limit the calls to the subject. `planned` is the subject of the plan's audit, which looked at nothing else."""
    erase = _erases(calls)
    if not (text := given or planned):
        return Narrowed(calls, erasure.require_subject(None) if erase else None, [])
    logs_in = needs_login(text) or any(STEPS[call.step].cloud and not call.only_looks for call in calls)
    login = services.login if logs_in else None
    search = identify(text, deployment, login, trusted=not given)
    subject, notes = search.only_match(), [] if search.matches else search.nothing_found()
    if planned and (of_plan := typed(planned)) and of_plan.id.lower() != subject.id.lower():
        raise CleanupError(
            f"{SUBJECT.variable} is {text.strip()}, but the plan is about {planned}. Nothing was changed. Give either "
            "the subject or the plan."
        )
    # A server's name is too easily mistyped to destroy anything by it.
    owns_rows = subject.type == PROJECT or (search.by_id and subject.type in erasure.OWNERS_OF_ROWS)
    if erase:
        erasure.require_subject(subject if owns_rows else None)
    services.keep_to(subject)
    kept = [
        replace(call, arguments={**call.arguments, SUBJECT.name: str(subject)})
        for call in calls
        if owns_rows or not (STEPS[call.step].by_cell or STEPS[call.step].purges or call.only_looks)
    ]
    if len(kept) < len(calls):
        notes.append("Nothing is archived or purged, because the subject is not a server's UUID or a project.")
    return Narrowed(kept, subject, notes)


def _erases(calls: Sequence[Call]) -> bool:
    values = {bool(call.arguments.get(ERASE.name)) for call in calls if ERASE in options_of(STEPS[call.step])}
    if len(values) > 1:
        raise CleanupError(f"Only some hosts of this deployment have {ERASE.variable}. Set it for all of them.")
    return True in values


def project_ids(projects: Sequence[str], deployment: Deployment, services: Services) -> dict[str, list[str]]:
    """Return the project ids for each entry. A name that exists in several domains means all of those projects."""
    doubtful = [project for project in projects if not looks_like_id(project)]
    in_use = set(servers_of(deployment, doubtful).values())
    ids = {project: [project] for project in projects}
    for name in unmatched(doubtful, in_use):
        advice = (
            "Nothing was changed. Give the project's id in place of its name. An id needs no Keystone, and also works "
            "for a deleted project."
        )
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
    """Return the calls with project ids in place of names, the list of ids, and notes.

    Excluded projects apply to every host, so all calls get the same list.
    """
    name = EXCLUDE_PROJECTS.name
    given = list(dict.fromkeys(project for call in calls for project in call.arguments.get(name, ())))
    found = project_ids(given, deployment, services)
    ids = list(dict.fromkeys(id_ for some in found.values() for id_ in some))
    notes = [
        f"{EXCLUDE_PROJECTS.variable}: several projects are called {project!r}, and all of them are excluded: "
        f"{', '.join(some)}."
        for project, some in found.items()
        if len(some) > 1
    ]
    held = [replace(one, arguments={**one.arguments, name: ids}) if name in one.arguments else one for one in calls]
    return held, ids, notes


def with_hypervisors(calls: list[Call], lists: str | None, deployment: Deployment) -> tuple[list[Call], list[str]]:
    """Give the guest lists to every call. They hold servers back even if step guests is not chosen."""
    notes = Hypervisors.read(deployment, Path(lists) if lists else None).not_checked()
    return [replace(call, arguments={**call.arguments, LISTS.name: lists}) for call in calls], notes


def with_policy(calls: list[Call], policy: Policy) -> tuple[list[Call], list[str]]:
    """Return the calls as the policy allows them, and notes. Each module also obeys the policy of its own host."""
    obeying, notes = [], {}
    for call in calls:
        step = STEPS[call.step]
        arguments, ages, changes = batches.obeying(step, policy, call.arguments, call.ages)
        notes.update({change.key: change.note() for change in changes if step.by_cell})
        obeying.append(replace(call, arguments=arguments, ages=ages))
    return obeying, list(notes.values())


def over_the_limit(gate: Gate, deployment: Deployment) -> str | None:
    """Return why max_purge forbids the purge, if it does.

    It counts all hosts and both steps, as if the gate is open.
    """
    calls = [call for call in gate.calls if batches.MAX_PURGE in STEPS[call.step].options]
    limits = [limit for call in calls if (limit := call.arguments.get(batches.MAX_PURGE.name, -1)) >= 0]
    if not limits or not gate.every_cell_read or gate.barred or gate.unseen_before(batches.PURGE):
        return None
    counts: dict[tuple[str, str], int] = {}
    try:
        for call in calls:
            step, options = STEPS[call.step], gate.passed(call).options(check_mode=True)
            found = batches.to_destroy(step, deployment.keeping_to(options["cells"]), options, call.ages)
            counts.update({(step.name, cell): max(n, counts.get((step.name, cell), 0)) for cell, n in found.items()})
    except CleanupError as error:
        return (
            "No rows are deleted permanently, because the servers could not be counted for "
            f"{batches.MAX_PURGE.variable}. {error}"
        )
    return batches.too_many(sum(counts.values()), min(limits))
