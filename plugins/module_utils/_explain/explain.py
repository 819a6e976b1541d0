"""Explains one subject: what the databases and services know, what the sweeps find, and the command that fixes it."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from .._archive import export
from .._base.commands import with_commands
from .._base.errors import CleanupError
from .._base.files import expanded
from .._base.naming import PREFIX
from .._base.options import Settings
from .._base.reasons import Code
from .._base.result import Result, Values, attempt, counted, shortened
from .._base.shapes import FindingResult
from .._base.times import parse_age
from .._base.values import as_uuid
from .._db.deployment import Deployment
from .._engine import subject as subjects
from .._engine.identify import Match, Search, identify
from .._engine.services import Services
from .._engine.subject import SERVER, SUBJECT, Subject
from .._hypervisors.options import LISTS
from .._hypervisors.witness import Hypervisors
from .._nova.census import DEAD, Census
from .._nova.exclusions import EXCLUDED_REASON, held_reason, spellings
from .._nova.policy import ARCHIVE_AGE, HOLDS, PURGE_AGE, Policy
from .._nova.shares import shares_of_deleted
from .._report.overlaps import each_once
from .._role.calls import Call, arguments_from
from .._role.gate import Gate
from .._role.looking import look_in_turn, options_to_look
from .._steps import sweeps
from .._steps.ages import Age, Ages
from .._steps.options import age_option
from .._steps.table import STEPS, SWEEPS, setting
from . import ending, hosts, resources, servers
from .teller import Chapter, Teller, wrapped

_TELLERS: dict[str, Callable[[Teller, str], Chapter]] = {
    SERVER: servers.server,
    subjects.VOLUME: resources.volume,
    subjects.ATTACHMENT: resources.attachment,
    subjects.PORT: resources.port,
    subjects.MIGRATION: resources.migration,
    subjects.PROVIDER: hosts.provider,
    subjects.HOST: hosts.host,
}
_MOST_SERVERS, _MOST_FINDINGS = 3, 10_000
_NO_AGE = ("sweep_older_than", "0", "Nova has finished its work on it (for a server, see openstack server event list)")
# For each reason code: the variable that overrides it, its value, and what the operator must check first.
_WAIVERS = {
    Code.TOO_RECENT: _NO_AGE,
    Code.NO_AGE: _NO_AGE,
    Code.UNKNOWN: (
        "include_unknown",
        "true",
        "each server that Nova has no record of is really deleted, and does not belong to another cloud",
    ),
}
_NOT_FOR_A_TICKET = ("instance_uuids", "project_ids", "journal", "sweep_max_runtime")


@dataclass(frozen=True)
class Ticket:
    deployment: Deployment
    services: Services
    settings: Settings
    """The settings, with the same keys as the role's variables."""
    command: str
    """The command that starts a run, with the operator's own arguments."""

    @property
    def hypervisors(self) -> Hypervisors:
        path = self.settings.get(LISTS.key)
        return Hypervisors.read(self.deployment, Path(path) if path else None)


@dataclass
class _Found:
    findings: list[FindingResult]
    not_checked: dict[str, str]
    """For each step that could not check, the reason."""
    most_changes: int = 0
    waiting: dict[str, list[str]] = field(default_factory=dict)
    """For each server whose guest may still run, the hosts that may have it."""


