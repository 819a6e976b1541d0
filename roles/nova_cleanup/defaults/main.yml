---
# Written by `make generate`.
# meta/argument_specs.yml describes every variable. A variable that is not set here has its module's default.
nova_cleanup_audit: false
nova_cleanup_fail_on_findings: false
nova_cleanup_cloud_steps: true
nova_cleanup_state_dir: ~/.local/state/nova-cleanup
nova_cleanup_keep_reports: 0
nova_cleanup_keep_journals: 0
nova_cleanup_install_libraries: true
nova_cleanup_pip_arguments: []
nova_cleanup_mapping_repair: true
nova_cleanup_port_preserve: true
nova_cleanup_volumes: true
nova_cleanup_ports: true
nova_cleanup_server_repair: true
nova_cleanup_migrations: true
nova_cleanup_volume_repair: true
nova_cleanup_allocation_repair: true
nova_cleanup_allocations: true
nova_cleanup_host_cleanup: true
nova_cleanup_volume_mismatches: true
nova_cleanup_stuck_servers: true
nova_cleanup_deleted_projects: true
nova_cleanup_snapshots: true
nova_cleanup_guests: true
nova_cleanup_archive: true
nova_cleanup_history_trim: false
nova_cleanup_mapping_purge: true
nova_cleanup_shadow_purge: true
nova_cleanup_max_changes: 100
nova_cleanup_report_dir: '{{ nova_cleanup_state_dir }}/reports'
nova_cleanup_ledger: '{{ nova_cleanup_state_dir }}/ledger.json'
nova_cleanup_journal: '{{ nova_cleanup_state_dir }}/journals/{{ _nova_cleanup_run.started | default('''') | replace('':'',
  '''') }}.jsonl'
