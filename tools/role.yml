# The parts of the role's documentation and defaults that tools/generate.py cannot take from the table of steps.
short_description: Clean up after Nova in all cells, with the steps in the right order
description:
  - The role first searches the cloud for leftovers. It then runs each step that has work, writes the reports and prints
    a summary. The variable C(nova_cleanup_result) contains the whole result.
  - A sweep is a step that looks for one kind of leftover, and fixes or reports each one. A finding is one problem that
    a sweep found.
  - Each step has a variable that switches it on or off, and a tag with the step's name. Each step also has the tag
    C(database) or C(cloud), and everything that deletes rows permanently has the tag C(purge). The steps run in the
    order in which their switches are listed below.
  - The role purges nothing until you set O(nova_cleanup_purge_older_than). It obeys the policy in Nova's config and in
    C(/etc/nova-cleanup/policy.d), which can only keep more.
  - If an instance still has leftovers, the role does not archive or purge that instance. If a sweep cannot run, the
    role purges nothing.
  - The role groups the hosts of the play by Nova deployment. The first host of each deployment runs the sweeps. Each
    host archives and purges the cells in its own C(nova_cleanup_cells).
  - The first host also stores the deployment's files. These are the reports, the plan (an audit's JSON report that
    limits a run), the journal (a record of each change) and the ledger (a record of the ports that were seen with
    C(preserve_on_delete) set).
  - The playbooks C(explain) and C(undo) take the same variables as the role. Their results are in
    C(nova_cleanup_explanation) and C(nova_cleanup_undone).
  - If the name of a variable looks like a misspelling of one of these variables, the role stops before it changes
    anything.
  - On a local connection, a relative path is relative to the folder in which you ran the command.
  - If you do not set a variable, the role uses the default of the module option with the same name.
# The variables for these module options get a role default, so that a playbook can read them without setting them.
readable: [max_changes]
# These defaults exist only so that a playbook can read them. The role calculates the same paths itself.
derived:
  nova_cleanup_report_dir: "{{ nova_cleanup_state_dir }}/reports"
  nova_cleanup_ledger: "{{ nova_cleanup_state_dir }}/ledger.json"
  nova_cleanup_journal: "{{ nova_cleanup_state_dir }}/journals/{{ _nova_cleanup_run.started | default('') | replace(':', '') }}.jsonl"
