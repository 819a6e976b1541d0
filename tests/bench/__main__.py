"""python -m tests.bench [--nova-34] [peers] [writer] [role] [scale]"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

from tests.lab.commands import finish_module, start_module, succeeded
from tests.lab.processes import LabError, end_like_ctrl_c

from . import contenders, peers, role, writer
from .arena import Arena, arena

_PARTS = ("peers", "writer", "role", "scale")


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
    parser.add_argument("parts", nargs="*", metavar="|".join(_PARTS), help="the default is all but scale")
    parser.add_argument("--nova-34", action="store_true", help="also nova-manage 34, which takes many minutes")
    parser.add_argument("--instances", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    parts = set(arguments.parts or _PARTS[:3])
    if not parts <= set(_PARTS):
        parser.error(f"the parts are {', '.join(_PARTS)}")
    if parts & set(_PARTS[:2]):
        with arena(arguments.instances) as field:
            print(f"{arguments.instances:,} instances, half deleted, on {field.server.value('SELECT VERSION()')}")
            if "peers" in parts:
                peers.race(field, arguments.repeats, arguments.nova_34)
            if "writer" in parts:
                beside_a_writer(field, arguments.nova_34)
    if "scale" in parts:
        scale(arguments.instances, arguments.repeats)
    if "role" in parts:
        role.measure(arguments.instances, arguments.repeats)


end_like_ctrl_c()
try:
    main()
except LabError as error:
    sys.exit(str(error))
