---
# The tags and switches pick steps in the first task, so every task here always runs.
# What is registered decides only what is printed. What is held back is in no variable.
- name: List the steps' tags
  ansible.builtin.import_tasks: tags.yml

- name: Check the variables, and find each host's deployment
  stacktidy.cleanup._phase: { phase: prepare }
  register: _nova_cleanup_run
  tags: [always]

- name: Ask the hypervisors, if any are named
  ansible.builtin.include_tasks: hypervisors.yml
  when: ansible_play_batch | map('extract', hostvars) | map(attribute='_nova_cleanup_run.hypervisors', default=false) is any
  tags: [always]

- name: Survey each deployment
  stacktidy.cleanup._phase: { phase: survey }
  register: _nova_cleanup_survey
  tags: [always]

- name: Do the steps that have work
  ansible.builtin.include_tasks: steps.yml
  when: ansible_play_batch | map('extract', hostvars) | map(attribute='_nova_cleanup_survey.work', default=false) is any
  tags: [always]

- name: Write each deployment's report
  stacktidy.cleanup._phase: { phase: report }
  register: _nova_cleanup_report
  tags: [always]

- name: Give each host its result
  stacktidy.cleanup._phase: { phase: result }
  register: nova_cleanup_result
  tags: [always]

- name: Publish the totals
  ansible.builtin.set_stats:
    data: "{{ nova_cleanup_result.stats }}"
    aggregate: false
  when: nova_cleanup_result is not skipped
  tags: [always]

- name: Summary
  ansible.builtin.debug:
    msg: "{{ _nova_cleanup_report.lines }}"
  when: _nova_cleanup_report is not skipped
  tags: [always]

- name: Fail on a problem, or on findings if asked to
  stacktidy.cleanup._phase: { phase: finish }
  tags: [always]