def explain(ticket: Ticket) -> Result[Values]:
    deployment, settings = ticket.deployment, ticket.settings
    for cell in (cell for cell in deployment.cells if not cell.failure):
        cell.db.remember_scans()
    use_cloud = setting(settings, "cloud_steps")
    folder = expanded(settings["export_dir"]) if settings.get("export_dir") else None
    teller = Teller(deployment, ticket.services, use_cloud, folder, ticket.hypervisors)
    search = identify(settings[SUBJECT.key], deployment, ticket.services.login if use_cloud else None)
    if search.by_id and ticket.hypervisors.lists:
        search.ask(
            "the hypervisors",
            lambda: [Match(Subject(SERVER, search.text))] if ticket.hypervisors.knows(search.text) else [],
        )
    if len(search.matches) != 1 and not _is_exported(search, teller):
        lines = search.several_found() if search.matches else [*search.nothing_found(), *_about_export(search, teller)]
        story = [line for text in lines for line in wrapped(text, "")]
        return _result(story, search, None, None, _Found([], {}), None, search.not_checked)
    subject = search.matches[0].subject
    teller.not_checked.update({place[0].upper() + place[1:]: why for place, why in search.not_checked.items()})
    if unheard := ticket.hypervisors.not_checked():
        teller.not_checked["Some hypervisors"] = " ".join(shortened(unheard, _MOST_SERVERS))
    ticket.services.keep_to(subject)
    ticket.services.steps = set(STEPS)
    first = _TELLERS[subject.type](teller, subject.id)
    others = list(dict.fromkeys(first.servers))
    chapters = [first, *(servers.server(teller, uuid) for uuid in others[:_MOST_SERVERS])]
    found = _find(ticket, settings)
    command, how = _command(ticket, subject, found)
    found.findings = sorted(each_once(found.findings), key=lambda finding: not finding["urgent"])
    story = [
        *(line for chapter in chapters for line in chapter.lines()),
        *ending.what_is_wrong(found.findings, first.hints, all_checked=not (found.not_checked or teller.not_checked)),
        *how,
        *_outlook(ticket, subject),
        *ending.unchecked({**teller.not_checked, **{f"step {name}": why for name, why in found.not_checked.items()}}),
    ]
    return _result(story, search, subject, first.name, found, command, {**teller.not_checked, **found.not_checked})


def _is_exported(search: Search, teller: Teller) -> bool:
    """Return whether the search has exactly one match, after looking for a purged server in the export folder."""
    if search.by_id and teller.export_dir and not search.matches:
        search.ask("the export", partial(_in_export, teller, search.text))
    return len(search.matches) == 1


def _in_export(teller: Teller, uuid: str) -> list[Match]:
    return [Match(Subject(SERVER, uuid))] if teller.export_dir and export.search(teller.export_dir, uuid) else []


def _about_export(search: Search, teller: Teller) -> list[str]:
    kept = (
        "" if teller.export_dir else f" Set {PREFIX}export_dir to keep a record of the servers that later runs purge."
    )
    return (
        [f"Check the id and the region. Nova keeps no record of a server that was purged.{kept}"]
        if search.by_id
        else []
    )


def _result(
    story: list[str],
    search: Search,
    subject: Subject | None,
    name: str | None,
    found: _Found,
    command: str | None,
    not_checked: Mapping[str, str],
) -> Result[Values]:
    return Result(
        {
            **with_commands("story", story),
            "subject": subject and {**subject._asdict(), "name": name},
            "matches": [{**one.subject._asdict(), "about": one.about} for one in search.matches[:_MOST_FINDINGS]],
            "findings": found.findings,
            "command": command,
            "not_checked": dict(not_checked),
        }
    )


def _find(ticket: Ticket, settings: Settings) -> _Found:
    """Run every sweep in check mode, so that each one judges the subject as it would in a run."""
    settings = {key: value for key, value in settings.items() if key not in _NOT_FOR_A_TICKET}
    is_server = bool(ticket.services.reach and ticket.services.reach.subject.type == SERVER)
    calls = [
        Call(name, "", arguments_from(settings, step), Ages(Age(setting(settings, age_option(step).key))))
        for name, step in STEPS.items()
        if name in SWEEPS
        and (setting(settings, "cloud_steps") or not step.cloud)
        and (is_server or not step.purges)
        and (step.module or ticket.hypervisors.lists)
    ]

    def look(call: Call, gate: Gate) -> Call:
        options = options_to_look(call, gate, check_mode=True, max_changes=-1, max_findings=_MOST_FINDINGS)
        result = attempt(partial(sweeps.look, SWEEPS[call.step], ticket.deployment, ticket.services, options))
        return replace(call, work=False, result=result.returned(check_mode=True))

    found = _Found([], {})
    for call in look_in_turn(calls, ticket.deployment, look):
        result = call.result or {}
        if not result.get("complete"):
            found.not_checked[call.step] = next(iter([*result.get("problems", ()), *result.get("notes", ())]), "")
        found.findings += ({"step": call.step, **finding} for finding in result.get("findings", ()))
        found.most_changes = max(found.most_changes, result.get("changes_against_cap", 0))
        found.waiting.update(result.get("waiting_for_hosts", {}))
    return found


