"""Lets a test lose or hold up one server's request inside Nova. tests/lab/nova_faults.py writes the rules."""

import functools
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_FOLDER = Path(os.environ["HOME"]).with_name("faults") / "requests"
_METHODS = {
    "ComputeManager": "attach_volume detach_volume reboot_instance stop_instance start_instance rebuild_instance "
    "unshelve_instance resize_instance finish_resize confirm_resize revert_resize finish_revert_resize "
    "_terminate_volume_connections _post_live_migration _rebuild_default_impl",
    "ComputeTaskManager": "rebuild_instance live_migrate_instance",
    "CrossCellMigrationTask": "_setup_target_cell_db _prep_resize_at_dest",
    "ResourceTracker": "drop_move_claim_at_source",
}


def add_faults(module: Any) -> None:
    for name, methods in _METHODS.items():
        if (owner := getattr(module, name, None)) and owner.__module__ == module.__name__:
            for method in methods.split():
                setattr(owner, method, _with_fault(f"{name}.{method}", getattr(owner, method)))


def _with_fault(name: str, real: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(real)
    def method(*arguments: Any, **named: Any) -> object:
        given: tuple[Any, ...] = (getattr(arguments[0], "instance", None), *arguments, *named.values())
        servers = (one for one in given if type(one).__name__ == "Instance")
        for rule in (_FOLDER / f"{name}-{server.uuid}" for server in servers):
            if rule.exists():
                drops = rule.read_text() == "drop"
                rule.with_name(f"{rule.name}-seen").touch()
                if drops:
                    return None
                while rule.exists():
                    time.sleep(0.1)
        return real(*arguments, **named)

    return method
