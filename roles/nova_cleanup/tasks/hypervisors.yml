---
# The lists of guests are kept in files, and not in variables.
# If a compute host does not answer, it counts as not checked. This does not fail the play.
- name: Find each deployment's compute hosts
  stacktidy.cleanup._phase: { phase: list_hypervisors }
  register: _nova_cleanup_compute
  tags: [always]

- name: Ask each compute host for its guests # noqa: ignore-errors
  stacktidy.cleanup._phase: { phase: ask_hypervisor }
  delegate_to: "{{ _nova_cleanup_hypervisor }}"
  loop: "{{ _nova_cleanup_compute.hosts }}"
  loop_control:
    loop_var: _nova_cleanup_hypervisor
  ignore_errors: true
  ignore_unreachable: true
  tags: [always]
