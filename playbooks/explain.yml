---
- name: Explain one server, volume, port or host, changing nothing
  hosts: "{{ nova_cleanup_hosts | default('localhost') }}"
  gather_facts: false
  tasks:
    - name: Explain
      ansible.builtin.import_role:
        name: stacktidy.cleanup.nova_cleanup
        tasks_from: explain
