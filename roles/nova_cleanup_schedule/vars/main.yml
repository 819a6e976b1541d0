---
_nova_cleanup_schedule_unit: "{{ nova_cleanup_schedule_unit_dir }}/{{ nova_cleanup_schedule_name }}"
_nova_cleanup_schedule_file: "{{ nova_cleanup_schedule_config_dir }}/{{ nova_cleanup_schedule_name }}.yml"
_nova_cleanup_schedule_limits:
  nova_cleanup_keep_reports: "{{ nova_cleanup_schedule_keep_reports | int }}"
_nova_cleanup_schedule_plain: >-
  {{ dict(_nova_cleanup_schedule_checked.names | zip(query('ansible.builtin.vars', *_nova_cleanup_schedule_checked.names))) }}
