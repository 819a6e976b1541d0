---
# It has the purge's tag, so that the archive discards only when the purge would remove those rows anyway.
- name: Decide whether the purge will run
  ansible.builtin.set_fact:
    _nova_cleanup_will_purge: "{{ nova_cleanup_shadow_purge | bool and 'shadow_purge' in _nova_cleanup_allowed and _nova_cleanup_may_purge }}"
  tags: [shadow_purge]

- name: Archive and purge each host's cells
  when: _nova_cleanup_setup is not failed
  module_defaults:
    stacktidy.cleanup.nova_archive_deleted: &batches
      hold_down_hosts: "{{ _nova_cleanup_hold_down_hosts }}"
      exclude_compute_nodes: "{{ _nova_cleanup_allocations.held_compute_nodes | default([]) }}"
      batch_size: "{{ nova_cleanup_batch_size | default(omit) }}"
      workers: "{{ nova_cleanup_workers | default(omit) }}"
      sleep: "{{ nova_cleanup_sleep | default(omit) }}"
      max_runtime: "{{ nova_cleanup_max_runtime | default(omit) }}"
    stacktidy.cleanup.nova_shadow_purge: *batches
  vars:
    _cells: "{{ _nova_cleanup_all_cells and _nova_cleanup_own_cells }}"
    _excluded: "{{ _nova_cleanup_held + _nova_cleanup_options.exclude_instances + _nova_cleanup_own_options.exclude_instances }}"
  block:
    - name: Archive deleted rows
      stacktidy.cleanup.nova_archive_deleted:
        cells: "{{ _cells }}"
        exclude_instances: "{{ _excluded }}"
        older_than: "{{ nova_cleanup_archive_older_than | default(omit) if _nova_cleanup_unplanned else omit }}"
        before: "{{ _nova_cleanup_planned.archive.before | default(omit) }}"
        discard_older_than: "{{ nova_cleanup_purge_older_than if _nova_cleanup_will_purge and _nova_cleanup_unplanned else omit }}"
        discard_before: "{{ _nova_cleanup_planned.archive.discard_before | default(omit) if _nova_cleanup_will_purge else omit }}"
        task_log: "{{ _nova_cleanup_options.task_log }}"
      register: _nova_cleanup_archive
      when: nova_cleanup_archive | bool and 'archive' in _nova_cleanup_allowed and _nova_cleanup_takes_cells
      ignore_errors: true
      ignore_unreachable: true
      tags: [archive]

    - name: Purge orphaned mappings
      stacktidy.cleanup.nova_instance_mapping_purge:
        exclude_instances: "{{ _excluded }}"
      vars: { _step: mapping_purge }
      register: _nova_cleanup_mapping_purge
      when: nova_cleanup_mapping_purge | bool and _step in _nova_cleanup_allowed and _nova_cleanup_may_purge
      run_once: true
      ignore_errors: true
      tags: [mapping_purge]

    # Without its shadow row, an instance's mapping could no longer be proven an orphan.
    - name: Purge the shadow tables
      stacktidy.cleanup.nova_shadow_purge:
        cells: "{{ _cells }}"
        exclude_instances: "{{ _excluded + _nova_cleanup_mapping_purge.held_instances | default([]) }}"
        older_than: "{{ nova_cleanup_purge_older_than if _nova_cleanup_unplanned else omit }}"
        before: "{{ _nova_cleanup_planned.shadow_purge.before | default(omit) }}"
      register: _nova_cleanup_shadow_purge
      when:
        - _nova_cleanup_will_purge and _nova_cleanup_takes_cells
        - _nova_cleanup_mapping_purge is skipped or _nova_cleanup_mapping_purge.complete | default(false)
      ignore_errors: true
      ignore_unreachable: true
      tags: [shadow_purge]
