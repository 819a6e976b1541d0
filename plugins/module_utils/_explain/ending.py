"""The end of an explanation: what is wrong, how to fix it, and what happens to the rows. It does no I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta

from .._base.commands import CommandLine
from .._base.losses import Loss
from .._base.naming import PREFIX
from .._base.reasons import Code, Reason
from .._base.shapes import FindingResult
from .._base.times import now
from .._base.values import as_uuid
from .._engine.catalog import LOSSES
from .._engine.verdict import REPORT
from .._nova.exclusions import EXCLUDED_REASON, held_reason, spellings
from .._nova.instance import ARCHIVED, Instance
from .._nova.policy import Policy
from .._report.words import readable, spaced
from .._sweeps.servers.snapshot_rules import LOST
from .words import Trouble, advised, listed, titled, wrapped

_MOST_ALIKE, _MOST_GROUPS = 3, 8
_NEVER_CHECKED = (
    "anything inside a guest, network traffic, routers and security groups, the storage itself, and whether a request "
    "would pass the policies or find a host"
)
_CHECKS = {
    **dict.fromkeys(("mapping_repair", "mapping_purge"), "instance mappings and build requests"),
    **dict.fromkeys(("volumes", "volume_repair", "volume_mismatches"), "volume attachments"),
    **dict.fromkeys(("allocations", "allocation_repair"), "allocations"),
    "port_preserve": "network info caches",
    "ports": "ports of deleted servers",
    "server_repair": "servers' states, hosts and request specs",
    "migrations": "unfinished moves",
    "host_cleanup": "records of hosts",
    "stuck_servers": "stuck tasks",
    "snapshots": "images of shelved servers",
    "guests": "the hypervisors' guests",
}


def what_is_wrong(
    findings: Sequence[FindingResult], hints: Sequence[Reason], troubles: Sequence[Trouble]
) -> Iterator[str]:
    if not (findings or hints or troubles):
        yield "We find nothing wrong in what we checked."
        return
    yield "What is wrong:"
    # A server that has lost its snapshot and is not yet offloaded is saved by an unshelve.
    if urgent := [one for one in findings if one["urgent"] and one["kind"] != LOST]:
        servers = dict.fromkeys(titled(one["names"]["server"], one["instance_uuid"] or "") for one in urgent)
        yield from wrapped(
            f"URGENT: Do not start, reboot or unshelve {listed(list(servers))} before this is fixed.", "  "
        )
    elif any(one["urgent"] for one in findings):
        yield "  URGENT."
    has_advice = any(finding["reason_code"] != Code.TOO_RECENT.key for finding in findings)
    for text, advice, command, unknown_to_steps in dict.fromkeys(troubles):
        yield from (
            wrapped(text, "  ") if has_advice and not unknown_to_steps else advised(f"{text} {advice}", command, "  ")
        )
    alike = defaultdict(list)
    repairable = {finding["instance_uuid"] for finding in findings if finding["kind"] == "stale_task"}
    for finding in (
        one for one in findings if not (one["kind"] == "stuck_server" and one["instance_uuid"] in repairable)
    ):
        alike[finding["kind"], finding["action"], finding["outcome"], _why_not(finding)].append(finding)
    for (kind, action, _outcome, why_not), some in list(alike.items())[:_MOST_GROUPS]:
        for finding in some[:_MOST_ALIKE]:
            yield from wrapped(f"{_heading(kind, finding)}. {readable(finding['evidence'])}{_size(finding)}", "  ")
        if len(some) > _MOST_ALIKE:
            yield f"  And {len(some) - _MOST_ALIKE:,} more like it."
        them = "it" if len(some) == 1 else "them"
        fate = f"would not fix {them}. {why_not}" if why_not else f"would fix {them}: {spaced(action)}."
        if loss := LOSSES.get(action):
            yield from wrapped(f"The fix destroys for good: {Loss.of(loss).words(len(some))}.", "    ")
        command = some[0]["command"]
        yield from advised(f"A normal run {fate}".removesuffix(f" {command}"), command, "    ")
    if others := sum(map(len, list(alike.values())[_MOST_GROUPS:])):
        yield f"  And {others:,} more findings. To list all of them, run an audit with this subject."
    for hint in hints:
        yield from advised(hint.text, hint.command, "  ")


def what_may_block(blocks: Sequence[str]) -> Iterator[str]:
    if blocks:
        yield "This is no fault, but may be why a request is refused:"
        yield from (line for text in blocks for line in wrapped(text, "  "))


def what_was_checked(steps: Iterable[str], *, asked_hypervisors: bool) -> Iterator[str]:
    """Say what it means that no step has a finding."""
    things = list(dict.fromkeys(_CHECKS.get(step, spaced(step)) for step in steps))
    yield from wrapped(f"Checked, with no finding: {', '.join(things) or 'nothing'}.", "")
    guests = (
        ""
        if asked_hypervisors
        else f" Whether the hypervisors have the right guests, unless you set {PREFIX}hypervisors."
    )
    yield from wrapped(f"Never checked: {_NEVER_CHECKED}.{guests}", "")


def _heading(kind: str, finding: FindingResult) -> str:
    """Name the kind and the server. For a host or a provider, the evidence already names it."""
    words, uuid = spaced(kind).capitalize(), finding["instance_uuid"]
    link = ":" if "server" in kind else " of server"
    return f"{words}{link} {titled(finding['names']['server'], uuid)}" if uuid else words


def _size(finding: FindingResult) -> str:
    amounts = sorted(finding["details"].get("resources", {}).items())
    return f" It has {', '.join(f'{n:,} {name}' for name, n in amounts)}." if amounts else ""


def _why_not(finding: FindingResult) -> str | None:
    # One text for all, because each finding's own reason has different dates and would prevent grouping.
    if finding["reason_code"] == Code.TOO_RECENT.key:
        advice = (
            f" If it lasts, explain again later, or with {PREFIX}sweep_older_than=0."
            if finding["action"] == REPORT.name
            else ""
        )
        return (
            f"It is recent, so Nova may still be working on it. A run waits for {PREFIX}sweep_older_than, which is one "
            f"hour by default.{advice}"
        )
    return None if finding["outcome"] == "planned" else str(finding["reason"])


def how_to_fix(command: str, findings: str, provisos: Sequence[str], limits: Sequence[str]) -> Iterator[str]:
    if provisos:
        yield "The command below overrides some of the defaults, for this run only. First make sure that:"
        yield from (f"  - {proviso}" for proviso in provisos)
    yield f"To fix {findings} and change nothing else, run:"
    yield CommandLine(f"    {command}")
    if limits:
        yield from wrapped(
            f"The command fixes nothing outside your {' and '.join(limits)}. This explanation is not limited.", ""
        )


def also_held(waiting: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """`waiting` has the hosts that may have each server's guest. No hosts means any host."""
    if waiting:
        hosts = sorted({host for some in waiting.values() for host in some}) if all(waiting.values()) else []
        yield from wrapped(
            f"Even with its other limits lifted, a run would hold each server whose guest may still be on "
            f"{' or '.join(hosts) or 'any host'}. To get a command, explain again with {PREFIX}hypervisors="
            f"{','.join(hosts) or 'GROUP'}. Or, if virsh list --all there shows no such guest, explain again with "
            f"{PREFIX}hold_down_hosts=false.",
            "",
        )


