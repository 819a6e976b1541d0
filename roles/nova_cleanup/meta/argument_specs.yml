---
# Written by `make generate`.
argument_specs:
  main:
    short_description: Clean up after Nova, in order and across cells
    description:
      - Surveys the cloud, runs each step that has work, writes the reports, prints a summary, and leaves it all
        in C(nova_cleanup_result).
      - Each step has a switch and a tag of its name, and the tag C(database) or C(cloud). They run in the order
        of their switches below.
      - An instance whose leftovers remain is kept out of the archive and the purges. A sweep that cannot run stops
        every discard and purge.
      - Hosts are grouped by deployment. A deployment's first host runs its sweeps and holds its reports, plan,
        journal and ledger. Each host archives and purges its own C(nova_cleanup_cells).
      - The playbooks C(explain) and C(undo) take the same variables. They leave their answers in C(nova_cleanup_explanation)
        and C(nova_cleanup_undone).
      - A variable whose name is nearly one of these stops the role before any change.
      - On a local connection, a relative path starts in the folder where the command was given.
      - A variable that is not set takes the default of the module option of the same name.
    options:
      nova_cleanup_audit:
        description: Change nothing, and list every finding however many.
        type: bool
        default: false
      nova_cleanup_plan:
        description: The JSON report of an audit. Only its steps and planned findings are run. Where its dates or
          options disagree with a variable that is set, the one that destroys less is used. It is taken from the
          controller if it is in O(nova_cleanup_fetch_dir), or if the host has no such file.
        type: path
      nova_cleanup_fail_on_findings:
        description: Fail if any finding is neither fixed nor accepted, as a gate in a pipeline.
        type: bool
        default: false
      nova_cleanup_cloud_steps:
        description: Set to false to run the database steps alone, without cloud credentials. The purges then do
          not wait for the sweeps.
        type: bool
        default: true
      nova_cleanup_name:
        description: The deployment's name in reports and metrics. Unless set, its region or its entry in C(clouds.yaml).
        type: str
      nova_cleanup_state_dir:
        description: The folder for reports, journals, the ledger and any installed libraries.
        type: path
        default: ~/.local/state/nova-cleanup
      nova_cleanup_report_dir:
        description: Where the JSON, HTML, CSV and Prometheus files go. Unless set, C(reports) in the state folder.
        type: path
      nova_cleanup_keep_reports:
        description: How many audit reports, and how many run reports, to keep. V(0) keeps all.
        type: int
        default: 0
      nova_cleanup_fetch_dir:
        description: A folder on the controller to copy the reports to. Unless set, they stay on the host.
        type: path
      nova_cleanup_keep_journals:
        description: How many journals to keep in the state folder. A run removes older ones, which can then not
          be undone. V(0) keeps all.
        type: int
        default: 0
      nova_cleanup_undo_journal:
        description: The journal that playbook C(stacktidy.cleanup.undo) restores, by the name that it lists or
          by its path.
        type: path
      nova_cleanup_install_libraries:
        description: If the host lacks PyMySQL or openstacksdk, install them with pip in a virtual environment in
          the state folder. An audit does so too.
        type: bool
        default: true
      nova_cleanup_pip_arguments:
        description: More arguments for pip, such as C(--no-index) and C(--find-links).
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
        description: Whether to run M(stacktidy.cleanup.nova_volume_mismatch_info). A run does so only with step
          C(volumes).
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
      nova_cleanup_guests:
        description: Whether to compare the guests and folders of O(nova_cleanup_hypervisors) with Nova's servers.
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
        description: Nova's config files and folders, if not C(/etc/nova/nova.conf) and C(/etc/nova/nova.conf.d).
        type: list
        elements: path
      nova_cleanup_api_database_url:
        description: The API database's URL, in place of a config file.
        type: str
      nova_cleanup_database_url:
        description: The URL that templated cell URLs are filled from.
        type: str
      nova_cleanup_cell_database_urls:
        description: URLs to use in place of those in C(cell_mappings), by cell name or UUID.
        type: dict
      nova_cleanup_database_parameters:
        description: Query parameters to set in every URL, such as C(ssl_ca), or C(user) and C(password).
        type: dict
      nova_cleanup_database_timeout:
        description: Seconds for which a database may stay silent or away.
        type: int
      nova_cleanup_cells:
        description: This host's cells, by name or UUID. The sweeps cover those of all hosts of its deployment.
          If any such host has none set, the first of them takes every cell.
        type: list
        elements: str
      nova_cleanup_cloud:
        description: The name of an entry in C(clouds.yaml), or such an entry. Its user needs the admin role.
        type: raw
      nova_cleanup_auth:
        description: The arguments of the authentication plugin.
        type: dict
      nova_cleanup_auth_type:
        description: The authentication plugin.
        type: str
      nova_cleanup_region_name:
        description: The region that the databases belong to.
        type: str
      nova_cleanup_interface:
        description: Which endpoints to use.
        type: str
        choices:
          - admin
          - internal
          - public
      nova_cleanup_validate_certs:
        description: Whether to verify the APIs' certificates.
        type: bool
      nova_cleanup_ca_cert:
        description: A CA bundle for the APIs.
        type: str
      nova_cleanup_client_cert:
        description: A client certificate for the APIs.
        type: str
      nova_cleanup_client_key:
        description: That certificate's key.
        type: str
      nova_cleanup_api_timeout:
        description: Seconds to wait for each answer.
        type: int
      nova_cleanup_instance_uuids:
        description: Sweep only these instances. It does not limit the archive or the shadow purge.
        type: list
        elements: str
      nova_cleanup_sweep_max_runtime:
        description: A time budget for the survey and all sweeps together. If a sweep runs out of it, nothing is
          discarded or purged.
        type: str
      nova_cleanup_subject:
        description: The id of one server, volume, attachment, port, migration or provider, or the name of a host
          or a server. Every step keeps to it. The archive and the purges run only for a server's UUID.
        type: str
      nova_cleanup_accepted:
        description: Known findings to leave alone, list apart and not count. Each has an C(id), a C(kind) or a
          C(subject), a C(reason), and in C(until) its last day if it has one. Their servers are neither archived
          nor purged.
        type: list
        elements: dict
      nova_cleanup_sweep_older_than:
        description: How old a leftover must be. Unless set, one hour.
        type: str
      nova_cleanup_project_ids:
        description: Sweep only these projects. It does not limit the archive or the shadow purge.
        type: list
        elements: str
      nova_cleanup_include_unknown:
        description: Also fix leftovers of servers that Nova has no record of.
        type: bool
      nova_cleanup_hold_down_hosts:
        description: Leave alone deleted instances whose guest may still run, as on a host that is or was down.
        type: bool
      nova_cleanup_max_changes:
        description: A sweep with more findings to fix changes nothing and fails. V(-1) is no limit. Unless it is
          set, a run of a plan takes its audit's.
        type: int
        default: 100
      nova_cleanup_journal:
        description: The journal, or an empty string for none. Unless set, a new file in C(journals) in the state
          folder for each run that fixes something.
        type: path
      nova_cleanup_preserve_ports:
        description: Ids of ports that you know to be the users' own.
        type: list
        elements: str
      nova_cleanup_undecided:
        description: What to do with a live server's port of doubtful origin.
        type: str
        choices:
          - report
          - preserve
      nova_cleanup_ledger:
        description: The port ledger, or an empty string for none. Unless set, C(ledger.json) in the state folder.
        type: path
      nova_cleanup_clock_skew:
        description: How far Neutron's and Nova's clocks may differ.
        type: str
      nova_cleanup_delete_volumes:
        description: Delete released volumes that were meant to go with their server.
        type: bool
      nova_cleanup_delete_ports:
        description: Delete leaked ports that Nova provably made.
        type: bool
      nova_cleanup_repair_live:
        description: Mend live servers' volumes, moves and allocations. Without it, those steps only report.
        type: bool
      nova_cleanup_remove_hosts:
        description: Remove what removed compute hosts left, and put providers into their hosts' aggregates. Without
          it, step C(host_cleanup) only reports.
        type: bool
      nova_cleanup_retired_hosts:
        description: Compute hosts that are gone for good, by the name that their service had. If such a host has
          no service, its compute node, provider, mapping and place in aggregates go.
        type: list
        elements: str
      nova_cleanup_host_down_for:
        description: How long a compute service with no servers must be down to be reported. Unless set, 30 days.
        type: str
      nova_cleanup_finish_deletes:
        description: Repeat a delete that has failed. O(nova_cleanup_repair_live) never implies this.
        type: bool
      nova_cleanup_exclude_instances:
        description: Instances that are neither archived nor purged, by any host of the deployment.
        type: list
        elements: str
      nova_cleanup_exclude_projects:
        description: Projects whose servers are neither archived nor purged, by id or by name. An id needs no Keystone,
          and may be a deleted project's. A name that Keystone does not know fails the run before any change.
        type: list
        elements: str
      nova_cleanup_batch_size:
        description: The most trees in one transaction.
        type: int
      nova_cleanup_workers:
        description: How many transactions each host runs at once.
        type: int
      nova_cleanup_sleep:
        description: Seconds to wait after each transaction.
        type: float
      nova_cleanup_max_runtime:
        description: A time budget for the archive, and again for the history trim and for the shadow purge.
        type: str
      nova_cleanup_replica_urls:
        description: URLs of database replicas. The archive, the trim and both purges pause while one is behind,
          is stopped or cannot be read.
        type: list
        elements: str
      nova_cleanup_max_replica_lag:
        description: How far a replica may be behind. Unless set, 5 seconds.
        type: str
      nova_cleanup_max_threads_running:
        description: The archive, the trim and both purges pause while their server's C(Threads_running) is above
          this. V(0) is no limit.
        type: int
      nova_cleanup_archive_older_than:
        description: How long ago a row must have been deleted to be archived. Unless set, 30 days.
        type: str
      nova_cleanup_task_log:
        description: Also archive C(task_log).
        type: bool
      nova_cleanup_max_purge:
        description: With more servers than this to destroy, in the archive and the shadow purge together, nothing
          is discarded or purged and the run fails. V(-1) is no limit.
        type: int
      nova_cleanup_export_dir:
        description: A folder in which each server is recorded, in one JSON line, before it is discarded or purged.
          It is on the host that does so. Unless set, there is no record.
        type: path
      nova_cleanup_history_older_than:
        description: How old a fault or an action must be to be trimmed. Unless set, 365 days.
        type: str
      nova_cleanup_history_keep:
        description: How many of its newest actions a server keeps, however old.
        type: int
      nova_cleanup_purge_older_than:
        description: How long ago a row must have been deleted to be purged, or discarded by the archive.
        type: str
        default: 90d
      nova_cleanup_hypervisors:
        description: The inventory group of the compute hosts, or several groups and hosts. Their guests and instance
          folders are compared with Nova's servers, and a guest that still exists holds all that its server left.
          Unless set, no compute host is asked.
        type: list
        elements: str
      nova_cleanup_libvirt_uri:
        description: libvirt's URI, if not V(qemu:///system). Set it for the compute hosts in the inventory, or
          once for all.
        type: str
      nova_cleanup_libvirt_prefix:
        description: What to put before C(virsh), such as V(docker exec nova_libvirt). Set it for the compute hosts
          in the inventory, or once for all.
        type: str
      nova_cleanup_instances_path:
        description: Where the compute host has its instance folders, if not in C(/var/lib/nova/instances). Set
          it for the compute hosts in the inventory, or once for all.
        type: str
      nova_cleanup_hypervisor_timeout:
        description: Seconds for which a compute host may work on each virsh command, and on its instance folders.
          Unless set, 120.
        type: int
      nova_cleanup_nova_host:
        description: 'For one compute host in the inventory: the name of its compute service. Set it only if a report
          says that the host cannot be matched.'
        type: str
