---
- name: Explain one subject, such as a server or a project, and change nothing
  hosts: "{{ nova_cleanup_hosts | default('localhost') }}"
  gather_facts: false
  tasks:
    - name: Explain the subject
      ansible.builtin.import_role:
        name: stacktidy.cleanup.nova_cleanup
        tasks_from: explain