def why_kept(instance: Instance, policy: Policy, shares: Collection[str], *, hold_down_hosts: bool) -> str | None:
    if (project := (instance.project_id or "").lower()) in set().union(*map(spellings, policy.exclude_projects)):
        return held_reason(project).text
    if instance.uuid in map(as_uuid, policy.exclude_instances):
        return EXCLUDED_REASON.text
    if shares:
        return f"It still has the share {min(shares)}."
    hold = instance.hold if hold_down_hosts else None
    return instance.sighting or (hold.text if hold and hold.keeps_rows else None)


def outlook(instance: Instance, kept: str | None, archive_age: timedelta, purge_age: timedelta | None) -> Iterator[str]:
    """Yield when a deleted server's rows will be archived and purged. `kept` is the reason why they are held back."""
    archived, since = instance.state == ARCHIVED, instance.came_back or instance.dead_since
    if kept:
        yield from wrapped(f"It will not be {'' if archived else 'archived or '}purged. {kept}", "")
    elif since:
        ages = {} if archived else {"archived": archive_age}
        if purge_age is not None:
            ages["purged"] = max([purge_age, *ages.values()])
        days = {fate: since + age for fate, age in ages.items()}
        fates = [
            f"{fate} {f'on or after {day:%Y-%m-%d}' if day > now() else 'at the next run'}"
            for fate, day in days.items()
        ]
        if fates:
            yield from wrapped(
                f"Unless an unfixed leftover holds the server back, its rows will be {', and '.join(fates)}.", ""
            )
        if purge_age is None:
            yield f"It is not purged until a run has {PREFIX}purge_older_than."
    if archived:
        yield "Until the server is purged, stacktidy.cleanup.nova_instance_unarchive can show it in Nova's API again."


def unchecked(places: Mapping[str, str]) -> Iterator[str]:
    by_reason = defaultdict(list)
    for place, why in places.items():
        by_reason[why].append(place)
    for why, some in by_reason.items():
        yield from wrapped(f"Not checked: {', '.join(some)}. {why}", "")
