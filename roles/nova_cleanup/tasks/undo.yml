---
- name: Check the variables, and find each host's deployment
  stacktidy.cleanup._phase: { phase: prepare }
  register: _nova_cleanup_run

- name: List the journals, or restore the rows of the journal that you named
  stacktidy.cleanup._phase: { phase: undo }
  register: nova_cleanup_undone

- name: Summary
  ansible.builtin.debug:
    msg: "{{ nova_cleanup_undone.lines }}"
  when: nova_cleanup_undone is not skipped

- name: Show the commands again, ready to copy
  stacktidy.cleanup._phase: { phase: commands, request: "{{ nova_cleanup_undone.commands | to_json }}" }
  when: nova_cleanup_undone.commands | default([]) is truthy

- name: Fail if a row could not be restored
  ansible.builtin.fail:
    msg: "{{ nova_cleanup_undone.problems }}"
  when: nova_cleanup_undone.problems is defined
