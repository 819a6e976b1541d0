---
- name: Audit what Nova has left behind, changing nothing
  hosts: "{{ nova_cleanup_hosts | default('localhost') }}"
  gather_facts: false
  # Also here, so that no variable can turn an audit into a run.
  check_mode: true
  roles:
    - role: stacktidy.cleanup.nova_cleanup
      nova_cleanup_audit: true
