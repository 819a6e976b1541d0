# What tools/generate.py cannot take from the table of steps.
short_description: Clean up after Nova, in order and across cells
description:
  - Surveys the cloud, runs each step that has work, writes the reports, prints a summary, and leaves it all in
    C(nova_cleanup_result).
  - Each step has a switch and a tag of its name, and the tag C(database) or C(cloud). They run in the order of their
    switches below.
  - An instance whose leftovers remain is kept out of the archive and the purges. A sweep that cannot run stops every
    discard and purge.
  - Hosts are grouped by deployment. A deployment's first host runs its sweeps and holds its reports, plan, journal and
    ledger. Each host archives and purges its own C(nova_cleanup_cells).
  - The playbooks C(explain) and C(undo) take the same variables. They leave their answers in
    C(nova_cleanup_explanation) and C(nova_cleanup_undone).
  - A variable whose name is nearly one of these stops the role before any change.
  - On a local connection, a relative path starts in the folder where the command was given.
  - A variable that is not set takes the default of the module option of the same name.
# Variables of modules' options that a playbook can read even if it has not set them.
readable: [purge_older_than, max_changes]
# For a playbook to read too. The role works these paths out itself.
derived:
  nova_cleanup_report_dir: "{{ nova_cleanup_state_dir }}/reports"
  nova_cleanup_ledger: "{{ nova_cleanup_state_dir }}/ledger.json"
  nova_cleanup_journal: "{{ nova_cleanup_state_dir }}/journals/{{ _nova_cleanup_run.started | default('') | replace(':', '') }}.jsonl"
