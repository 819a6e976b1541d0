---
# Written by `make generate`.
# The modules in the group nova take the database options.
# The modules in the group sweep also take the options that all sweeps share.
# The modules in the group cloud also take the options for the OpenStack login.
requires_ansible: '>=2.14.0'
action_groups:
  nova:
    - metadata:
        extend_group:
          - stacktidy.cleanup.sweep
    - nova_archive_deleted
    - nova_cell_info
    - nova_history_trim
    - nova_instance_info
    - nova_instance_unarchive
    - nova_journal_restore
    - nova_plan_info
    - nova_shadow_purge
  sweep:
    - metadata:
        extend_group:
          - stacktidy.cleanup.cloud
    - nova_instance_mapping_purge
    - nova_instance_mapping_repair
  cloud:
    - nova_allocation_cleanup
    - nova_allocation_repair
    - nova_deleted_project_info
    - nova_explain_info
    - nova_host_cleanup
    - nova_migration_cleanup
    - nova_port_cleanup
    - nova_port_preserve
    - nova_server_repair
    - nova_shelve_snapshot_info
    - nova_shelved_volume_cleanup
    - nova_stuck_server_cleanup
    - nova_volume_mismatch_info
    - nova_volume_repair
plugin_routing:
  modules:
    _phase:
      private: true
    _step:
      private: true
    nova_allocation_cleanup:
      action_plugin: stacktidy.cleanup._step
    nova_allocation_repair:
      action_plugin: stacktidy.cleanup._step
    nova_archive_deleted:
      action_plugin: stacktidy.cleanup._step
    nova_cell_info:
      action_plugin: stacktidy.cleanup._step
    nova_cleanup_report:
      action_plugin: stacktidy.cleanup._step
    nova_deleted_project_info:
      action_plugin: stacktidy.cleanup._step
    nova_explain_info:
      action_plugin: stacktidy.cleanup._step
    nova_history_trim:
      action_plugin: stacktidy.cleanup._step
    nova_host_cleanup:
      action_plugin: stacktidy.cleanup._step
    nova_hypervisor_info:
      action_plugin: stacktidy.cleanup._step
    nova_instance_info:
      action_plugin: stacktidy.cleanup._step
    nova_instance_mapping_purge:
      action_plugin: stacktidy.cleanup._step
    nova_instance_mapping_repair:
      action_plugin: stacktidy.cleanup._step
    nova_instance_unarchive:
      action_plugin: stacktidy.cleanup._step
    nova_journal_restore:
      action_plugin: stacktidy.cleanup._step
    nova_migration_cleanup:
      action_plugin: stacktidy.cleanup._step
    nova_plan_info:
      action_plugin: stacktidy.cleanup._step
    nova_port_cleanup:
      action_plugin: stacktidy.cleanup._step
    nova_port_preserve:
      action_plugin: stacktidy.cleanup._step
    nova_server_repair:
      action_plugin: stacktidy.cleanup._step
    nova_shadow_purge:
      action_plugin: stacktidy.cleanup._step
    nova_shelve_snapshot_info:
      action_plugin: stacktidy.cleanup._step
    nova_shelved_volume_cleanup:
      action_plugin: stacktidy.cleanup._step
    nova_stuck_server_cleanup:
      action_plugin: stacktidy.cleanup._step
    nova_volume_mismatch_info:
      action_plugin: stacktidy.cleanup._step
    nova_volume_repair:
      action_plugin: stacktidy.cleanup._step