def _waiver(finding: FindingResult) -> tuple[str, str, str] | None:
    request = STEPS[finding["step"]].request
    if request and Code.of(finding["reason_code"]) is Code.NOT_ASKED:
        return request.option.key, "true", request.check_first
    return _WAIVERS.get(Code.of(finding["reason_code"]))


def _command(ticket: Ticket, subject: Subject, found: _Found) -> tuple[str | None, list[str]]:
    """Return the command that fixes the findings, and the lines that present it.

    The sweeps are tried again with the command's overrides, so that the command does what the text says.
    """
    waived: dict[str, tuple[str, str]] = {}
    told = found.waiting
    while more := {
        waiver[0]: waiver[1:] for finding in found.findings if (waiver := _waiver(finding)) and waiver[0] not in waived
    }:
        waived.update(more)
        found = _find(ticket, {**ticket.settings, **{key: value for key, (value, _proviso) in waived.items()}})
    planned = [finding for finding in found.findings if finding["outcome"] == "planned"]
    # A finding gives only its first obstacle, so the story has not yet named a hold that an override uncovers.
    held = list(ending.also_held({uuid: hosts for uuid, hosts in found.waiting.items() if uuid not in told}))
    if not planned:
        return None, held
    # Include every step that has a finding, because a finding that is left alone holds back the later steps.
    asked = {**ticket.settings, **waived}
    steps = list(dict.fromkeys(one["step"] for one in found.findings if not STEPS[one["step"]].only_reports(asked)))
    variables = {SUBJECT.key: str(subject) if subject.type == subjects.HOST else subject.id}
    variables.update({key: value for key, (value, _proviso) in waived.items()})
    variables.update({name: "true" for name in steps if not setting(ticket.settings, name)})
    if 0 <= setting(ticket.settings, "max_changes") < found.most_changes:
        variables["max_changes"] = str(found.most_changes)
    words = [word for key, value in variables.items() for word in ("-e", f"{PREFIX}{key}={value}")]
    command = f"{ticket.command} {shlex.join([*words, '--tags', ','.join(steps)])}"
    provisos = [proviso for _value, proviso in waived.values()]
    limits = [PREFIX + key for key in ("instance_uuids", "project_ids", "cells") if key in ticket.settings]
    return command, [*ending.how_to_fix(command, counted(len(planned), "finding"), provisos, limits), *held]


def _outlook(ticket: Ticket, subject: Subject) -> Iterator[str]:
    if subject.type != SERVER or ticket.deployment.failures:
        return
    settings, instance = ticket.settings, Census(ticket.deployment, ticket.hypervisors).take([subject.id])[subject.id]
    if not (instance.row and instance.state in DEAD):
        return
    own = Policy(
        *(setting(settings, key) for key in (ARCHIVE_AGE, PURGE_AGE)), *(settings.get(key, []) for key in HOLDS)
    )
    try:
        policy = own.joined(Policy.read(ticket.deployment.config))
    except CleanupError as error:
        yield from wrapped(str(error), "")
        return
    hold = instance.hold if setting(settings, "hold_down_hosts") else None
    kept = instance.sighting or (hold.text if hold and hold.keeps_rows else None)
    if (project := (instance.project_id or "").lower()) in set().union(*map(spellings, policy.exclude_projects)):
        kept = held_reason(project).text
    elif subject.id in map(as_uuid, policy.exclude_instances):
        kept = EXCLUDED_REASON.text
    elif shares := shares_of_deleted(instance.row.cell, [subject.id]).get(subject.id):
        kept = f"It still has the share {min(shares)}."
    purge = parse_age(policy.purge_older_than, PURGE_AGE) if policy.purge_older_than else None
    yield from ending.outlook(instance, kept, parse_age(str(policy.archive_older_than), ARCHIVE_AGE), purge)
