---
# A step that fails does not stop the others. The report fails the play at the end.
- name: Repair mappings
  stacktidy.cleanup.nova_instance_mapping_repair:
  vars: { _step: mapping_repair }
  register: _nova_cleanup_mapping_repair
  when: nova_cleanup_mapping_repair | bool and _step in _nova_cleanup_allowed and _nova_cleanup_can_sweep
  run_once: true
  ignore_errors: true
  tags: [database, mapping_repair]

- name: Preserve users' ports
  stacktidy.cleanup.nova_port_preserve:
    ledger: "{{ nova_cleanup_ledger }}"
    clock_skew: "{{ nova_cleanup_clock_skew | default(omit) }}"
    ports: "{{ _nova_cleanup_options.preserve_ports }}"
    undecided: "{{ _nova_cleanup_options.undecided }}"
  vars: { _step: port_preserve }
  register: _nova_cleanup_port_preserve
  when: nova_cleanup_port_preserve | bool and _step in _nova_cleanup_allowed and _nova_cleanup_can_ask_cloud
  run_once: true
  ignore_errors: true
  tags: [cloud, port_preserve]

- name: Release volumes
  stacktidy.cleanup.nova_shelved_volume_cleanup:
    delete_volumes: "{{ _nova_cleanup_options.delete_volumes }}"
  vars: { _step: volumes }
  register: _nova_cleanup_volumes
  when: nova_cleanup_volumes | bool and _step in _nova_cleanup_allowed and _nova_cleanup_can_ask_cloud
  run_once: true
  ignore_errors: true
  tags: [cloud, volumes]

- name: Unbind ports
  stacktidy.cleanup.nova_port_cleanup:
    ledger: "{{ nova_cleanup_ledger }}"
    clock_skew: "{{ nova_cleanup_clock_skew | default(omit) }}"
    delete_ports: "{{ _nova_cleanup_options.delete_ports }}"
  vars: { _step: ports }
  register: _nova_cleanup_ports
  when: nova_cleanup_ports | bool and _step in _nova_cleanup_allowed and _nova_cleanup_can_ask_cloud
  run_once: true
  ignore_errors: true
  tags: [cloud, ports]

- name: Remove allocations
  stacktidy.cleanup.nova_allocation_cleanup:
  vars: { _step: allocations }
  register: _nova_cleanup_allocations
  when: nova_cleanup_allocations | bool and _step in _nova_cleanup_allowed and _nova_cleanup_can_ask_cloud
  run_once: true
  ignore_errors: true
  tags: [cloud, allocations]

- name: Compare live servers' volumes with Cinder
  stacktidy.cleanup.nova_volume_mismatch_info:
  vars: { _step: volume_mismatches }
  register: _nova_cleanup_volume_mismatches
  when:
    - nova_cleanup_volume_mismatches | bool and _nova_cleanup_can_ask_cloud
    # A run asks Cinder only if its volume step did, and takes these findings from its plan if it has one.
    - nova_cleanup_audit | bool or (_nova_cleanup_volumes.complete | default(false) and _nova_cleanup_unplanned)
  run_once: true
  ignore_errors: true
  tags: [cloud, volume_mismatches]
