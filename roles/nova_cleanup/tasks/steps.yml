---
# Written by `make generate`.
# With _step, a module's action plugin takes its options from the survey and the purge gate, or skips it.
# A step that fails does not stop the others. The play fails at the end.
- name: Do the steps in order # noqa: ignore-errors
  tags: [always]
  ignore_errors: true
  block:
    - name: Repair mappings
      stacktidy.cleanup.nova_instance_mapping_repair: { _step: mapping_repair }

    - name: Preserve users' ports
      stacktidy.cleanup.nova_port_preserve: { _step: port_preserve }

    - name: Release volumes
      stacktidy.cleanup.nova_shelved_volume_cleanup: { _step: volumes }

    - name: Unbind ports
      stacktidy.cleanup.nova_port_cleanup: { _step: ports }

    - name: Clear what live servers' moves left
      stacktidy.cleanup.nova_migration_cleanup: { _step: migrations }

    - name: Mend live servers' volumes
      stacktidy.cleanup.nova_volume_repair: { _step: volume_repair }

    - name: Mend live servers' allocations
      stacktidy.cleanup.nova_allocation_repair: { _step: allocation_repair }

    - name: Remove allocations
      stacktidy.cleanup.nova_allocation_cleanup: { _step: allocations }

    - name: Remove what removed hosts left
      stacktidy.cleanup.nova_host_cleanup: { _step: host_cleanup }

    - name: Compare live servers' volumes with Cinder
      stacktidy.cleanup.nova_volume_mismatch_info: { _step: volume_mismatches }

    - name: Look for stuck servers
      stacktidy.cleanup.nova_stuck_server_cleanup: { _step: stuck_servers }

    - name: Look for servers whose project is gone
      stacktidy.cleanup.nova_deleted_project_info: { _step: deleted_projects }

    - name: Archive deleted rows
      stacktidy.cleanup.nova_archive_deleted: { _step: archive }

    - name: Archive live servers' old faults and actions
      stacktidy.cleanup.nova_history_trim: { _step: history_trim }

    - name: Purge orphaned mappings
      stacktidy.cleanup.nova_instance_mapping_purge: { _step: mapping_purge }

    - name: Purge the shadow tables
      stacktidy.cleanup.nova_shadow_purge: { _step: shadow_purge }
