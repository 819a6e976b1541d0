---
- name: Check the variables, and find each host's deployment
  stacktidy.cleanup._phase: { phase: prepare }
  register: _nova_cleanup_run

- name: Ask the hypervisors for their guests, if you have named any hypervisors
  ansible.builtin.include_tasks: hypervisors.yml
  when: _nova_cleanup_run.batch | map('extract', hostvars) | map(attribute='_nova_cleanup_run.hypervisors', default=false) is any

- name: Ask each database and service about the subject
  stacktidy.cleanup._phase: { phase: explain }
  register: nova_cleanup_explanation

- name: Show the explanation
  ansible.builtin.debug:
    msg: "{{ nova_cleanup_explanation.story }}"
  when: nova_cleanup_explanation is not skipped

- name: Show the commands again, ready to copy
  stacktidy.cleanup._phase: { phase: commands, request: "{{ nova_cleanup_explanation.commands | to_json }}" }
  when: nova_cleanup_explanation.commands | default([]) is truthy
