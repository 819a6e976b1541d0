"""Runs the engine with a sweep's options, both for the sweep's module and for the survey."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from sys import intern
from typing import NamedTuple

from .._base.caller import caller
from .._base.files import file_errors, require_file
from .._base.naming import in_role, named
from .._base.options import Options
from .._base.progress import showing_progress
from .._base.result import Result
from .._base.shapes import StepResult
from .._base.times import now
from .._db.deployment import Deployment
from .._db.throttle import Throttle, throttling
from .._engine import accepted, handover
from .._engine.catalog import ACTIONS
from .._engine.finding import PLANNED, SKIPPED, Finding, not_an_id, parse_id
from .._engine.handover import Surveyed
from .._engine.identify import identify, owner_of_rows
from .._engine.journal import Journal
from .._engine.limits import Limits
from .._engine.nova_sweep import Context, SweepClass
from .._engine.output import despite_errors, to_result
from .._engine.runner import Find, Mode, Runner
from .._engine.services import Services
from .._engine.sweep import AnySweep, Step
from .._engine.tally import Tally
from .._engine.target import Candidate
from .._hypervisors.witness import Hypervisors
from .._nova.census import Census
from .._nova.exclusions import spellings
from . import erasure
from .ages import Ages
from .options import CLOUD


def services_for(deployment: Deployment, options: Options) -> Services:
    return Services(deployment, {option.name: options.values.get(option.name) for option in CLOUD})


def run(make: SweepClass, deployment: Deployment, options: Options) -> Result[StepResult]:
    services, step = services_for(deployment, options), make.step
    for name in ("findings_file", "journal"):
        if file := options.path(name):
            with file_errors("write", file, named(name)):
                require_file(file)
    notes = _keep_to_subject(step, deployment, services, options)
    with throttling(options, deployment.parameters, deployment.timeout) as throttle:
        path = options.path("survey")
        # With a plan, the role gives an empty `only`. So nothing is fixed if the file with the plan's ids is lost.
        planned = path and handover.planned(path, deployment, step)
        own = Options({**options.values, "only": None}, options.check_mode) if planned else options
        sweep, limits = _set_up(make, _context(deployment, services, own, throttle), planned or None)
        surveyed = Surveyed.read(path, deployment, sweep) if path and (path.exists() or not planned) else None
        journal, mode = _journal(deployment, services, options), Mode.CHECK if options.check_mode else Mode.FIX
        runner = partial(Runner, sweep, limits, None if options.check_mode else journal, mode, surveyed=surveyed)
        tally = _run(runner, surveyed.candidates if surveyed else sweep.find, options)
        sweep.warnings += throttle.preview() if options.check_mode else ()
    sweep.warnings += [*notes, *_about_accepted(options)]
    # The role looks up the project names itself, once, for its report.
    names = services.project_name if step.cloud and not (in_role() or options["erase"]) else None
    file, most = options.path("findings_file"), options["max_findings"]
    return despite_errors(tally, partial(to_result, sweep, limits, tally, file, most, names))


def _journal(deployment: Deployment, services: Services, options: Options) -> Journal | None:
    if not (path := options.path("journal")):
        return None
    return Journal(path, deployment.identity, lambda: caller(services.keystone_user()), options["erase"])


def look(make: SweepClass, deployment: Deployment, services: Services, options: Options) -> Result[StepResult]:
    """Return what a sweep would find and do, for explain. Nothing is written."""
    sweep, limits = _set_up(make, _context(deployment, services, options, Throttle((), 0, 0)))
    limits = replace(limits, show_recent=True)
    tally = _run(partial(Runner, sweep, limits, None, Mode.CHECK), sweep.find, options)
    return to_result(sweep, limits, tally, None, options["max_findings"], services.project_name)


def _keep_to_subject(step: Step, deployment: Deployment, services: Services, options: Options) -> list[str]:
    text, subject, notes = options["subject"], None, []
    if text and step.purges:
        subject = owner_of_rows(text, deployment)
    elif text:
        search = identify(text, deployment, services.login if step.cloud else None, trusted=in_role())
        subject, notes = search.only_match(), [] if search.matches else search.nothing_found()
    if options["erase"]:
        erasure.require_subject(subject)
    services.keep_to(subject)
    return notes


def _about_accepted(options: Options) -> list[str]:
    """Return notes about expired entries. Only the role sees all sweeps, so only it can report unused entries."""
    entries = [] if in_role() else accepted.parse(options["accepted"] or (), "accepted")
    return accepted.expired_notes(entries, now().date(), "accepted")


class Looked(NamedTuple):
    result: Result[StepResult]
    work: bool
    """Whether the sweep's module has work to do."""
    handed_over: bool
    """Whether the candidates were written to the handover file. If not, the module finds them itself."""


