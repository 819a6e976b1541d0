"""Every kind's actions, for a module that loads only its own kind. Written by `make generate`."""

from __future__ import annotations

ACTIONS = (
    "delete_port",
    "delete_volume",
    "drop_build_request",
    "preserve_port",
    "purge_mapping",
    "release_volume",
    "remove_allocation",
    "repair_mapping",
    "report",
    "restore_port",
    "set_queued_for_delete",
    "unbind_port",
)
