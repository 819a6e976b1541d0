"""Explains one subject: what the databases and services know, what the sweeps find, and the command that fixes it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from .._archive import export
from .._base.commands import with_commands
from .._base.errors import CleanupError
from .._base.files import expanded
from .._base.naming import PREFIX
from .._base.options import Settings
from .._base.result import Result, Values, attempt, counted, shortened
from .._base.shapes import FindingResult
from .._base.times import parse_age
from .._db.deployment import Deployment
from .._engine import subject as subjects
from .._engine.identify import identify
from .._engine.search import Match, Search
from .._engine.services import Services
from .._engine.subject import SERVER, SUBJECT, Subject
from .._hypervisors.options import LISTS
from .._hypervisors.witness import Hypervisors
from .._nova.census import Census
from .._nova.instance import DEAD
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
from . import command, ending, other_stories, project_reading, project_story, story
from .reading import Reader
from .words import Chapter, items, wrapped

_MOST_SERVERS, _MOST_FINDINGS = 3, 10_000
_NOT_FOR_A_TICKET = ("instance_uuids", "project_ids", "journal", "sweep_max_runtime", "erase")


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

    def policy(self) -> Policy:
        """Return the policy, together with the operator's own ages and holds."""
        ages = (setting(self.settings, key) for key in (ARCHIVE_AGE, PURGE_AGE))
        own = Policy(*ages, *(self.settings.get(key, []) for key in HOLDS))
        return own.joined(Policy.read(self.deployment.config))


@dataclass
class _Found:
    findings: list[FindingResult]
    not_checked: dict[str, str]
    """For each step that could not check, the reason."""
    checked: list[str] = field(default_factory=list)
    most_changes: int = 0
    waiting: dict[str, list[str]] = field(default_factory=dict)
    """For each server whose guest may still run, the hosts that may have it."""


def explain(ticket: Ticket) -> Result[Values]:
    deployment, settings = ticket.deployment, ticket.settings
    for cell in deployment.readable:
        cell.db.remember_scans()
    use_cloud = setting(settings, "cloud_steps")
    folder = expanded(settings["export_dir"]) if settings.get("export_dir") else None
    reader = Reader(deployment, ticket.services, use_cloud, folder, ticket.hypervisors)
    search = identify(settings[SUBJECT.key], deployment, ticket.services.login if use_cloud else None)
    if search.by_id and ticket.hypervisors.lists:
        search.ask(
            "the hypervisors",
            lambda: [Match(Subject(SERVER, search.text))] if ticket.hypervisors.knows(search.text) else [],
        )
    if len(search.matches) != 1 and not _is_exported(search, reader):
        lines = search.several_found() if search.matches else [*search.nothing_found(), *_about_export(search, reader)]
        return _result(
            [line for text in lines for line in wrapped(text, "")],
            search,
            None,
            None,
            _Found([], {}),
            None,
            search.not_checked,
        )
    subject = search.matches[0].subject
    reader.not_checked.update({place[0].upper() + place[1:]: why for place, why in search.not_checked.items()})
    if unheard := ticket.hypervisors.not_checked():
        reader.not_checked["Some hypervisors"] = " ".join(shortened(unheard, _MOST_SERVERS))
    ticket.services.steps = set(STEPS)
    chapters = _chapters(ticket, reader, subject)
    servers = list(dict.fromkeys(uuid for chapter in chapters for uuid in chapter.servers))[:_MOST_SERVERS]
    chapters += (_chapter(ticket, reader, Subject(SERVER, uuid)) for uuid in servers)
    focus, found = _first_with_findings(ticket, [subject, *(Subject(SERVER, uuid) for uuid in servers)])
    line, how = _command(ticket, focus, found)
    found.findings = sorted(each_once(found.findings), key=lambda finding: not finding["urgent"])
    lines = [text for chapter in chapters for text in chapter.lines()]
    if focus != subject:
        lines.append(
            f"No step has a finding about the {subject.type.replace('_', ' ')} itself, so we checked its server too."
        )
    lines += ending.what_is_wrong(
        found.findings, chapters[0].hints, [one for part in chapters for one in part.troubles]
    )
    lines += ending.what_may_block([one for part in chapters for one in part.blocks])
    lines += [*how, *_outlook(ticket, subject)]
    if not found.findings:
        lines += ending.what_was_checked(found.checked, asked_hypervisors=bool(ticket.hypervisors.lists))
    lines += ending.unchecked(
        {**reader.not_checked, **{f"step {name}": why for name, why in found.not_checked.items()}}
    )
    return _result(lines, search, subject, chapters[0].name, found, line, {**reader.not_checked, **found.not_checked})


