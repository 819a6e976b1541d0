---
- name: Read the cells
  stacktidy.cleanup.nova_cell_info:
  register: _nova_cleanup_cell_info
  when: _nova_cleanup_libraries is not failed
  run_once: true
  ignore_errors: true

- name: Read the plan
  stacktidy.cleanup.nova_plan_info:
    plan: "{{ nova_cleanup_plan }}"
  register: _nova_cleanup_plan
  when: nova_cleanup_plan is defined and _nova_cleanup_cell_info.cells is defined
  run_once: true
  ignore_errors: true

- name: Decide whether to go on
  ansible.builtin.set_fact:
    _nova_cleanup_setup: "{{ [_nova_cleanup_libraries, _nova_cleanup_plan] | select('failed') | first | default(_nova_cleanup_cell_info) }}"
  run_once: true
