---
- name: Check whether the timer is installed
  ansible.builtin.stat:
    path: "{{ _nova_cleanup_schedule_unit }}.timer"
  register: _nova_cleanup_schedule_timer

- name: Stop the timer
  ansible.builtin.systemd_service:
    name: "{{ nova_cleanup_schedule_name }}.timer"
    enabled: false
    state: stopped
  when: nova_cleanup_schedule_activate | bool and _nova_cleanup_schedule_timer.stat.exists

- name: Remove the systemd units and the file of variables
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - "{{ _nova_cleanup_schedule_unit }}.timer"
    - "{{ _nova_cleanup_schedule_unit }}.service"
    - "{{ _nova_cleanup_schedule_file }}"

- name: Reload systemd, so that it forgets the removed units
  ansible.builtin.systemd_service:
    daemon_reload: true
  when: nova_cleanup_schedule_activate | bool and _nova_cleanup_schedule_timer.stat.exists

- name: Look for the timer's policy
  ansible.builtin.stat:
    path: "{{ _nova_cleanup_schedule_policy }}"
  register: _nova_cleanup_schedule_kept

- name: Summary
  ansible.builtin.debug:
    msg: The timer is removed, but {{ _nova_cleanup_schedule_policy }} is kept. To end its retention and holds, delete that file.
  when: _nova_cleanup_schedule_kept.stat.exists
