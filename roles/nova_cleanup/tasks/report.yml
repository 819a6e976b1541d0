---
- name: Report once for all hosts
  run_once: true
  block:
    - name: Write the report
      stacktidy.cleanup.nova_cleanup_report:
        report_dir: "{{ nova_cleanup_report_dir }}"
        keep: "{{ nova_cleanup_keep_reports }}"
        audit: "{{ nova_cleanup_audit | bool or ansible_check_mode }}"
        started: "{{ _nova_cleanup_started }}"
        options: "{{ _nova_cleanup_options }}"
        plan: "{{ omit if _nova_cleanup_unplanned else nova_cleanup_plan }}"
        findings_dir: "{{ _nova_cleanup_scratch.path }}"
        setup: "{{ _nova_cleanup_setup | dict2items | rejectattr('key', 'in', _noise) | items2dict }}"
        steps: "{{ lookup('ansible.builtin.template', 'steps.json.j2') | from_json }}"
        notes: "{{ [_held_back] if _nova_cleanup_setup is not failed and not _nova_cleanup_may_purge else [] }}"
      vars:
        _noise: [ansible_facts, deprecations, diff, exception, findings, held_compute_nodes, held_instances, invocation, warnings]
        _held_back: Nothing was discarded or purged, because a sweep could not run and its next run needs the evidence.
      environment: "{{ _nova_cleanup_environment }}"
      register: nova_cleanup_result
      check_mode: false

    - name: Publish the totals
      ansible.builtin.set_stats:
        data:
          nova_cleanup: "{{ nova_cleanup_result.totals }}"
        aggregate: false

    - name: Summary
      ansible.builtin.debug:
        msg: "{{ nova_cleanup_result.summary }}"
  always:
    - name: Remove the folder for the findings
      ansible.builtin.file:
        path: "{{ _nova_cleanup_scratch.path }}"
        state: absent
      check_mode: false
      changed_when: false

- name: Fail on a problem, or on findings if asked to
  ansible.builtin.fail:
    msg: "{{ nova_cleanup_result.problems[:3] | join(' ') or _gate }}"
  vars:
    _gate: "There are findings, and nova_cleanup_fail_on_findings is set. {{ nova_cleanup_result.verdict }}"
    _open: "{{ nova_cleanup_result.totals.findings - nova_cleanup_result.totals.done }}"
  when: not nova_cleanup_result.ok or (nova_cleanup_fail_on_findings | bool and _open > 0)
  run_once: true
