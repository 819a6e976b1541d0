"""python -m tests.bench [--nova-34] [peers] [writer] [scale] [sweeps]"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

from tests.lab import releases
from tests.lab.commands import finish_module, start_module, succeeded
from tests.lab.processes import LabError, end_like_ctrl_c

from . import contenders, sweeps, writer
from .arena import Arena, Measurement, arena

_PARTS = ("peers", "writer", "scale", "sweeps")


def race(
    field: Arena, name: str, contender: Callable[[], object], repeats: int, ours: Measurement | None
) -> Measurement:
    """The median run. Its result must equal ours, table for table."""
    runs = []
    for _ in range(repeats):
        field.restore()
        runs.append(field.measure(contender))
    median = sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]
    longest = max(run.longest_transaction for run in runs)
    times = " ".join(f"{run.seconds:.1f}" for run in runs)
    print(
        f"  {name:<34}{median.seconds:7.1f} s {median.seconds / (ours or median).seconds:7.2f} x"
        f"{median.statements:9,} statements, longest transaction {longest:.2f} s ({times})"
    )
    for run in runs if ours else ():
        if ours and (differing := {table for table, _sum in run.checksums.items() ^ ours.checksums.items()}):
            raise LabError(f"{name} and we disagree on {', '.join(sorted(differing))}.")
    return median


def peers(field: Arena, repeats: int, nova_34: bool) -> None:
    databases = field.databases
    releases.nova_manage("27")
    print("\nArchive: wall time, and as a multiple of ours")
    ours = race(field, "nova_archive_deleted", partial(contenders.ours, databases), repeats, None)
    race(field, "floor", partial(contenders.floor, databases), repeats, ours)
    race(field, "pt-archiver", partial(contenders.pt_archiver, databases), repeats, ours)
    for max_rows in (1000, 10_000, 100_000):
        race(
            field,
            f"nova-manage 27.0.0, {max_rows} rows",
            partial(contenders.nova_manage, databases, "27", max_rows),
            1,
            ours,
        )
    if nova_34:
        archive = race(field, "nova-manage 34", partial(contenders.nova_manage, databases, "34"), 1, ours)
        purge = field.measure(partial(contenders.nova_manage_purge, databases))
    print("\nFirst cleanup of an old backlog")
    discard = partial(contenders.ours, databases, options="discard_older_than=90d")
    first = race(field, "discard_older_than=90d", discard, repeats, None)
    if nova_34:
        seconds = archive.seconds + purge.seconds
        left = sorted(table for table, _sum in purge.checksums.items() ^ first.checksums.items())
        print(f"  {'nova-manage 34, archive and purge':<34}{seconds:7.1f} s {seconds / first.seconds:7.2f} x")
        print(f"  Tables in which its purge leaves rows and we do not: {', '.join(left) or 'none'}")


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
        "nova-manage 27.0.0": partial(contenders.nova_manage, field.databases, "27"),
        **({"nova-manage 34, first minute": first_minute_of_nova_34} if nova_34 else {}),
    }
    for name, work in works.items():
        field.restore()
        print(f"  {name:<34}{writer.beside(field.server, work)}")


def scaled(instances: int, repeats: int) -> dict[str, tuple[float, float]]:
    """Each job's median seconds through Ansible, and the peak MB of the module's process when it runs by itself."""
    results = {}
    with arena(instances) as field:
        field.server.query("UPDATE nova_api.instance_mappings SET cell_id = NULL")  # so that the archive leaves them
        contenders.ours(field.databases)
        field.keep("archived")
        for module, start in (
            ("archive_deleted", "seeded"),
            ("shadow_purge", "archived"),
            ("instance_mapping_purge", "archived"),
        ):
            times = []
            for _ in range(repeats):
                field.restore(start)
                times.append(field.measure(partial(contenders.ours, field.databases, module)).seconds)
            field.restore(start)
            peak = field.server.folder / "peak"
            timed = ["/usr/bin/time", "--format=%M", f"--output={peak}"]
            counts = succeeded(
                finish_module(start_module(f"nova_{module}", {"nova_config": [field.databases.config]}, prefix=timed))
            )["counts"]
            if counts.get("instances", counts.get("done")) != instances // 2:
                raise LabError(f"{module} did not do all its work: {counts}")
            results[module] = statistics.median(times), int(peak.read_text()) * 1024 / 1e6
    return results


def scale(instances: int, repeats: int) -> None:
    small, large = scaled(instances, repeats), scaled(10 * instances, 1)
    print(f"\n{instances:,} instances, and ten times as many")
    for module, (seconds, peak) in large.items():
        base, base_peak = small[module]
        print(
            f"  {module:<24}{base:6.1f} s {seconds:6.1f} s {seconds / base:5.1f} x {base_peak:6.0f} MB {peak:4.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Run it with nothing else running.")
    parser.add_argument("parts", nargs="*", metavar="|".join(_PARTS), help="the default is peers and writer")
    parser.add_argument("--nova-34", action="store_true", help="also nova-manage 34, which takes many minutes")
    parser.add_argument("--instances", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    parts = set(arguments.parts or _PARTS[:2])
    if not parts <= set(_PARTS):
        parser.error(f"the parts are {', '.join(_PARTS)}")
    if parts & set(_PARTS[:2]):
        with arena(arguments.instances) as field:
            print(f"{arguments.instances:,} instances, half deleted, on {field.server.value('SELECT VERSION()')}")
            if "peers" in parts:
                peers(field, arguments.repeats, arguments.nova_34)
            if "writer" in parts:
                beside_a_writer(field, arguments.nova_34)
    if "scale" in parts:
        scale(arguments.instances, arguments.repeats)
    if "sweeps" in parts:
        sweeps.measure(arguments.instances)


end_like_ctrl_c()
try:
    main()
except LabError as error:
    sys.exit(str(error))
