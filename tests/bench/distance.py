"""Times the archive and the purges with a long network round trip to every database."""

import statistics
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from tests.lab import releases
from tests.lab.distance import at_a_distance
from tests.lab.processes import LabError

from . import contenders
from .arena import Arena

_MILLISECONDS = (0, 5, 20, 50)
_FAR = 20
_REPEATS = 3
_DELETED = "nova_cell1.instances WHERE deleted <> 0"


def measure(field: Arena) -> None:
    databases = field.databases
    releases.nova_manage("27")
    field.restore()
    contenders.unmap(databases)
    contenders.ours(databases)
    field.keep("archived")
    ours = partial(contenders.ours, databases)
    # Each entry has the tool, the state that it starts from, and the rows that must be gone afterwards.
    entrants: dict[str, tuple[Callable[[], object], str, str]] = {
        "nova_archive_deleted": (ours, "seeded", _DELETED),
        "nova-manage 27.0.0, 100000 rows": (
            partial(contenders.nova_manage, databases, "27", 100_000),
            "seeded",
            _DELETED,
        ),
        "nova_shadow_purge": (partial(ours, "shadow_purge"), "archived", "nova_cell1.shadow_instances"),
        "nova-manage 34, purge": (
            partial(contenders.nova_manage_purge, databases),
            "archived",
            "nova_cell1.shadow_instances",
        ),
        "nova_instance_mapping_purge": (
            partial(ours, "instance_mapping_purge"),
            "archived",
            "nova_api.instance_mappings WHERE queued_for_delete",
        ),
    }
    print(f"\nSeconds with a round trip of {', '.join(map(str, _MILLISECONDS))} ms")
    for name, (contender, start, rest) in entrants.items():
        times = defaultdict(list)
        # The result compares two distances. Repeat those two in turns.
        for distance in (*_MILLISECONDS, *(0, _FAR) * (_REPEATS - 1 if name.startswith("nova_") else 0)):
            field.restore(start)
            port = field.server.port
            with at_a_distance(port, distance / 1000) if distance else nullcontext(port) as far:
                databases.reach_through(far)
                times[distance].append(field.measure(contender).seconds)
            databases.reach_through(port)
            if field.server.value(f"SELECT COUNT(*) FROM {rest}"):
                raise LabError(f"{name} did not do all its work.")
        medians = {distance: statistics.median(seconds) for distance, seconds in times.items()}
        pace = f"{medians[0] / medians[_FAR]:.2f} of its pace at {_FAR} ms"
        print(f"  {name:<34}{''.join(f'{seconds:7.1f}' for seconds in medians.values())}   {pace}")
