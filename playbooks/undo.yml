---
- name: List the journals, or undo one
  hosts: "{{ nova_cleanup_hosts | default('localhost') }}"
  gather_facts: false
  tasks:
    - name: Undo
      ansible.builtin.import_role:
        name: stacktidy.cleanup.nova_cleanup
        tasks_from: undo