def survey(make: SweepClass, deployment: Deployment, services: Services, options: Options, path: Path) -> Looked:
    sweep, limits = _set_up(make, _context(deployment, services, options, Throttle((), 0, 0)))
    notebook, all_found = handover.Notebook(), False

    def find() -> Iterator[Candidate | None]:
        nonlocal all_found
        for candidate in sweep.find():
            if candidate and not options.check_mode:
                notebook.found(candidate)
            yield candidate
        all_found = True

    mode, watch = (Mode.CHECK, None) if options.check_mode else (Mode.LOOK, notebook.judged)
    tally = _run(partial(Runner, sweep, limits, _journal(deployment, services, options), mode), find, options, watch)
    work = not options.check_mode and tally.counts[PLANNED] > 0
    may_be_cured = sweep.step.after_repairs and not options.check_mode and tally.counts[SKIPPED] > 0
    handed_over = all_found and (work or may_be_cured)
    if handed_over:
        notebook.write(path, deployment, sweep, changes=tally.against_cap, journal_bytes=tally.journal_bytes)
    result = to_result(sweep, limits, tally, None if work else options.path("findings_file"), max_findings=0)
    result.values["journal_bytes"] = tally.journal_bytes
    # The module may fail before it has read what we found. After a purge that fails, nothing more is removed.
    if work and sweep.needs_history and not sweep.step.purges:
        result.values["instances_to_fix"] = sorted(tally.planned)
    return Looked(result, work, handed_over)


def _run(
    make: Callable[[Tally], Runner], find: Find, options: Options, watch: Callable[[Finding], None] | None = None
) -> Tally:
    every = bool(options["findings_file"])
    tally = Tally(options["max_findings"], every=every, nameless=options["erase"], watch=watch)
    runner = make(tally)
    with showing_progress(options.path("progress_file"), runner.status):
        runner.run(find)
    return tally


def _context(deployment: Deployment, services: Services, options: Options, throttle: Throttle) -> Context:
    return Context(deployment, Census(deployment, Hypervisors.of(deployment, options)), services, options, throttle)


def _set_up(make: SweepClass, context: Context, planned: Iterable[str] | None = None) -> tuple[AnySweep, Limits]:
    sweep, deployment, options = make(context), context.deployment, context.options
    only = planned or options["only"]
    return sweep, Limits(
        cutoff=Ages.of(options.values).cutoff,
        include_unknown=options["include_unknown"],
        hold_down_hosts=options["hold_down_hosts"],
        max_changes=None if options["max_changes"] < 0 else options["max_changes"],
        cells=None if deployment.selected == deployment.cells else deployment.selected,
        target_ids=options.uuids("instance_uuids"),
        project_ids=_projects(options["project_ids"], context.services.project),
        erase=options["erase"],
        only=None if only is None else _own_findings(sweep, only),
        in_scope=partial(context.services.covers, sweep.step.lists) if context.services.reach else None,
        accepted=accepted.Accepted(accepted.parse(options["accepted"] or (), named("accepted")), now().date()),
    )


def _projects(given: list[str] | None, subject: str | None) -> set[str] | None:
    limits = [set().union(*map(spellings, ids)) for ids in (given, subject and [subject]) if isinstance(ids, list)]
    return set.intersection(*limits) if limits else None


def _own_findings(sweep: AnySweep, ids: Iterable[str]) -> dict[Candidate, str]:
    own = {}
    for text in ids:
        action, candidate = parse_id(text, ACTIONS)
        if action in (one.name for one in sweep.step.actions):
            if not (target_id := sweep.target_id(candidate.target_id)):
                raise not_an_id(text)
            own[Candidate(target_id, intern(candidate.resource))] = intern(action)
    return own