def _first_with_findings(ticket: Ticket, in_turn: Sequence[Subject]) -> tuple[Subject, _Found]:
    """A ticket that names a volume or an address is often about its server."""
    not_checked: dict[str, str] = {}
    for subject in in_turn:
        ticket.services.keep_to(subject)
        found = _find(ticket, ticket.settings)
        found.not_checked = not_checked = {**not_checked, **found.not_checked}
        found.checked = [step for step in found.checked if step not in not_checked]
        if found.findings:
            break
    return subject, found


def _chapters(ticket: Ticket, reader: Reader, subject: Subject) -> list[Chapter]:
    if subject.type != subjects.FLOATING_IP:
        return [_chapter(ticket, reader, subject)]
    found = reader.floating_ip(subject.id)
    first = other_stories.floating_ip(subject.id, found, reader.owners)
    return [
        first,
        *(_chapter(ticket, reader, Subject(subjects.PORT, id_)) for one in items(found) if (id_ := one["port_id"])),
    ]


def _chapter(ticket: Ticket, reader: Reader, subject: Subject) -> Chapter:
    id_, owners = subject.id, reader.owners
    tell: dict[str, Callable[[], Chapter]] = {
        SERVER: lambda: story.server(reader.server(id_), owners),
        subjects.VOLUME: lambda: other_stories.volume(reader.volume(id_), owners),
        subjects.ATTACHMENT: lambda: other_stories.attachment(id_, reader.attachment(id_), owners),
        subjects.PORT: lambda: other_stories.port(reader.port(id_), owners),
        subjects.MIGRATION: lambda: other_stories.migration(id_, reader.migration(id_), reader.allocations(id_)),
        subjects.PROVIDER: lambda: other_stories.provider(id_, *reader.provider(id_)),
        subjects.HOST: lambda: other_stories.host(reader.host(id_)),
        subjects.IMAGE: lambda: other_stories.image(reader.image(id_), owners),
        subjects.PROJECT: lambda: project_story.project(project_reading.project(reader, id_, ticket.policy), owners),
        subjects.GROUP: lambda: project_story.group(project_reading.group(reader, id_), owners),
    }
    return tell[subject.type]()


def _is_exported(search: Search, reader: Reader) -> bool:
    """Return whether the search has exactly one match, after looking for a purged server in the export folder."""
    if search.by_id and reader.export_dir and not search.matches:
        search.ask("the export", partial(_in_export, reader, search.text))
    return len(search.matches) == 1


def _in_export(reader: Reader, uuid: str) -> list[Match]:
    return [Match(Subject(SERVER, uuid))] if reader.export_dir and export.search(reader.export_dir, uuid) else []


def _about_export(search: Search, reader: Reader) -> list[str]:
    if not search.by_id or reader.export_dir:
        return []
    return [f"If you keep an export of purged servers, set {PREFIX}export_dir to search that too."]


def _result(
    lines: list[str],
    search: Search,
    subject: Subject | None,
    name: str | None,
    found: _Found,
    line: str | None,
    not_checked: Mapping[str, str],
) -> Result[Values]:
    return Result(
        {
            **with_commands("story", lines),
            "subject": subject and {**subject._asdict(), "name": name},
            "matches": [{**one.subject._asdict(), "about": one.about} for one in search.matches[:_MOST_FINDINGS]],
            "findings": found.findings,
            "command": line,
            "not_checked": dict(not_checked),
        }
    )


