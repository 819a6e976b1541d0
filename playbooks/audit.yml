---
- name: Report what Nova has left behind, and change nothing
  hosts: "{{ nova_cleanup_hosts | default('localhost') }}"
  gather_facts: false
  # The play also sets check mode, so that no variable can turn an audit into a real run.
  check_mode: true
  roles:
    - role: stacktidy.cleanup.nova_cleanup
      nova_cleanup_audit: true
