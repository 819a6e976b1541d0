---
- name: Check the values that are written unchanged into the systemd units
  ansible.builtin.assert:
    that:
      - nova_cleanup_schedule_name is match('[A-Za-z0-9_][A-Za-z0-9_.-]*\Z')
      - nova_cleanup_schedule_user is match('[A-Za-z0-9_][A-Za-z0-9_.-]*\Z')
      - nova_cleanup_schedule_on_calendar is match('[A-Za-z0-9 *,./:~_+-]+\Z')
      - nova_cleanup_schedule_config_dir is abs
      - nova_cleanup_schedule_budget_minutes | int > 0
      - nova_cleanup_schedule_jitter_minutes | int >= 0
      - nova_cleanup_schedule_keep_reports | int >= 0
    fail_msg: >-
      A nova_cleanup_schedule_* variable has a value that cannot be used in a systemd unit file, so the timer was not
      changed. The failed assertion names the variable. Correct its value, and run again.
    quiet: true

- name: Check the cleanup's variables
  stacktidy.cleanup._phase: { phase: schedule }
  register: _nova_cleanup_schedule_checked

- name: Install or remove the timer
  ansible.builtin.include_tasks: "{{ nova_cleanup_schedule_state }}.yml"
