---
- name: Prepare
  ansible.builtin.import_tasks: prepare.yml
  tags: [always]

- name: Clean up
  environment: "{{ _nova_cleanup_environment }}"
  module_defaults:
    group/stacktidy.cleanup.nova:
      nova_config: "{{ nova_cleanup_nova_config | default(omit) }}"
      api_database_url: "{{ nova_cleanup_api_database_url | default(omit) }}"
      database_url: "{{ nova_cleanup_database_url | default(omit) }}"
      cell_database_urls: "{{ nova_cleanup_cell_database_urls | default(omit) }}"
      database_parameters: "{{ nova_cleanup_database_parameters | default(omit) }}"
      database_timeout: "{{ nova_cleanup_database_timeout | default(omit) }}"
      cells: "{{ _nova_cleanup_all_cells }}"
    group/stacktidy.cleanup.cloud:
      cloud: "{{ nova_cleanup_cloud | default(omit) }}"
      auth: "{{ nova_cleanup_auth | default(omit) }}"
      auth_type: "{{ nova_cleanup_auth_type | default(omit) }}"
      region_name: "{{ nova_cleanup_region_name | default(omit) }}"
      interface: "{{ nova_cleanup_interface | default(omit) }}"
      validate_certs: "{{ nova_cleanup_validate_certs | default(omit) }}"
      ca_cert: "{{ nova_cleanup_ca_cert | default(omit) }}"
      client_cert: "{{ nova_cleanup_client_cert | default(omit) }}"
      client_key: "{{ nova_cleanup_client_key | default(omit) }}"
      api_timeout: "{{ nova_cleanup_api_timeout | default(omit) }}"
    # A task that sets _step gets that step's share of the plan, and its own findings file.
    group/stacktidy.cleanup.sweep:
      older_than: "{{ nova_cleanup_sweep_older_than | default(omit) if _nova_cleanup_unplanned else omit }}"
      before: "{{ _nova_cleanup_planned[_step].before | default(omit) }}"
      only: "{{ _nova_cleanup_planned[_step].only | default(omit) }}"
      instance_uuids: "{{ nova_cleanup_instance_uuids | default(omit) }}"
      project_ids: "{{ nova_cleanup_project_ids | default(omit) }}"
      include_unknown: "{{ _nova_cleanup_options.include_unknown }}"
      hold_down_hosts: "{{ _nova_cleanup_hold_down_hosts }}"
      max_changes: "{{ -1 if nova_cleanup_audit | bool else nova_cleanup_max_changes }}"
      journal: "{{ nova_cleanup_journal }}"
      findings_file: "{{ _nova_cleanup_scratch.path }}/{{ _step }}.jsonl"
      max_findings: 5
  block:
    - name: Survey
      ansible.builtin.import_tasks: survey.yml
      tags: [always]

    - name: Sweep
      ansible.builtin.import_tasks: sweeps.yml
      check_mode: "{{ _nova_cleanup_check_mode }}"

    - name: Archive and purge
      ansible.builtin.import_tasks: archive.yml
      check_mode: "{{ _nova_cleanup_check_mode }}"
      tags: [database]

- name: Report
  ansible.builtin.import_tasks: report.yml
  tags: [always]
