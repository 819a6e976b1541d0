"""Works out the command that fixes what explain has found. It does no I/O."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence

from .._base.commands import RUN, as_arguments
from .._base.naming import PREFIX
from .._base.options import Settings
from .._base.reasons import Code
from .._base.shapes import FindingResult
from .._engine.subject import HOST, PROJECT, SUBJECT, Subject
from .._engine.verdict import REPORT
from .._steps.table import STEPS, setting

Waiver = tuple[str, str, str]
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


def waivers(findings: Iterable[FindingResult], waived: Collection[str]) -> list[Waiver]:
    """Return the overrides that these findings need, but for the variables in `waived`."""
    found = {waiver[0]: waiver for finding in findings if (waiver := _waiver(finding))}
    return [waiver for key, waiver in found.items() if key not in waived]


def _waiver(finding: FindingResult) -> Waiver | None:
    request = STEPS[finding["step"]].request
    if request and Code.of(finding["reason_code"]) is Code.NOT_ASKED:
        return request.option.key, "true", request.check_first
    if finding["action"] == REPORT.name and finding["reason_code"] == Code.TOO_RECENT.key:
        return None
    return _WAIVERS.get(Code.of(finding["reason_code"]))


def arguments(
    subject: Subject,
    findings: Sequence[FindingResult],
    settings: Settings,
    overrides: Mapping[str, str],
    most_changes: int,
) -> str:
    """Return what follows the command that starts a run. `most_changes` is the most that one step would make."""
    # Include every step that has a finding, because a finding that is left alone holds back the later steps.
    asked = {**settings, **overrides}
    steps = list(dict.fromkeys(one["step"] for one in findings if not STEPS[one["step"]].only_reports(asked)))
    variables = {SUBJECT.key: str(subject) if subject.type in (HOST, PROJECT) else subject.id, **overrides}
    variables.update({name: "true" for name in steps if not setting(settings, name)})
    if 0 <= setting(settings, "max_changes") < most_changes:
        variables["max_changes"] = str(most_changes)
    words = [word for key, value in variables.items() for word in as_arguments(PREFIX + key, value)]
    return shlex.join([*words, "--tags", ",".join(steps)])


def with_own_arguments(finding: FindingResult, start: str) -> FindingResult:
    """If the finding's advice is a run, begin that with `start`, which has the operator's own arguments."""
    plain = finding["command"]
    if not (plain and plain.startswith(f"{RUN} ")):
        return finding
    own = plain.replace(RUN, start, 1)
    return {**finding, "command": own, "reason": finding["reason"].replace(plain, own)}
