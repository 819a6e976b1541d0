---
# A step that a tag leaves out must not keep its result from an earlier use of the role.
- name: Start afresh
  ansible.builtin.set_fact:
    _nova_cleanup_started: "{{ now(utc=true, fmt='%Y-%m-%dT%H:%M:%SZ') }}"
    _nova_cleanup_own_cells: "{{ none if _cells is none else _cells.split(',') if _cells is string else _cells }}"
    _nova_cleanup_environment:
      NOVA_CLEANUP_FOLDER: "{{ _nova_cleanup_folder }}"
    _nova_cleanup_plan: {}
    _nova_cleanup_will_purge: false
    _nova_cleanup_libraries: &not_run { skipped: true }
    _nova_cleanup_mapping_repair: *not_run
    _nova_cleanup_port_preserve: *not_run
    _nova_cleanup_volumes: *not_run
    _nova_cleanup_ports: *not_run
    _nova_cleanup_allocations: *not_run
    _nova_cleanup_volume_mismatches: *not_run
    _nova_cleanup_archive: *not_run
    _nova_cleanup_mapping_purge: *not_run
    _nova_cleanup_shadow_purge: *not_run
  vars:
    _cells: "{{ nova_cleanup_cells | default(none) }}"

- name: Make a folder for the findings
  ansible.builtin.tempfile:
    state: directory
    prefix: nova-cleanup-
  register: _nova_cleanup_scratch
  check_mode: false
  changed_when: false
  run_once: true

- name: Provide the Python libraries
  when: nova_cleanup_install_libraries | bool
  check_mode: false
  block:
    - name: Look for the Python libraries
      ansible.builtin.import_tasks: libraries.yml
  rescue:
    - name: Note that they could not be installed
      ansible.builtin.set_fact:
        _nova_cleanup_libraries:
          failed: true
          msg: >-
            {{ inventory_hostname }} lacks PyMySQL or openstacksdk, and the role could not install them:
            {{ (ansible_failed_result.stderr_lines | default([]) + ansible_failed_result.stdout_lines | default([]))
               | select | first | default(ansible_failed_result.msg) }}
            Install them, or Python's venv package, or set nova_cleanup_pip_arguments.
