---
- name: Check the variables, and find each host's deployment
  stacktidy.cleanup._phase: { phase: prepare }
  register: _nova_cleanup_run

- name: Ask the hypervisors, if any are named
  ansible.builtin.include_tasks: hypervisors.yml
  when: ansible_play_batch | map('extract', hostvars) | map(attribute='_nova_cleanup_run.hypervisors', default=false) is any

- name: Ask each database and service
  stacktidy.cleanup._phase: { phase: explain }
  register: nova_cleanup_explanation

- name: Story
  ansible.builtin.debug:
    msg: "{{ nova_cleanup_explanation.story }}"
  when: nova_cleanup_explanation is not skipped
