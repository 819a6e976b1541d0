---
- name: List the journals, or undo the changes in one journal
  hosts: "{{ nova_cleanup_hosts | default('localhost') }}"
  gather_facts: false
  tasks:
    - name: List the journals, or undo the chosen journal
      ansible.builtin.import_role:
        name: stacktidy.cleanup.nova_cleanup
        tasks_from: undo
