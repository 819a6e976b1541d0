---
argument_specs:
  main:
    short_description: Run the cleanup from a systemd timer
    description:
      - The role installs or removes a systemd timer, a systemd service and a file of variables.
      - The role checks every variable that you have set for the role C(stacktidy.cleanup.nova_cleanup), and stores
        these variables for the timer.
      - The role also writes the timer's ages, holds and limit into the policy, so that every other command on the host
        keeps what the timer keeps.
      - You must install ansible-core and this collection on the host, in a place where the service's user can find
        them.
    options:
      nova_cleanup_schedule_state:
        description:
          - Whether to install or remove the timer. If you remove the timer, its policy, the reports, the journals and
            the port ledger are kept.
        type: str
        choices: [present, absent]
        default: present
      nova_cleanup_schedule_name:
        description: The name of the systemd units. It may contain letters, digits, dots, dashes and underscores.
        type: str
        default: nova-cleanup
      nova_cleanup_schedule_playbook:
        description: Which playbook of this collection the timer runs.
        type: str
        choices: [run, audit]
        default: run
      nova_cleanup_schedule_on_calendar:
        description: When the timer runs, written as a systemd calendar event.
        type: str
        default: "*-*-* 03:00:00"
      nova_cleanup_schedule_jitter_minutes:
        description: The timer delays each start by a random time of up to this many minutes.
        type: int
        default: 30
      nova_cleanup_schedule_budget_minutes:
        description:
          - The time limit for each run, in minutes. The role divides this time into equal shares. All sweeps (the steps
            that look for leftovers) get one share together. The archive, the history trim and the shadow purge get one
            share each. Steps that are switched off get no share.
          - Each step stops cleanly when its share is used up, and the next run continues the work.
          - If you set C(nova_cleanup_max_runtime) or C(nova_cleanup_sweep_max_runtime), your value replaces the share
            of the steps that it applies to.
          - If the cleanup still runs one hour after the time limit, systemd stops it.
        type: int
        default: 60
      nova_cleanup_schedule_keep_reports:
        description: How many reports to keep. V(0) keeps all reports.
        type: int
        default: 30
      nova_cleanup_schedule_variables:
        description:
          - Variables of the role C(stacktidy.cleanup.nova_cleanup) that apply only to the timer. The role stores all
            variables in a file with mode 0600.
          - If you also set a variable outside this dictionary, the role stores the value that deletes less. If neither
            value deletes less, the role stores the value from this dictionary.
        type: dict
        default: {}
      nova_cleanup_schedule_environment:
        description:
          - Environment variables for the service, such as C(ANSIBLE_COLLECTIONS_PATH) or C(OS_CLIENT_CONFIG_FILE).
          - Every local user can read these values, so do not put passwords here. Put passwords into the cleanup's
            Ansible variables instead.
        type: dict
        default: {}
      nova_cleanup_schedule_user:
        description: The user that the service runs as.
        type: str
        default: root
      nova_cleanup_schedule_ansible_playbook:
        description: The C(ansible-playbook) command on the host. Give its path, or a name to look up in C(PATH).
        type: str
        default: ansible-playbook
      nova_cleanup_schedule_unit_dir:
        description: The folder in which the role writes the systemd units.
        type: path
        default: /etc/systemd/system
      nova_cleanup_schedule_config_dir:
        description:
          - The folder in which the role writes the file of variables, and the policy in C(policy.d). It must be an
            absolute path.
          - If you choose another folder, other commands obey the policy only if their C(nova_config) names it.
        type: path
        default: /etc/nova-cleanup
      nova_cleanup_schedule_activate:
        description:
          - Whether the role tells systemd to reload its units, and to start or stop the timer. Set this to false when
            you build an image, because systemd does not run there.
        type: bool
        default: true
