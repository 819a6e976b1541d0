---
# Written against release 1.0.0, with each of its modules, options and role variables. It never changes.
# tests/cloud/test_released.py gives `lab`, and checks the results.
- name: Use each module
  hosts: localhost
  gather_facts: false
  tags: [modules]
  vars:
    databases: &databases
      nova_config: ["{{ lab.config }}"]
      api_database_url: "{{ lab.api_url }}"
      database_url: "{{ lab.cell0_url }}"
      cell_database_urls: { cell2: "{{ lab.cell2_url }}" }
      database_parameters: { connect_timeout: 20 }
      database_timeout: 30
      cells: [cell0, cell1, cell2]
    batches: &batches
      exclude_instances: ["{{ lab.held }}"]
      hold_down_hosts: true
      batch_size: 10
      workers: 1
      sleep: 0.01
      max_runtime: 10min
      progress_file: "{{ lab.folder }}/progress"
    ports: &ports
      ledger: "{{ lab.folder }}/ledger.json"
      clock_skew: 2s
    today: "{{ now(utc=true, fmt='%Y-%m-%dT%H:%M:%SZ') }}"
  module_defaults:
    group/stacktidy.cleanup.nova: *databases
    group/stacktidy.cleanup.cloud:
      cloud: admin
      auth: "{{ lab.auth }}"
      auth_type: password
      region_name: RegionOne
      interface: internal
      validate_certs: true
      ca_cert: "{{ lab.config }}"
      client_cert: "{{ lab.config }}"
      client_key: "{{ lab.config }}"
      api_timeout: 30
    group/stacktidy.cleanup.sweep:
      older_than: "{{ age | default('0') }}"
      instance_uuids: ["{{ lab.dead }}", "{{ lab.live }}"]
      project_ids: ["{{ lab.project }}"]
      include_unknown: false
      hold_down_hosts: true
      max_changes: 10
      max_findings: 10
      journal: "{{ lab.folder }}/journal.jsonl"
      findings_file: "{{ lab.folder }}/{{ step | default('other') }}.jsonl"
  tasks:
    - stacktidy.cleanup.nova_cell_info:
      register: nova_cell_info
    - stacktidy.cleanup.nova_instance_info:
        instance_uuids: ["{{ lab.dead }}"]
      register: nova_instance_info
    - stacktidy.cleanup.nova_plan_info:
        plan: "{{ lab.plan }}"
      register: nova_plan_info
    - stacktidy.cleanup.nova_instance_mapping_repair:
      register: nova_instance_mapping_repair
    - stacktidy.cleanup.nova_port_preserve:
        <<: *ports
        ports: []
        undecided: report
      register: nova_port_preserve
    - stacktidy.cleanup.nova_shelved_volume_cleanup:
        delete_volumes: false
        only: "{{ nova_plan_info.steps.volumes.only }}"
        before: "{{ nova_plan_info.steps.volumes.before }}"
      vars: { step: volumes, age: "{{ omit }}" }
      register: nova_shelved_volume_cleanup
    - stacktidy.cleanup.nova_port_cleanup:
        <<: *ports
        delete_ports: false
      register: nova_port_cleanup
    - stacktidy.cleanup.nova_allocation_cleanup:
      register: nova_allocation_cleanup
    - stacktidy.cleanup.nova_volume_mismatch_info:
      register: nova_volume_mismatch_info
    - stacktidy.cleanup.nova_archive_deleted:
        before: "{{ today }}"
        discard_before: 2020-01-01
      check_mode: true
    - stacktidy.cleanup.nova_archive_deleted:
        <<: *batches
        older_than: "0"
        discard_older_than: 90d
        task_log: true
      register: nova_archive_deleted
    - stacktidy.cleanup.nova_instance_mapping_purge:
        exclude_instances: "{{ nova_shelved_volume_cleanup.held_instances }}"
      register: nova_instance_mapping_purge
    - stacktidy.cleanup.nova_shadow_purge:
        <<: *batches
        before: "{{ today }}"
      register: nova_shadow_purge
    - stacktidy.cleanup.nova_journal_restore:
        journal: "{{ lab.folder }}/journal.jsonl"
        instance_uuids: ["{{ lab.dead }}"]
        only: "{{ nova_shelved_volume_cleanup.findings | map(attribute='id') }}"
        max_findings: 10
      register: nova_journal_restore
    - stacktidy.cleanup.nova_cleanup_report:
        report_dir: "{{ lab.folder }}/reports"
        steps:
          volumes: ["{{ nova_shelved_volume_cleanup }}"]
          archive: ["{{ nova_archive_deleted }}"]
        setup: "{{ nova_cell_info }}"
        findings_dir: "{{ lab.folder }}"
        started: "{{ nova_plan_info.started }}"
        audit: false
        options: "{{ nova_plan_info.options }}"
        notes: [A remark.]
        keep: 3
      register: nova_cleanup_report
    - ansible.builtin.copy:
        content: "{{ dict(lab.modules | zip(query('vars', *lab.modules))) | to_json }}"
        dest: "{{ lab.folder }}/results.json"