def _find(ticket: Ticket, settings: Settings) -> _Found:
    """Run every sweep in check mode, so that each one judges the subject as it would in a run."""
    settings = {key: value for key, value in settings.items() if key not in _NOT_FOR_A_TICKET}
    reach = ticket.services.reach
    owns_rows = not reach or reach.subject.type == SERVER
    calls = [
        Call(name, "", arguments_from(settings, step), Ages(Age(setting(settings, age_option(step).key))))
        for name, step in STEPS.items()
        if name in SWEEPS
        and (setting(settings, "cloud_steps") or not step.cloud)
        and (owns_rows or not step.purges)
        and (step.module or ticket.hypervisors.lists)
    ]

    def look(call: Call, gate: Gate) -> Call:
        options = options_to_look(call, gate, check_mode=True, max_changes=-1, max_findings=_MOST_FINDINGS)
        result = attempt(partial(sweeps.look, SWEEPS[call.step], ticket.deployment, ticket.services, options))
        return replace(call, work=False, result=result.returned(check_mode=True))

    if not ticket.deployment.failures:
        ticket.services.start(name for call in calls for name in STEPS[call.step].lists)
    found = _Found([], {})
    for call in look_in_turn(calls, ticket.deployment, look):
        result = call.result or {}
        if result.get("complete"):
            found.checked.append(call.step)
        else:
            found.not_checked[call.step] = next(iter([*result.get("problems", ()), *result.get("notes", ())]), "")
        found.findings += (
            {"step": call.step, **command.with_own_arguments(finding, ticket.command)}
            for finding in result.get("findings", ())
        )
        found.most_changes = max(found.most_changes, result.get("changes_against_cap", 0))
        found.waiting.update(result.get("waiting_for_hosts", {}))
    return found


def _command(ticket: Ticket, subject: Subject, found: _Found) -> tuple[str | None, list[str]]:
    """Return the command that fixes the findings, and the lines that present it.

    The sweeps are tried again with the command's overrides, so that the command does what the text says.
    """
    overrides: dict[str, str] = {}
    provisos, told, without = [], found.waiting, found
    while more := command.waivers(found.findings, overrides):
        overrides.update({key: value for key, value, _proviso in more})
        provisos += [proviso for _key, _value, proviso in more]
        found = _find(ticket, {**ticket.settings, **overrides})
    # A finding gives only its first obstacle, so the story has not yet named a hold that an override uncovers.
    held = list(ending.also_held({uuid: hosts for uuid, hosts in found.waiting.items() if uuid not in told}))
    if _planned(found) == _planned(without):  # the overrides would gain nothing
        found, overrides, provisos = without, {}, []
    if not (planned := _planned(found)):
        return None, held
    line = (
        f"{ticket.command} {command.arguments(subject, found.findings, ticket.settings, overrides, found.most_changes)}"
    )
    limits = [PREFIX + key for key in ("instance_uuids", "project_ids", "cells") if key in ticket.settings]
    return line, [*held, *ending.how_to_fix(line, counted(len(planned), "finding"), provisos, limits)]


def _planned(found: _Found) -> set[str]:
    return {finding["id"] for finding in found.findings if finding["outcome"] == "planned"}


def _outlook(ticket: Ticket, subject: Subject) -> Iterator[str]:
    if subject.type != SERVER or ticket.deployment.failures:
        return
    settings, instance = ticket.settings, Census(ticket.deployment, ticket.hypervisors).take([subject.id])[subject.id]
    if not (instance.row and instance.state in DEAD):
        return
    try:
        policy = ticket.policy()
    except CleanupError as error:
        yield from wrapped(str(error), "")
        return
    shares = shares_of_deleted(instance.row.cell, [subject.id]).get(subject.id, ())
    kept = ending.why_kept(instance, policy, shares, hold_down_hosts=setting(settings, "hold_down_hosts"))
    purge = parse_age(policy.purge_older_than, PURGE_AGE) if policy.purge_older_than else None
    yield from ending.outlook(instance, kept, parse_age(str(policy.archive_older_than), ARCHIVE_AGE), purge)
