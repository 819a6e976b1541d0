---
# Written by `make generate`.
argument_specs:
  main:
    short_description: Clean up after Nova in all cells, with the steps in the right order
    description:
      - The role first searches the cloud for leftovers. It then runs each step that has work, writes the reports
        and prints a summary. The variable C(nova_cleanup_result) contains the whole result.
      - A sweep is a step that looks for one kind of leftover, and fixes or reports each one. A finding is one problem
        that a sweep found.
      - Each step has a variable that switches it on or off, and a tag with the step's name. Each step also has
        the tag C(database) or C(cloud), and everything that deletes rows permanently has the tag C(purge). The
        steps run in the order in which their switches are listed below.
      - The role purges nothing until you set O(nova_cleanup_purge_older_than). It obeys the policy in Nova's config
        and in C(/etc/nova-cleanup/policy.d), which can only keep more.
      - If an instance still has leftovers, the role does not archive or purge that instance. If a sweep cannot
        run, the role purges nothing.
      - The role groups the hosts of the play by Nova deployment. The first host of each deployment runs the sweeps.
        Each host archives and purges the cells in its own C(nova_cleanup_cells).
      - The first host also stores the deployment's files. These are the reports, the plan (an audit's JSON report
        that limits a run), the journal (a record of each change) and the ledger (a record of the ports that were
        seen with C(preserve_on_delete) set).
      - The playbooks C(explain) and C(undo) take the same variables as the role. Their results are in C(nova_cleanup_explanation)
        and C(nova_cleanup_undone).
      - If the name of a variable looks like a misspelling of one of these variables, the role stops before it changes
        anything.
      - On a local connection, a relative path is relative to the folder in which you ran the command.
      - If you do not set a variable, the role uses the default of the module option with the same name.
    options:
      nova_cleanup_audit:
        description: Whether to only audit. An audit changes nothing, and lists every finding, however many there
          are.
        type: bool
        default: false
      nova_cleanup_plan:
        description: The path of an audit's JSON report, to use as the plan. The run then has only the audit's steps,
          and fixes only the findings that the audit planned to fix. If a date or an option in the plan disagrees
          with a variable that you set, the value that deletes less is used. The file is read from the controller
          if it is in O(nova_cleanup_fetch_dir), or if the host has no such file.
        type: path
      nova_cleanup_fail_on_findings:
        description: Whether to fail if any finding is neither fixed nor accepted. Old resizes and failed builds
          do not count. Use it to stop a pipeline.
        type: bool
        default: false
      nova_cleanup_cloud_steps:
        description: Set it to false to run only the database steps, which need no cloud credentials. The purges
          then do not wait for the sweeps that use the APIs, and may permanently delete records that those sweeps
          need.
        type: bool
        default: true
      nova_cleanup_name:
        description: The deployment's name in reports and metrics. The default is its region, or the name of its
          entry in C(clouds.yaml).
        type: str
      nova_cleanup_state_dir:
        description: The state folder. It holds the reports, the journals, the port ledger and any libraries that
          the role installs.
        type: path
        default: ~/.local/state/nova-cleanup
      nova_cleanup_report_dir:
        description: The folder for the JSON, HTML and CSV files. The default is C(reports) in the state folder.
        type: path
      nova_cleanup_metrics_dir:
        description: The folder for the Prometheus files, such as the node exporter's. The default is the report
          folder.
        type: path
      nova_cleanup_keep_reports:
        description: How many reports to keep. Audit reports and run reports are counted separately. V(0) keeps
          all.
        type: int
        default: 0
      nova_cleanup_fetch_dir:
        description: A folder on the Ansible controller to copy the reports to. By default, the reports stay only
          on the host.
        type: path
      nova_cleanup_keep_journals:
        description: How many journals to keep in the state folder. A run removes older journals, and you can then
          no longer undo their changes. V(0) keeps all.
        type: int
        default: 0
      nova_cleanup_undo_journal:
        description: The journal whose changes the playbook C(stacktidy.cleanup.undo) reverses. Give a name that
          the playbook lists, or a path.
        type: path
      nova_cleanup_install_libraries:
        description: Whether to install PyMySQL and openstacksdk if the host lacks them. The role installs them
          with pip, in a virtual environment in the state folder. An audit installs them too.
        type: bool
        default: true
      nova_cleanup_pip_arguments:
        description: Extra arguments for pip when it installs the libraries, such as C(--no-index) and C(--find-links).
        type: list
        elements: str
        default: []
      nova_cleanup_mapping_repair:
        description: Whether to run M(stacktidy.cleanup.nova_instance_mapping_repair).
        type: bool
        default: true
      nova_cleanup_port_preserve:
        description: Whether to run M(stacktidy.cleanup.nova_port_preserve).
        type: bool
        default: true
      nova_cleanup_volumes:
        description: Whether to run M(stacktidy.cleanup.nova_shelved_volume_cleanup).
        type: bool
        default: true
      nova_cleanup_ports:
        description: Whether to run M(stacktidy.cleanup.nova_port_cleanup).
        type: bool
        default: true
      nova_cleanup_server_repair:
        description: Whether to run M(stacktidy.cleanup.nova_server_repair).
        type: bool
        default: true
      nova_cleanup_migrations:
        description: Whether to run M(stacktidy.cleanup.nova_migration_cleanup).
        type: bool
        default: true
      nova_cleanup_volume_repair:
        description: Whether to run M(stacktidy.cleanup.nova_volume_repair).
        type: bool
        default: true
      nova_cleanup_allocation_repair:
        description: Whether to run M(stacktidy.cleanup.nova_allocation_repair).
        type: bool
        default: true
      nova_cleanup_allocations:
        description: Whether to run M(stacktidy.cleanup.nova_allocation_cleanup).
        type: bool
        default: true
      nova_cleanup_host_cleanup:
        description: Whether to run M(stacktidy.cleanup.nova_host_cleanup).
        type: bool
        default: true
      nova_cleanup_volume_mismatches:
        description: Whether to run M(stacktidy.cleanup.nova_volume_mismatch_info). Outside an audit, this step
          runs only together with step C(volumes).
        type: bool
        default: true
      nova_cleanup_stuck_servers:
        description: Whether to run M(stacktidy.cleanup.nova_stuck_server_cleanup).
        type: bool
        default: true
      nova_cleanup_deleted_projects:
        description: Whether to run M(stacktidy.cleanup.nova_deleted_project_info).
        type: bool
        default: true
      nova_cleanup_snapshots:
        description: Whether to run M(stacktidy.cleanup.nova_shelve_snapshot_info).
        type: bool
        default: true
      nova_cleanup_guests:
        description: Whether to compare the guests and instance folders on O(nova_cleanup_hypervisors) with Nova's
          servers.
        type: bool
        default: true
      nova_cleanup_archive:
        description: Whether to run M(stacktidy.cleanup.nova_archive_deleted).
        type: bool
        default: true
      nova_cleanup_history_trim:
        description: Whether to run M(stacktidy.cleanup.nova_history_trim).
        type: bool
        default: false
      nova_cleanup_mapping_purge:
        description: Whether to run M(stacktidy.cleanup.nova_instance_mapping_purge).
        type: bool
        default: true
      nova_cleanup_shadow_purge:
        description: Whether to run M(stacktidy.cleanup.nova_shadow_purge).
        type: bool
        default: true
      nova_cleanup_nova_config:
        description: Nova's config files and folders. The default is C(/etc/nova/nova.conf) and C(/etc/nova/nova.conf.d).
        type: list
        elements: path
      nova_cleanup_api_database_url:
        description: The URL of the API database. Set it if you do not want to use a config file.
        type: str
      nova_cleanup_database_url:
        description: The database URL whose parts fill in the templated URLs in C(cell_mappings).
        type: str
      nova_cleanup_cell_database_urls:
        description: Database URLs to use in place of the URLs in C(cell_mappings). Each key is a cell's name or
          UUID.
        type: dict
      nova_cleanup_database_parameters:
        description: Query parameters to set in every database URL, such as C(ssl_ca), or C(user) and C(password).
        type: dict
      nova_cleanup_database_timeout:
        description: How many seconds to wait for a database that does not answer or cannot be reached.
        type: int
      nova_cleanup_cells:
        description: The cells that this host works on, by name or UUID. The sweeps cover the cells of all hosts
          of the same deployment. If some of those hosts do not set this variable, the first of them works on every
          cell.
        type: list
        elements: str
      nova_cleanup_cloud:
        description: The name of an entry in C(clouds.yaml), or a whole entry as a dictionary. The entry's user
          needs the admin role.
        type: raw
      nova_cleanup_auth:
        description: The arguments of the authentication plugin.
        type: dict
      nova_cleanup_auth_type:
        description: The name of the authentication plugin.
        type: str
      nova_cleanup_region_name:
        description: The OpenStack region that Nova's databases belong to.
        type: str
      nova_cleanup_interface:
        description: Which type of API endpoint to use.
        type: str
        choices:
          - admin
          - internal
          - public
      nova_cleanup_validate_certs:
        description: Whether to verify the TLS certificates of the APIs.
        type: bool
      nova_cleanup_ca_cert:
        description: The path of a CA bundle for verifying the APIs.
        type: str
      nova_cleanup_client_cert:
        description: The path of a client certificate for the APIs.
        type: str
      nova_cleanup_client_key:
        description: The path of the client certificate's key.
        type: str
      nova_cleanup_api_timeout:
        description: How many seconds to wait for each answer from an API.
        type: int
      nova_cleanup_instance_uuids:
        description: Limits every step to the servers with these UUIDs.
        type: list
        elements: str
      nova_cleanup_sweep_max_runtime:
        description: The time limit for all sweeps together, including the survey, which is the role's first search
          for work. A sweep is a step that looks for one kind of leftover. If a sweep runs out of time, nothing
          is purged and the archive deletes no rows permanently. V(0) means no limit.
        type: str
      nova_cleanup_subject:
        description: Limits every step to one thing. Give the id of a server, project, volume, attachment, port,
          floating IP, shelve snapshot, server group, migration or resource provider. Or give an IP address, the
          name of a host or a server, or V(project:NAME). The archive and the purges run only for a server's UUID
          and for a project.
        type: str
      nova_cleanup_erase:
        description: Whether to purge the records of the subject's deleted servers now, whatever the ages for the
          archive and the purge are. O(nova_cleanup_subject) must be a project or a server's UUID. Holds still apply,
          and so does the age for leftovers. No name and no user of those servers is written to any file.
        type: bool
      nova_cleanup_accepted:
        description: Findings that you know about and want to leave as they are. They are not fixed, are listed
          separately and are not counted. Each entry has an C(id), a C(kind) or a C(subject), and a C(reason). It
          may also have C(until), the last day on which it applies. The servers of accepted findings are neither
          archived nor purged.
        type: list
        elements: dict
      nova_cleanup_sweep_older_than:
        description: How old a leftover must be before a sweep fixes it. The default is one hour.
        type: str
      nova_cleanup_project_ids:
        description: Limits every step to the projects with these ids.
        type: list
        elements: str
      nova_cleanup_include_unknown:
        description: Whether to also fix leftovers of servers that Nova has no record of.
        type: bool
      nova_cleanup_hold_down_hosts:
        description: Whether to keep what a deleted server left until its guest is proven to be gone. Set it to
          false only together with O(nova_cleanup_instance_uuids), for servers whose hosts you have checked with
          virsh.
        type: bool
      nova_cleanup_max_changes:
        description: The most findings that one sweep may fix. A sweep that has more changes nothing and fails.
          V(-1) means no limit. If you do not set it, a run with a plan uses the value from the plan's audit.
        type: int
        default: 100
      nova_cleanup_journal:
        description: The path of the journal, the file that records each change before it is made. An empty string
          means no journal. By default, each run that fixes something writes a new file in C(journals) in the state
          folder.
        type: path
      nova_cleanup_preserve_ports:
        description: IDs of ports that you know were created by users, and not by Nova.
        type: list
        elements: str
      nova_cleanup_undecided:
        description: What to do with a live server's port if it is not clear whether a user or Nova created the
          port.
        type: str
        choices:
          - report
          - preserve
      nova_cleanup_ledger:
        description: The path of the port ledger, the file that records which ports were seen with C(preserve_on_delete)
          set. An empty string means no ledger. The default is C(ledger.json) in the state folder.
        type: path
      nova_cleanup_clock_skew:
        description: The largest difference to allow for between Neutron's and Nova's clocks. The role compares
          their times to tell whether Nova or a user created a port.
        type: str
      nova_cleanup_delete_volumes:
        description: After a volume is released, also delete it if it was set to be deleted together with its server.
        type: bool
      nova_cleanup_exclude_instances:
        description: The UUIDs of servers that must not be archived or purged. Their volumes and ports are released,
          and never deleted.
        type: list
        elements: str
      nova_cleanup_exclude_projects:
        description: Projects whose servers are neither archived nor purged. Give each project's id or name. An
          id works without Keystone, and may belong to a deleted project. If Keystone does not know a name, the
          run fails before it changes anything. Their volumes and ports are released, and never deleted.
        type: list
        elements: str
      nova_cleanup_delete_ports:
        description: Delete leaked ports if there is proof that Nova created them.
        type: bool
      nova_cleanup_repair_live:
        description: Repair the state, host, migrations, volumes and allocations of live servers. Without this option,
          those steps only report.
        type: bool
      nova_cleanup_retired_hosts:
        description: Compute hosts that are permanently gone. Give the name that each host's compute service had.
          If such a host no longer has a service, its compute node, resource provider, host mapping and aggregate
          memberships are removed. With repair_live, an old migration to or from such a host is ended.
        type: list
        elements: str
      nova_cleanup_remove_hosts:
        description: Remove the records and resource providers that removed compute hosts left behind, and add resource
          providers to their hosts' aggregates. Without this option, the step C(host_cleanup) only reports.
        type: bool
      nova_cleanup_host_down_for:
        description: How long a compute service with no servers must be down before it is reported. The default
          is 30 days.
        type: str
      nova_cleanup_finish_deletes:
        description: Delete a server again if its delete has failed. Setting O(nova_cleanup_repair_live) never turns
          this on.
        type: bool
      nova_cleanup_batch_size:
        description: The most instances to handle in one transaction. Each instance is handled together with all
          rows that depend on it.
        type: int
      nova_cleanup_workers:
        description: How much each host does at the same time. If you do not set it, the steps that move rows run
          2 transactions, and the steps that free volumes, ports and allocations make 8 fixes.
        type: int
      nova_cleanup_sleep:
        description: How many seconds to wait after each transaction.
        type: float
      nova_cleanup_max_runtime:
        description: The time limit for the archive. The history trim and the shadow purge each get the same amount
          of time again. V(0) means no limit.
        type: str
      nova_cleanup_replica_urls:
        description: The URLs of database replicas to watch. The archive, the history trim and both purges pause
          while any of these replicas is too far behind, is stopped or cannot be read.
        type: list
        elements: str
      nova_cleanup_max_replica_lag:
        description: How far a replica may be behind before the work pauses. The default is 5 seconds.
        type: str
      nova_cleanup_max_threads_running:
        description: The archive, the history trim and both purges pause while C(Threads_running) on their database
          server is above this number. V(0) means no limit.
        type: int
      nova_cleanup_archive_older_than:
        description: How long ago a row must have been deleted before it is archived. The default is 62 days, which
          keeps the last full month in Nova's usage report.
        type: str
      nova_cleanup_task_log:
        description: Whether to archive the C(task_log) table too.
        type: bool
      nova_cleanup_max_purge:
        description: The most servers whose rows one run may delete permanently, counted over the archive and the
          shadow purge. If there are more, no rows are deleted permanently and the run fails. V(-1) means no limit.
        type: int
      nova_cleanup_export_dir:
        description: A folder in which each server is recorded, as one line of JSON, before its rows are deleted
          permanently. The folder is on the host that deletes the rows. By default, no record is written.
        type: path
      nova_cleanup_history_older_than:
        description: How old a fault or an action of a live server must be before the history trim archives it.
          The default is 365 days.
        type: str
      nova_cleanup_history_keep:
        description: How many of each server's newest actions the history trim always keeps, however old they are.
        type: int
      nova_cleanup_purge_older_than:
        description: How long ago a row must have been deleted before it is removed permanently, such as V(365d).
          The shadow purge deletes such rows, and the archive deletes them without copying them to the shadow tables.
          If you give no age, neither happens.
        type: str
      nova_cleanup_hypervisors:
        description: The inventory group of the compute hosts, or a list of groups and hosts. The role compares
          their guests and instance folders with Nova's servers. While a deleted server's guest still exists, the
          role removes nothing that the server left behind. By default, no compute host is contacted.
        type: list
        elements: str
      nova_cleanup_libvirt_uri:
        description: The URI of libvirt. The default is V(qemu:///system). Set it in the inventory for each compute
          host, or once for all of them.
        type: str
      nova_cleanup_libvirt_prefix:
        description: A command to put before C(virsh), such as V(docker exec nova_libvirt) if libvirt runs in a
          container. Set it in the inventory for each compute host, or once for all of them.
        type: str
      nova_cleanup_instances_path:
        description: The path of the instance folders on the compute host. The default is C(/var/lib/nova/instances).
          Set it in the inventory for each compute host, or once for all of them.
        type: str
      nova_cleanup_hypervisor_timeout:
        description: How many seconds a compute host may take for each virsh command, and for reading its instance
          folders. The default is 120.
        type: int
      nova_cleanup_nova_host:
        description: The host name of one compute host's compute service in Nova. Set it for that host in the inventory,
          and only if a report says that the host cannot be matched to one of Nova's hosts.
        type: str
