---
- name: Schedule the cleanup
  hosts: "{{ nova_cleanup_hosts | default('localhost') }}"
  gather_facts: false
  roles:
    - role: stacktidy.cleanup.nova_cleanup_schedule
