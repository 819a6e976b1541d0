"""Compares our estimate of the reclaimable bytes with the space that a rebuild really frees."""

import time
from functools import partial

from tests.lab.commands import finish_module, start_module, succeeded

from . import contenders
from .arena import Arena

_STATISTICS_SECONDS = 25  # the server updates a changed table's statistics at most every 10 seconds


def measure(field: Arena) -> None:
    def on_disk() -> int:
        return sum(path.stat().st_size for path in (field.server.folder / "data/nova_cell1").glob("*.ibd"))

    print("\nReclaimable MiB in cell1")
    for name, modules in (
        ("Nothing deleted", ()),
        ("After the archive and the purge", ("archive_deleted", "shadow_purge")),
    ):
        field.restore()
        for module in modules:
            field.measure(partial(contenders.ours, field.databases, module))
        time.sleep(_STATISTICS_SECONDS if modules else 0)
        options = {"nova_config": [field.databases.config], "cells": ["cell1"]}
        (cell,) = succeeded(finish_module(start_module("nova_cell_info", options)))["cells"]
        tables = [next(iter(row.values())) for row in field.server.query("SHOW TABLES", database="nova_cell1")]
        before, began = on_disk(), time.monotonic()
        field.server.query(f"OPTIMIZE TABLE {', '.join(tables)}", database="nova_cell1")
        print(
            f"  {name:<34}estimated {cell['bytes']['reclaimable'] >> 20}, and a rebuild of all "
            f"{before >> 20} gave back {(before - on_disk()) >> 20} in {time.monotonic() - began:.1f} s"
        )
