"""The kinds of findings that each step can give. An accepted entry that names any other kind could never match."""

from __future__ import annotations

_OF_DISKS = ("missing_attachment", "missing_block_device", "duplicate_block_device")

KINDS_OF = {
    "mapping_repair": (
        "broken_mapping",
        "duplicate_server",
        "half_deleted_server",
        "leaked_share",
        "lost_request_spec",
        "revived_server",
        "stale_build_request",
        "stuck_build_request",
        "unfinished_delete",
        "wrong_queued_for_delete",
    ),
    "port_preserve": ("lost_preserve_flag", "lost_cache_entry", "damaged_cache", "unplugged_port"),
    "volumes": ("leaked_attachment",),
    "ports": ("leaked_port",),
    "migrations": ("abandoned_migration", "lost_evacuation", "lost_guest", "spare_binding"),
    "volume_repair": _OF_DISKS,
    "allocation_repair": ("missing_allocation", "misplaced_allocation", "wrong_allocation", "leaked_bandwidth"),
    "allocations": ("leaked_allocation", "migration_allocation", "misplaced_allocation"),
    "host_cleanup": (
        "blocking_provider",
        "missing_aggregates",
        "orphaned_provider",
        "removed_host",
        "renamed_host",
        "retired_host_in_use",
        "stranded_resize",
        "unmapped_host",
        "unused_service",
    ),
    "volume_mismatches": _OF_DISKS,
    "stuck_servers": ("stuck_server", "failed_delete"),
    "deleted_projects": ("deleted_project",),
    "guests": (
        "duplicate_guest",
        "forgotten_folder",
        "forgotten_guest",
        "misplaced_guest",
        "missing_guest",
        "stale_folder",
    ),
    "mapping_purge": ("orphaned_mapping",),
}
ALL_KINDS = sorted({kind for kinds in KINDS_OF.values() for kind in kinds})
