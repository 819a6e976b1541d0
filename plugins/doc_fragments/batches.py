# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
notes:
  - If the task runs for more than 15 seconds, the module prints a progress line for each cell on standard error. It
    does not do this under C(async).
  - If a cell cannot be read, the module finishes the other cells. The task then fails, and its message names that cell.
  - The module obeys the policy in C([nova_cleanup]) of O(nova_config) and in C(/etc/nova-cleanup/policy.d). The longer
    age applies, the lists add up, and the lower limit applies. RV(policy_changes) says what the policy changed.
options:
  before:
    description:
      - A cut-off date to use instead of O(older_than). Write it in ISO 8601. The date is in UTC unless it has an
        offset.
      - The module refuses a date in the future.
    type: str
  exclude_instances:
    description:
      - The UUIDs of instances whose rows must not be moved or deleted.
      - If you name a live instance, the module also keeps the rows of that instance that are marked deleted.
    type: list
    elements: str
  exclude_projects:
    description:
      - The ids of up to 1000 projects. The module does not move or delete any row of their servers. You can also give
        the id of a deleted project.
      - The module warns about a project that has no servers. It refuses a project name, because only the role can look
        up names.
    type: list
    elements: str
  instance_uuids:
    description: Limits the module to the rows of these servers. An empty list selects nothing.
    type: list
    elements: str
    version_added: 2.0.0
  project_ids:
    description: Limits the module to the rows of the servers in these projects. An empty list selects nothing.
    type: list
    elements: str
    version_added: 2.0.0
  subject:
    description:
      - A server's UUID or a project's id. The module then works only on the rows of this server, or of this project's
        servers. The age limits still apply.
    type: str
  exclude_compute_nodes:
    description:
      - The UUIDs of deleted compute nodes whose rows must not be moved or deleted.
      - M(stacktidy.cleanup.nova_allocation_cleanup) returns the deleted compute nodes that still have a resource
        provider in Placement.
    type: list
    elements: str
  hold_down_hosts:
    description:
      - Keep what a deleted server left until there is proof that its guest is gone. Time is no proof.
      - Set this to false only together with O(instance_uuids), for servers whose hosts you have checked with virsh.
    type: bool
    default: true
  hypervisor_lists:
    description:
      - This option is for the role. The file lists the guests that the role found on the compute hosts in
        C(nova_cleanup_hypervisors).
      - If a server's guest is in this file, the module keeps everything that the server left. It does the same if the
        server's host did not answer. A host that answered without the guest proves that it is gone from there.
    type: path
  batch_size:
    description:
      - The largest number of trees in one transaction, from 1 to 10000. A tree is one row, such as an instance,
        together with all rows that depend on it.
      - Within this limit, the module chooses the size of each batch so that the batch takes about 0.4 seconds.
    type: int
    default: 1000
  workers:
    description:
      - How many transactions run at the same time, from 1 to 32. The module shares the workers fairly among the cells.
    type: int
    default: 2
  sleep:
    description: How many seconds each worker waits after each transaction.
    type: float
    default: 0
  max_runtime:
    description:
      - A time limit, such as V(30min) or V(2h). A number without a unit means seconds. V(0) means no limit.
      - When the time is used up, the module ends its current transaction or query, and returns RV(complete=false).
        RV(stopped) says what work is left. Pauses count towards the limit.
    type: str
    default: "0"
  progress_file:
    description: A file to which the module writes its progress lines. Use it to watch a task that runs under C(async).
    type: path
"""

    DESTROY = r"""
options:
  max_purge:
    description:
      - If more servers than this would be deleted permanently, the module changes nothing and fails. V(-1) means no
        limit.
    type: int
    default: -1
  export_dir:
    description:
      - A folder for a record of the servers that are deleted permanently. The module writes one JSON line for each
        server before it deletes the server's rows.
      - If the line cannot be flushed to disk, the module keeps the server's rows and the task fails. In check mode, the
        module writes nothing.
    type: path
  findings_file:
    description:
      - A JSON Lines file that names each server that the module purges, or would purge in check mode. The module
        replaces the file if it exists.
    type: path
    version_added: 2.0.0
  erase:
    description:
      - Whether to purge the rows of the deleted servers of O(subject) now. The ages of the call and of the policy do
        not apply, but a date and every hold do. No name or user is written to O(export_dir) or O(findings_file).
      - To erase all rows, call M(stacktidy.cleanup.nova_archive_deleted),
        M(stacktidy.cleanup.nova_instance_mapping_purge) and M(stacktidy.cleanup.nova_shadow_purge), in that order.
    type: bool
    default: false
    version_added: 2.0.0
"""

    THROTTLE = r"""
options:
  replica_urls:
    description:
      - The URLs of up to 100 database replicas, such as V(mysql://user:password@replica1:3306). The URLs need no
        database name.
      - The module pauses while any replica is behind, is stopped or cannot be read. If you do not set O(max_runtime),
        the module fails when a replica is stopped or cannot be read for O(database_timeout), or when a pause has lasted
        an hour.
      - In check mode, the module does not pause. It warns about such a replica instead.
      - The database user needs the privilege C(SLAVE MONITOR) on MariaDB, or C(REPLICATION CLIENT) on MySQL.
    type: list
    elements: str
  max_replica_lag:
    description:
      - How far a replica may be behind before the module pauses, such as V(5s) or V(2min). A number without a unit
        means seconds.
    type: str
    default: 5s
  max_threads_running:
    description:
      - The module pauses while C(Threads_running) is above this number on a database server that it writes to. V(0)
        means no limit.
      - The count includes the module's own query and its other workers.
    type: int
    default: 0
"""
