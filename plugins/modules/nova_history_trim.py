#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_history_trim
short_description: Move the old faults and actions of live servers to the shadow tables
version_added: 1.1.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - A server collects faults and actions for as long as it exists, and Nova never removes them. This module moves the
    old faults and actions to the shadow tables.
  - A server always keeps its newest fault, its O(keep) newest actions, and any action that may still be in progress.
  - A server also keeps the actions that other modules of this collection read as evidence. These are each
    create, delete, restore, attach, detach, volume swap, shelve, unshelve, evacuation, rebuild, resize, cold migration,
    confirm, revert, rescue, unrescue and reset of the state.
  - The module moves an action together with its events. C(openstack server event list) then no longer shows the action.
  - The module marks the copies in the shadow tables as deleted on the day of the trim.
    M(stacktidy.cleanup.nova_shadow_purge) counts their age from that day.
  - This module does not work on deleted servers, so O(hold_down_hosts) and O(exclude_compute_nodes) have no effect
    here. Use M(stacktidy.cleanup.nova_archive_deleted) for deleted servers.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.batches
  - stacktidy.cleanup.batches.throttle
  - stacktidy.cleanup.attributes
options:
  older_than:
    description:
      - The module moves a fault or an action only if it last changed at least this long ago. Each event of the action
        must also be this old.
      - Give a whole number and a unit, such as V(365d) or V(26 weeks). V(0) means no minimum age.
    type: str
    default: 365d
  keep:
    description:
      - How many of its newest actions each server keeps, whatever their age. The minimum is V(1), because Nova needs
        the newest action.
    type: int
    default: 20
"""

EXAMPLES = r"""
- name: Count the faults and actions that are older than a year
  stacktidy.cleanup.nova_history_trim:
  check_mode: true

- name: Keep half a year of history, and the last 50 actions of each server
  stacktidy.cleanup.nova_history_trim:
    older_than: 180d
    keep: 50
"""

RETURN = r"""
counts:
  description: The totals for all cells.
  returned: when the API database was read
  type: dict
  contains:
    instances:
      description: How many servers had faults or actions moved.
      type: int
    actions:
      description: How many actions were moved.
      type: int
    faults:
      description: How many faults were moved.
      type: int
    rows:
      description: How many rows were moved, including the events of the actions.
      type: int
    held:
      description: How many servers kept their history although it is old enough. RV(cells[].held) gives the reasons.
      type: int
    failed:
      description: How many actions and faults could not be moved. The task's message names them.
      type: int
# `make generate` writes the rest, from tools/returns.
complete:
  description:
    - Whether all work is done, apart from the instances that are held (kept on purpose). It is false after a failure,
      or if the module stopped at O(max_runtime).
  returned: always
  type: bool
before:
  description: The cut-off date that the module used.
  returned: when the API database was read
  type: str
policy_changes:
  description:
    - Each C(option) that the policy changed, with the value that was C(given) and the value that was C(applied). For a
      list, C(applied) has the entries that the policy added.
  returned: when the API database was read
  type: list
  elements: dict
cells:
  description: One entry for each cell.
  returned: when the API database was read
  type: list
  elements: dict
  contains:
    name:
      description: The cell's name, or its UUID if it has no name of its own.
      type: str
    uuid:
      description: The cell's UUID.
      type: str
    complete:
      description: The same as RV(complete), but only for this cell.
      type: bool
    error:
      description: Why the module stopped working on this cell, or null if there was no error.
      type: str
    left:
      description: The same as RV(left), but only for this cell.
      type: int
    counts:
      description: The same as RV(counts), but only for this cell.
      type: dict
    tables:
      description: How many rows were removed from each table.
      type: dict
    held:
      description:
        - Up to 10000 instances whose rows were kept on purpose, each with its C(instance_uuid), the C(reason) and
          a C(reason_code).
        - If a guest may still run, C(hosts) lists the hosts that may have it. An empty list means any host.
      type: list
      elements: dict
    longest_transaction:
      description: How many seconds the longest transaction took.
      type: float
    throttled_seconds:
      description: How many seconds the workers waited because of Galera flow control.
      type: float
stopped:
  description:
    - If the module stopped at O(max_runtime), this text says why, what the module was waiting for, and what work is
      left. Otherwise it is null.
  returned: unless the module failed before it started its work
  type: str
left:
  description:
    - How many items the module did not reach before it stopped, or null if the number is not known. Depending on the
      module, the items are instances, findings, or faults and actions.
  returned: unless the module failed before it started its work
  type: int
pauses:
  description:
    - Each replica, database server or locked table that the module waited for. Each entry has the last C(reason) for
      waiting, and the C(seconds) waited.
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible.batches import run_batches
from ..module_utils._steps.batches import TRIM


def main() -> None:
    run_batches(TRIM)


if __name__ == "__main__":
    main()