- name: Use each variable of the cleanup
  hosts: "{{ nova_cleanup_hosts | default('localhost') }}"
  gather_facts: false
  roles:
    - role: stacktidy.cleanup.nova_cleanup
      tags: [role]
      nova_cleanup_audit: false
      nova_cleanup_plan: "{{ lab.plan }}"
      nova_cleanup_fail_on_findings: true
      nova_cleanup_cloud_steps: true
      nova_cleanup_mapping_repair: true
      nova_cleanup_port_preserve: true
      nova_cleanup_volumes: true
      nova_cleanup_ports: true
      nova_cleanup_allocations: true
      nova_cleanup_volume_mismatches: true
      nova_cleanup_archive: true
      nova_cleanup_mapping_purge: true
      nova_cleanup_shadow_purge: true
      nova_cleanup_nova_config: "{{ lab.config }}"
      nova_cleanup_api_database_url: "{{ lab.api_url }}"
      nova_cleanup_database_url: "{{ lab.cell0_url }}"
      nova_cleanup_cell_database_urls: { cell2: "{{ lab.cell2_url }}" }
      nova_cleanup_database_parameters: { connect_timeout: 20 }
      nova_cleanup_database_timeout: "30"
      nova_cleanup_cells: cell0,cell1,cell2
      nova_cleanup_cloud: admin
      nova_cleanup_auth: "{{ lab.auth }}"
      nova_cleanup_auth_type: password
      nova_cleanup_region_name: RegionOne
      nova_cleanup_interface: internal
      nova_cleanup_validate_certs: "yes"
      nova_cleanup_ca_cert: "{{ lab.config }}"
      nova_cleanup_client_cert: "{{ lab.config }}"
      nova_cleanup_client_key: "{{ lab.config }}"
      nova_cleanup_api_timeout: 30
      nova_cleanup_sweep_older_than: 0
      nova_cleanup_instance_uuids: ["{{ lab.dead }}", "{{ lab.live }}"]
      nova_cleanup_project_ids: ["{{ lab.project }}"]
      nova_cleanup_include_unknown: false
      nova_cleanup_hold_down_hosts: true
      nova_cleanup_max_changes: 10
      nova_cleanup_delete_volumes: false
      nova_cleanup_delete_ports: false
      nova_cleanup_preserve_ports: []
      nova_cleanup_undecided: report
      nova_cleanup_clock_skew: 2s
      nova_cleanup_archive_older_than: "0"
      nova_cleanup_purge_older_than: 90 days
      nova_cleanup_exclude_instances: "{{ lab.held }}"
      nova_cleanup_task_log: true
      nova_cleanup_batch_size: 10
      nova_cleanup_workers: 1
      nova_cleanup_sleep: 0.01
      nova_cleanup_max_runtime: 10min
      nova_cleanup_state_dir: "{{ lab.folder }}/state"
      nova_cleanup_report_dir: "{{ nova_cleanup_state_dir }}/pages"
      nova_cleanup_keep_reports: 3
      nova_cleanup_journal: "{{ lab.folder }}/journal.jsonl"
      nova_cleanup_ledger: "{{ lab.folder }}/ledger.json"
      nova_cleanup_install_libraries: true
      nova_cleanup_pip_arguments: [--no-index]
    - role: stacktidy.cleanup.nova_cleanup_schedule
      tags: [role]
      nova_cleanup_schedule_state: present
      nova_cleanup_schedule_name: nightly
      nova_cleanup_schedule_playbook: audit
      nova_cleanup_schedule_on_calendar: daily
      nova_cleanup_schedule_jitter_minutes: 5
      nova_cleanup_schedule_budget_minutes: 20
      nova_cleanup_schedule_keep_reports: 7
      nova_cleanup_schedule_variables: { nova_cleanup_cloud: admin }
      nova_cleanup_schedule_environment: { OS_CLOUD: admin }
      nova_cleanup_schedule_user: "{{ lab.user }}"
      nova_cleanup_schedule_ansible_playbook: "{{ lab.ansible_playbook }}"
      nova_cleanup_schedule_unit_dir: "{{ lab.folder }}"
      nova_cleanup_schedule_config_dir: "{{ lab.folder }}"
      nova_cleanup_schedule_activate: false
  tasks:
    - ansible.builtin.copy:
        content: "{{ {'nova_cleanup_report': nova_cleanup_result} | to_json }}"
        dest: "{{ lab.folder }}/results.json"
      tags: [role]
