---
# The lists stay in files. A host that does not answer is not checked, and fails nothing.
- name: Find each deployment's compute hosts
  stacktidy.cleanup._phase: { phase: list_hypervisors }
  register: _nova_cleanup_compute
  tags: [always]

- name: Send each compute host the request for its guests # noqa: ignore-errors
  stacktidy.cleanup._phase: { phase: ask_hypervisor }
  delegate_to: "{{ _nova_cleanup_hypervisor }}"
  loop: "{{ _nova_cleanup_compute.hosts }}"
  loop_control:
    loop_var: _nova_cleanup_hypervisor
  ignore_errors: true
  ignore_unreachable: true
  tags: [always]
