"""Picks the findings that stand for all others, so that a report's memory does not grow with them. It does no I/O."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from .._base.losses import Loss
from .._base.shapes import FindingResult
from .._engine.catalog import LOSSES
from .names import MORE, weight

_MOST_SHOWN, _FOR_A_PROJECT, _MOST_IN_ALL = 2000, 2, 30_000
_MOST_ALIKE = 1000


class Listing:
    def __init__(self, findings: Iterable[FindingResult] = ()) -> None:
        self.sample: list[FindingResult] = []
        """Each finding that is left out adds to the weight of one that differs only in its ids, names and texts."""
        self._alike: Counter[object] = Counter()
        seen: Counter[object] = Counter()
        last: dict[object, FindingResult] = {}
        for one in findings:
            key = (one["step"], one["kind"], one["action"], one["outcome"], one.get("reason_code"), one.get("new"))
            seen.update([key, (key, one["project_id"])])
            self._alike[_alike(one)] += weight(one)
            rare = seen[key, one["project_id"]] <= _FOR_A_PROJECT and len(self.sample) < _MOST_IN_ALL
            # For these two, the report counts servers and not findings.
            if one.get("urgent") or LOSSES.get(one["action"]) == Loss.STALE_LINKS.key:
                self.sample.append(one)
            elif rare or seen[key] <= _MOST_SHOWN or key not in last:
                self.sample.append(one)
                last.setdefault(key, one)
            else:
                last[key][MORE] = weight(last[key]) - 1 + weight(one)
        self.sample.sort(key=lambda one: not one.get("urgent"))

    def to_store(self, findings: Iterable[FindingResult]) -> Iterator[FindingResult]:
        """Take the same findings again, and yield those for the JSON file, the urgent ones first.

        Of those that are skipped for the same reason, it has only the first. The last of these says how many more
        there are.
        """
        yield from (one for one in self.sample if one.get("urgent"))
        count: Counter[object] = Counter()
        for one in (one for one in findings if not one.get("urgent")):
            key = _alike(one)
            count[key] += 1
            if key and count[key] == _MOST_ALIKE < self._alike[key]:
                one[MORE] = self._alike[key] - _MOST_ALIKE
            if not key or count[key] <= _MOST_ALIKE:
                yield one


def _alike(finding: FindingResult) -> object:
    """A finding with details is always stored, because those differ."""
    if finding["outcome"] != "skipped" or finding["details"] or finding.get("urgent"):
        return None
    return finding["step"], finding["kind"], finding.get("reason_code") or finding["reason"]
