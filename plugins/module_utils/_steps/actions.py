"""Lists the actions of all kinds, because a module loads only its own kind. Written by `make generate`."""

from __future__ import annotations

ACTIONS = (
    "add_aggregates",
    "close_migration",
    "correct_allocation",
    "delete_binding",
    "delete_port",
    "delete_volume",
    "drop_attachment",
    "drop_block_device",
    "drop_build_request",
    "finish_delete",
    "move_allocation",
    "preserve_port",
    "purge_mapping",
    "reattach_volume",
    "release_volume",
    "relink_volume",
    "remove_allocation",
    "remove_host",
    "remove_provider",
    "repair_mapping",
    "report",
    "restore_allocation",
    "restore_port",
    "roll_back_migration",
    "set_queued_for_delete",
    "trim_allocation",
    "unbind_port",
)
