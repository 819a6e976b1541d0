# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
notes:
  - A run of more than 15 seconds prints a progress line for each cell on standard error, except under C(async).
  - If a cell cannot be read, the other cells are finished and the task then fails, naming it.
options:
  before:
    description:
      - A date in place of O(older_than), in ISO 8601 and in UTC unless it has an offset. A future date is refused.
    type: str
  exclude_instances:
    description: UUIDs of instances whose rows stay where they are. For a live instance, its deleted rows stay too.
    type: list
    elements: str
  exclude_projects:
    description:
      - Ids of up to 1000 projects whose servers' rows all stay where they are. A deleted project's id works too.
      - One that has no server gives a warning. A name is refused, because only the role can look it up.
    type: list
    elements: str
  subject:
    description: The UUID of one server. Only its rows are touched, by the usual ages.
    type: str
  exclude_compute_nodes:
    description:
      - UUIDs of deleted compute nodes whose rows stay where they are.
      - M(stacktidy.cleanup.nova_allocation_cleanup) returns those that still have a provider in Placement.
    type: list
    elements: str
  hold_down_hosts:
    description:
      - Leave alone what belongs to a deleted instance whose guest may still run. That is so while its host is down,
        until a host that is back has cleaned it up, and while the other host of an evacuation or a failed move is down.
    type: bool
    default: true
  hypervisor_lists:
    description:
      - For the role, which has asked the compute hosts of C(nova_cleanup_hypervisors) for their guests. A guest in this
        file holds all that its server left, and so does a host that did not answer.
    type: path
  batch_size:
    description:
      - The most trees in one transaction, from 1 to 10000.
      - Below that, batches size themselves to take about 0.4 seconds.
    type: int
    default: 1000
  workers:
    description: How many transactions run at once, from 1 to 32. They are shared fairly among the cells.
    type: int
    default: 2
  sleep:
    description: Seconds that each worker waits after each transaction.
    type: float
    default: 0
  max_runtime:
    description:
      - A time budget, such as V(30min) or V(2h); a bare number is seconds, and V(0) is no limit.
      - When it is used up, the module ends the transaction or query that it is in, and returns RV(complete=false).
        RV(stopped) says what is left. Pauses count against it.
    type: str
    default: "0"
  progress_file:
    description: A file to keep the progress lines in, for watching a task that runs under C(async).
    type: path
"""

    DESTROY = r"""
options:
  max_purge:
    description: With more servers than this to destroy for good, change nothing and fail. V(-1) is no limit.
    type: int
    default: -1
  export_dir:
    description:
      - A folder in which each server is recorded, in one JSON line, before its rows are destroyed.
      - If the line cannot be flushed to disk, the server stays and the task fails. Check mode writes nothing.
    type: path
"""

    THROTTLE = r"""
options:
  replica_urls:
    description:
      - URLs of up to 100 replicas, such as V(mysql://user:password@replica1:3306). They need no database name.
      - The module pauses while one is behind, is stopped or cannot be read. Without O(max_runtime) it waits for ever.
      - Check mode does not pause, and warns of such a replica.
      - The user needs C(SLAVE MONITOR) on MariaDB, or C(REPLICATION CLIENT) on MySQL.
    type: list
    elements: str
  max_replica_lag:
    description: How far a replica may be behind, such as V(5s) or V(2min). A bare number is seconds.
    type: str
    default: 5s
  max_threads_running:
    description:
      - Pause while C(Threads_running) is above this on a server that the module writes to. V(0) is no limit.
      - The count includes the module's own query and its other workers.
    type: int
    default: 0
"""
