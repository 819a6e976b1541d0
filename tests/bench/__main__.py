"""python -m tests.bench [--nova-34] [PART ...]"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial

from tests.lab.processes import LabError, end_like_ctrl_c

from . import (
    cells,
    contenders,
    desk,
    distance,
    findings,
    fixes,
    guests,
    night,
    peers,
    profile,
    role,
    scale,
    space,
    writer,
)
from .arena import Arena, arena

_ON_DATABASES = ("peers", "profile", "writer", "distance", "space", "desk")
_SLOW = ("findings", "fixes", "scale")
_PARTS = (*_ON_DATABASES, "guests", "role", "night", "cells", *_SLOW)


def beside_a_writer(field: Arena, nova_34: bool) -> None:
    def first_minute_of_nova_34() -> None:
        process = field.databases.manage("db", "archive_deleted_rows", "--until-complete", "--all-cells")
        try:
            time.sleep(60)
        finally:
            process.kill()
            process.communicate()

    print("\nA writer that updates and creates live instances, beside")
    works: dict[str, Callable[[], object]] = {
        "nothing": partial(time.sleep, 8),
        "nova_archive_deleted": partial(contenders.ours, field.databases),
        "nova_history_trim": partial(contenders.ours, field.databases, "history_trim", "keep=1"),
        "nova-manage 27.0.0": partial(contenders.nova_manage, field.databases, "27"),
        **({"nova-manage 34, first minute": first_minute_of_nova_34} if nova_34 else {}),
    }
    for name, work in works.items():
        field.restore()
        print(f"  {name:<34}{writer.beside(field.server, work)}")


def on_databases(parts: set[str], arguments: argparse.Namespace) -> None:
    with arena(arguments.instances) as field:
        print(f"{arguments.instances:,} instances, half deleted, on {field.server.value('SELECT VERSION()')}")
        if "peers" in parts:
            peers.race(field, arguments.repeats, arguments.nova_34)
        if "profile" in parts:
            profile.measure(field, arguments.repeats)
        if "writer" in parts:
            beside_a_writer(field, arguments.nova_34)
        if "distance" in parts:
            distance.measure(field)
        if "space" in parts:
            space.measure(field)
        if "desk" in parts:
            desk.export(field, arguments.instances, arguments.repeats)
            desk.tickets(field, arguments.instances, arguments.repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description="Run it with nothing else running.")
    parser.add_argument("parts", nargs="*", metavar="|".join(_PARTS), help=f"the default is all but {_SLOW}")
    parser.add_argument("--nova-34", action="store_true", help="also nova-manage 34, which takes many minutes")
    parser.add_argument("--instances", type=int, default=20_000)
    parser.add_argument("--large", type=int, default=500_000, help="the instances of the large cloud in scale")
    parser.add_argument("--findings", type=int, default=300_000)
    parser.add_argument("--leaks", type=int, default=1000, help="the deleted servers in fixes")
    parser.add_argument("--cells", type=int, default=200, help="the cells of the large cloud whose statements count")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    parts = set(arguments.parts) or set(_PARTS) - set(_SLOW)
    if not parts <= set(_PARTS):
        parser.error(f"the parts are {', '.join(_PARTS)}")
    if parts & set(_ON_DATABASES):
        on_databases(parts, arguments)
    if "desk" in parts:
        with arena(10 * arguments.instances) as field:
            desk.tickets(field, 10 * arguments.instances, arguments.repeats)
        desk.page(arguments.repeats)
    if "guests" in parts:
        guests.measure(arguments.repeats)
    if "scale" in parts:
        costs = []
        for instances in (arguments.instances, arguments.large):
            with arena(instances) as field:
                costs.append(scale.costs(field, instances))
        scale.compare(costs[0], costs[1], arguments.large / arguments.instances)
    if "night" in parts:
        night.measure((arguments.instances, 10 * arguments.instances), arguments.repeats)
    if "findings" in parts:
        findings.measure(arguments.findings)
    if "cells" in parts:
        cells.statements((10, arguments.cells))
        cells.survey((5, 50), arguments.repeats)
    if "fixes" in parts:
        fixes.measure(arguments.leaks)
    if "role" in parts:
        role.measure(arguments.instances, arguments.repeats)


end_like_ctrl_c()
try:
    main()
except LabError as error:
    sys.exit(str(error))
