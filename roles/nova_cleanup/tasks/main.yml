---
# The prepare phase reads the tags and switches, and chooses the steps. So every task here has the tag always.
# No registered variable decides what a step may change. The lists of held servers are kept in files, not in variables.
- name: List the steps' tags
  ansible.builtin.import_tasks: tags.yml

- name: Check the variables, and find each host's deployment
  stacktidy.cleanup._phase: { phase: prepare }
  register: _nova_cleanup_run
  tags: [always]

- name: Ask the hypervisors for their guests, if you have named any hypervisors
  ansible.builtin.include_tasks: hypervisors.yml
  when: _nova_cleanup_run.batch | map('extract', hostvars) | map(attribute='_nova_cleanup_run.hypervisors', default=false) is any
  tags: [always]

- name: Search each deployment for leftovers
  stacktidy.cleanup._phase: { phase: survey }
  register: _nova_cleanup_survey
  tags: [always]

- name: Run the steps that have work
  ansible.builtin.include_tasks: steps.yml
  when: _nova_cleanup_run.batch | map('extract', hostvars) | map(attribute='_nova_cleanup_survey.work', default=false) is any
  tags: [always]

- name: Write each deployment's report
  stacktidy.cleanup._phase: { phase: report }
  register: _nova_cleanup_report
  tags: [always]

- name: Give each host its result
  stacktidy.cleanup._phase: { phase: result }
  register: nova_cleanup_result
  tags: [always]

- name: Publish the totals as Ansible stats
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

- name: Check the result
  stacktidy.cleanup._phase: { phase: finish }
  tags: [always]
