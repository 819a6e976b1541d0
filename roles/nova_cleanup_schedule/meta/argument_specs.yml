---
argument_specs:
  main:
    short_description: Run the cleanup from a systemd timer
    description:
      - Installs or removes a timer, a service and a file of variables.
      - Every variable of role C(stacktidy.cleanup.nova_cleanup) that is set is checked, and stored for the timer.
      - The host needs ansible-core and this collection, where the service's user finds them.
    options:
      nova_cleanup_schedule_state:
        description: Removing the timer keeps the reports, journals and ledger.
        type: str
        choices: [present, absent]
        default: present
      nova_cleanup_schedule_name:
        description: The name of the units, of letters, digits, dots, dashes and underscores.
        type: str
        default: nova-cleanup
      nova_cleanup_schedule_playbook:
        description: Which of the collection's playbooks to run.
        type: str
        choices: [run, audit]
        default: run
      nova_cleanup_schedule_on_calendar:
        description: When to run, as a systemd calendar event.
        type: str
        default: "*-*-* 03:00:00"
      nova_cleanup_schedule_jitter_minutes:
        description: Each start is delayed by a random time of up to this.
        type: int
        default: 30
      nova_cleanup_schedule_budget_minutes:
        description:
          - It is split equally among the sweeps together, the archive, the history trim and the shadow purge, as far as
            they are switched on. Each stops cleanly after its share, and the next run carries on.
          - C(nova_cleanup_max_runtime) and C(nova_cleanup_sweep_max_runtime), if set, take the place of their shares.
          - An hour past the budget, systemd ends whatever still runs.
        type: int
        default: 60
      nova_cleanup_schedule_keep_reports:
        description: How many reports to keep. V(0) keeps all.
        type: int
        default: 30
      nova_cleanup_schedule_variables:
        description:
          - Variables of role C(stacktidy.cleanup.nova_cleanup) that are for the timer alone. All are stored with mode 0600.
          - If one is also set outside this dictionary, the value that destroys less is stored. Where neither does, this one is.
        type: dict
        default: {}
      nova_cleanup_schedule_environment:
        description:
          - Environment variables for the service, such as C(ANSIBLE_COLLECTIONS_PATH) or C(OS_CLIENT_CONFIG_FILE).
          - Every local user can read them, so put passwords into the variables.
        type: dict
        default: {}
      nova_cleanup_schedule_user:
        description: The user that the service runs as.
        type: str
        default: root
      nova_cleanup_schedule_ansible_playbook:
        description: The C(ansible-playbook) command on the host, as a path or a name to look up.
        type: str
        default: ansible-playbook
      nova_cleanup_schedule_unit_dir:
        description: Where the units go.
        type: path
        default: /etc/systemd/system
      nova_cleanup_schedule_config_dir:
        description: Where the file of variables goes, as an absolute path.
        type: path
        default: /etc/nova-cleanup
      nova_cleanup_schedule_activate:
        description: Whether to tell systemd. Set it to false when building an image, where systemd does not run.
        type: bool
        default: true
