"""Some faults of live servers are found by two steps. A report lists and counts each of them once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._base.shapes import FindingResult

# Maps the step that repairs a kind of fault to the step that only reports it.
_STEPS = {"volume_repair": "volume_mismatches", "allocation_repair": "allocations"}


def each_once(findings: Iterable[FindingResult]) -> Iterator[FindingResult]:
    """Yield each finding once. They arrive in the order of their steps, so those of the repair step come first.

    A finding that is only reported stays under the reporting step, where playbooks and alerts expect it.
    """
    waiting: dict[tuple[str | None, ...], FindingResult] = {}
    for finding in findings:
        if finding["step"] in _STEPS:
            waiting[_key(_STEPS[finding["step"]], finding)] = finding
        elif waiting and finding["action"] == "report" and (twin := waiting.pop(_key(finding["step"], finding), None)):
            yield _fuller(finding, twin) if twin["action"] == "report" else twin
        else:
            yield finding
    yield from waiting.values()


def _key(step: str, finding: FindingResult) -> tuple[str | None, ...]:
    return step, finding["kind"], finding["resource"], finding["instance_uuid"]


def _fuller(finding: FindingResult, twin: FindingResult) -> FindingResult:
    return {
        **finding,
        "evidence": twin["evidence"],
        "reason": twin["reason"],
        "command": twin.get("command"),
        "urgent": twin["urgent"],
    }
