---
_nova_cleanup_steps:
  - mapping_repair
  - port_preserve
  - volumes
  - ports
  - allocations
  - volume_mismatches
  - archive
  - mapping_purge
  - shadow_purge

# Relative paths start where the command was given. A local task would start in the installed collection's playbooks.
_nova_cleanup_folder: "{{ '.' | realpath if ansible_connection | default('') in ['local', 'ansible.builtin.local'] else '.' }}"

# The first host runs the cloud-wide steps and writes the report. Hosts share the archive and the purge by cell.
_nova_cleanup_hosts: "{{ ansible_play_batch | map('extract', hostvars) | list }}"
_nova_cleanup_cell_lists: "{{ _nova_cleanup_hosts | map(attribute='_nova_cleanup_own_cells') | list }}"
_nova_cleanup_all_cells: "{{ _nova_cleanup_cell_lists | flatten | unique if none not in _nova_cleanup_cell_lists else none }}"
_nova_cleanup_takes_cells: >-
  {{ ansible_play_batch[_nova_cleanup_cell_lists.index(none if none in _nova_cleanup_cell_lists else _nova_cleanup_own_cells)]
     == inventory_hostname }}

# With a plan, its steps, cut-off dates and options stand in for the variables.
_nova_cleanup_planned: "{{ _nova_cleanup_plan.steps | default({}) }}"
_nova_cleanup_allowed: "{{ _nova_cleanup_planned | list if _nova_cleanup_plan.steps is defined else _nova_cleanup_steps }}"
_nova_cleanup_options: "{{ _nova_cleanup_own_options | combine(_nova_cleanup_plan.options | default({})) }}"
_nova_cleanup_own_options:
  include_unknown: "{{ nova_cleanup_include_unknown | default(false) | bool }}"
  delete_volumes: "{{ nova_cleanup_delete_volumes | default(false) | bool }}"
  delete_ports: "{{ nova_cleanup_delete_ports | default(false) | bool }}"
  preserve_ports: "{{ nova_cleanup_preserve_ports | default([]) }}"
  undecided: "{{ nova_cleanup_undecided | default('report') }}"
  task_log: "{{ nova_cleanup_task_log | default(true) | bool }}"
  max_changes: "{{ nova_cleanup_max_changes | int }}"
  hold_down_hosts: "{{ nova_cleanup_hold_down_hosts | default(true) | bool }}"
  exclude_instances: "{{ _nova_cleanup_given.split(',') if _nova_cleanup_given is string else _nova_cleanup_given }}"
_nova_cleanup_given: "{{ nova_cleanup_exclude_instances | default([]) }}"
# What the plan or a variable holds back stays.
_nova_cleanup_hold_down_hosts: "{{ _nova_cleanup_options.hold_down_hosts or _nova_cleanup_own_options.hold_down_hosts }}"
_nova_cleanup_unplanned: "{{ _nova_cleanup_plan.steps is not defined }}"

# Not ansible_check_mode, which misses a play's or a block's own check_mode. The survey's module was told the truth.
_nova_cleanup_check_mode: "{{ nova_cleanup_audit | bool or _nova_cleanup_cell_info.check_mode | default(true) }}"

_nova_cleanup_can_sweep: "{{ _nova_cleanup_setup is not failed and not _nova_cleanup_setup.unreadable }}"
_nova_cleanup_sweeps:
  - "{{ _nova_cleanup_mapping_repair }}"
  - "{{ _nova_cleanup_port_preserve }}"
  - "{{ _nova_cleanup_volumes }}"
  - "{{ _nova_cleanup_ports }}"
  - "{{ _nova_cleanup_allocations }}"
_nova_cleanup_can_ask_cloud: >-
  {{ nova_cleanup_cloud_steps | bool and _nova_cleanup_can_sweep
     and _nova_cleanup_sweeps | selectattr('no_credentials', 'defined') | length == 0 }}

# A purge destroys the evidence that the sweeps work from, so it waits until each has run to its end.
_nova_cleanup_may_purge: >-
  {{ _nova_cleanup_can_sweep
     and _nova_cleanup_sweeps | reject('skipped') | map(attribute='complete', default=false) is all }}
_nova_cleanup_held: "{{ _nova_cleanup_sweeps | map(attribute='held_instances', default=[]) | flatten }}"
