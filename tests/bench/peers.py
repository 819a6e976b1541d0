"""Compares our time with nova-manage, pt-archiver and the floor, which is plain SQL with no checks."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from tests.lab import releases
from tests.lab.processes import LabError

from . import contenders
from .arena import Arena, Measurement

_OURS, _DISCARD = "nova_archive_deleted", "discard_older_than=90d"


def race(field: Arena, repeats: int, nova_34: bool) -> None:
    databases = field.databases
    releases.nova_manage("27")
    entrants: dict[str, Callable[[], object]] = {
        _OURS: partial(contenders.ours, databases),
        "floor": partial(contenders.floor, databases),
        "pt-archiver": partial(contenders.pt_archiver, databases),
        **{
            f"nova-manage 27.0.0, {rows} rows": partial(contenders.nova_manage, databases, "27", rows)
            for rows in (1000, 10_000, 100_000)
        },
        _DISCARD: partial(contenders.ours, databases, options=_DISCARD),
    }
    runs: dict[str, list[Measurement]] = defaultdict(list)
    for _round in range(repeats):  # take turns, so that a change in the machine's speed affects all tools alike
        for name, contender in entrants.items():
            field.restore()
            runs[name].append(field.measure(contender))
    discards = runs.pop(_DISCARD)
    if nova_34:
        field.restore()
        runs["nova-manage 34"] = [archive := field.measure(partial(contenders.nova_manage, databases, "34"))]
        purge = field.measure(partial(contenders.nova_manage_purge, databases))

    print("\nArchive: median wall time, and as a multiple of ours")
    for name, its_runs in runs.items():
        _show(name, its_runs, runs[_OURS])
    for name, its_runs in runs.items():
        if differing := {table for run in its_runs for table in _differing(run.checksums, runs[_OURS][0].checksums)}:
            raise LabError(f"{name} and we disagree on {', '.join(sorted(differing))}.")
    ours, floor = (statistics.median(run.settled for run in runs[name]) for name in (_OURS, "floor"))
    print(f"  Until InnoDB has purged, we take {ours / floor:.2f} times the floor")
    best = min(_median(its_runs) for name, its_runs in runs.items() if name.startswith("nova-manage 27"))
    print(f"  We are {best / _median(runs[_OURS]):.2f} times as fast as nova-manage 27 at its best")
    print("  All left every table the same.\n\nFirst cleanup of an old backlog")
    _show(_DISCARD, discards, discards)
    if nova_34:
        seconds = archive.seconds + purge.seconds
        left = sorted(_differing(purge.checksums, discards[0].checksums))
        print(f"  {'nova-manage 34, archive and purge':<34}{seconds:7.1f} s {seconds / _median(discards):7.2f} x")
        print(f"  Tables that it and we leave different: {', '.join(left) or 'none'}")


def _median(runs: Sequence[Measurement]) -> float:
    return statistics.median(run.seconds for run in runs)


def _differing(one: Mapping[str, int], other: Mapping[str, int]) -> set[str]:
    return {table for table, _checksum in one.items() ^ other.items()}


def _show(name: str, runs: Sequence[Measurement], ours: Sequence[Measurement]) -> None:
    statements, longest = max(run.statements for run in runs), max(run.longest_transaction for run in runs)
    server = statistics.median(run.server_cpu for run in runs)
    client = statistics.median(run.client_cpu for run in runs)
    print(
        f"  {name:<34}{_median(runs):7.1f} s {_median(runs) / _median(ours):7.2f} x{statements:9,} statements, "
        f"purged after {statistics.median(run.settled for run in runs):.1f} s, "
        f"CPU {server:.1f} s in the server and {client:.1f} s outside, "
        f"longest transaction {longest:.2f} s ({' '.join(f'{run.seconds:.1f}' for run in runs)})"
    )
