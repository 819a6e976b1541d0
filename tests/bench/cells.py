"""Counts the statements of a small night on many cells, and times the survey of cells that are far away."""

import statistics
from collections import Counter

from tests.lab.commands import report
from tests.lab.config import NOVA_CONF, SQL
from tests.lab.distance import at_a_distance
from tests.lab.nova_databases import API, CELLS, NovaDatabases
from tests.lab.paths import STATE
from tests.lab.processes import LabError
from tests.lab.seed import seed
from tests.lab.sql_server import SqlServer, scratch_server

from .healthy import large_lab
from .timing import playbook

_SERVERS, _ROUND_TRIP = 20, 0.02


def statements(sizes: tuple[int, int]) -> None:
    print(f"\nA run of the database steps, with {_SERVERS // 2} servers to purge in each cell")
    for cells in sizes:
        with scratch_server() as server:
            databases = NovaDatabases(server)
            databases.create()
            ids = {**CELLS, **{f"cell{n}": databases.add_cell(f"cell{n}") for n in range(len(CELLS), cells)}}
            for name, id_ in ids.items():
                seed(server, name, _SERVERS, cell_id=id_)
            given = {"nova_config": databases.config, "cloud_steps": False, "state_dir": server.folder / "state"}
            before, cost = _sent(server), playbook("run", {**given, "purge_older_than": "90d"})
            sent = _sent(server) - before
            if report(server.folder / "state")["totals"]["purged_instances"] != cells * _SERVERS // 2:
                raise LabError("The run did not do all its work.")
            switches = sent["Com_change_db"] / cells
            each = f"{sent['Questions'] / cells - switches:.0f} statements and {switches:.0f} switches of database"
            print(f"  {cells:>4} cells {cost}, and for each cell {each}")


def _sent(server: SqlServer) -> Counter[str]:
    rows = server.query("SHOW GLOBAL STATUS WHERE Variable_name IN ('Questions', 'Com_change_db')")
    return Counter({row["Variable_name"]: int(row["Value"]) for row in rows})


def survey(sizes: tuple[int, int], repeats: int) -> None:
    """A run with nothing to do is its survey and its report. The time is the report's, so without Ansible's start."""
    print(
        f"\nA run of every step with nothing to do, with a round trip of {_ROUND_TRIP * 1000:.0f} ms to each database"
    )
    medians, folder = [], STATE / "bench"
    with large_lab():
        databases, have = NovaDatabases(SQL), len(CELLS)
        for cells in sizes:
            for number in range(have, have := cells):
                databases.add_cell(f"cell{number}")
            with at_a_distance(SQL.port, _ROUND_TRIP) as far:
                urls = {f"cell{number}": SQL.url(f"nova_cell{number}", far) for number in range(cells)}
                given = {"nova_config": NOVA_CONF, "cloud": "admin", "state_dir": folder, "purge_older_than": "90d"}
                given |= {"cell_database_urls": urls, "api_database_url": SQL.url(API, far)}
                times = [playbook("run", given) and report(folder)["duration_seconds"] for _ in range(repeats)]
            medians.append(statistics.median(times))
            print(f"  {cells:>4} cells {medians[-1]:6.1f} s ({min(times):.1f} to {max(times):.1f})")
    print(f"  That is {medians[1] / medians[0]:.2f} times as long.")
