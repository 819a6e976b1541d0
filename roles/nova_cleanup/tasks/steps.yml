---
# Written by `make generate`.
- name: Ask the hypervisors again, if a repair depends on where a guest is
  ansible.builtin.include_tasks: hypervisors.yml
  when: >-
    _nova_cleanup_run.batch | map('extract', hostvars)
    | map(attribute='_nova_cleanup_survey.look_again', default=false) is any
  tags: [always]

# Each task has only the option _step. The module's action plugin then takes the real options from the
# survey and the purge gate, or skips the task.
# If a step fails, the other steps still run. The play then fails at the end.
- name: Run the steps in order # noqa: ignore-errors
  tags: [always]
  ignore_errors: true
  block:
    - name: Repair instance mappings
      stacktidy.cleanup.nova_instance_mapping_repair: { _step: mapping_repair }

    - name: Preserve the ports that users created
      stacktidy.cleanup.nova_port_preserve: { _step: port_preserve }

    - name: Release the volumes of deleted servers
      stacktidy.cleanup.nova_shelved_volume_cleanup: { _step: volumes }

    - name: Unbind leaked ports
      stacktidy.cleanup.nova_port_cleanup: { _step: ports }

    - name: Repair the state, host and request spec of live servers
      stacktidy.cleanup.nova_server_repair: { _step: server_repair }

    - name: Clean up after unfinished migrations of live servers
      stacktidy.cleanup.nova_migration_cleanup: { _step: migrations }

    - name: Repair the volumes of live servers
      stacktidy.cleanup.nova_volume_repair: { _step: volume_repair }

    - name: Repair the allocations of live servers
      stacktidy.cleanup.nova_allocation_repair: { _step: allocation_repair }

    - name: Remove leaked allocations
      stacktidy.cleanup.nova_allocation_cleanup: { _step: allocations }

    - name: Remove the records of removed compute hosts
      stacktidy.cleanup.nova_host_cleanup: { _step: host_cleanup }

    - name: Compare the volumes of live servers with Cinder
      stacktidy.cleanup.nova_volume_mismatch_info: { _step: volume_mismatches }

    - name: Look for stuck servers
      stacktidy.cleanup.nova_stuck_server_cleanup: { _step: stuck_servers }

    - name: Look for servers whose project was deleted
      stacktidy.cleanup.nova_deleted_project_info: { _step: deleted_projects }

    - name: Look for lost and leaked shelve snapshots
      stacktidy.cleanup.nova_shelve_snapshot_info: { _step: snapshots }

    - name: Archive deleted rows
      stacktidy.cleanup.nova_archive_deleted: { _step: archive }

    - name: Archive old faults and actions of live servers
      stacktidy.cleanup.nova_history_trim: { _step: history_trim }

    - name: Purge orphaned mappings
      stacktidy.cleanup.nova_instance_mapping_purge: { _step: mapping_purge }

    - name: Purge the shadow tables
      stacktidy.cleanup.nova_shadow_purge: { _step: shadow_purge }
