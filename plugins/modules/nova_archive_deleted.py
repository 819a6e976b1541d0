#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_archive_deleted
short_description: Move Nova's deleted rows to the shadow tables, in every cell
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - The module does the same job as C(nova-manage db archive_deleted_rows --until-complete --all-cells). Nova does not
    need to be installed on the host.
  - The module moves an instance and all its rows in one transaction. It also removes the instance mapping, the request
    spec and the server group membership from the API database. It removes these only if the mapping points at that
    cell, and the instance is not alive in any cell.
  - A live instance keeps every row that Nova still reads, even if the row is marked deleted.
  - After a server is archived, Nova's usage report no longer counts that server.
  - You can safely kill the module at any moment. You can also run it at the same time as another run of this module, or
    as C(nova-manage).
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.batches
  - stacktidy.cleanup.batches.destroy
  - stacktidy.cleanup.batches.throttle
  - stacktidy.cleanup.attributes
options:
  older_than:
    description:
      - The module archives a row only if the row was deleted at least this long ago. If a row has no date of deletion,
        the module uses the date of its last update.
      - Give a whole number and a unit, such as V(90d) or V(26 weeks ago). V(0) means no minimum age.
      - The default keeps the last full month in Nova's usage report.
    type: str
    default: 62d
  discard_older_than:
    description:
      - If a row is due for the archive and was deleted longer ago than this, the module purges it. That deletes the
        row permanently, without a copy in the shadow tables.
      - Set this to the age that your purge uses, so that the module does not copy rows which the purge would delete
        next. By default, the module copies all rows.
    type: str
  discard_before:
    description: A cut-off date to use instead of O(discard_older_than).
    type: str
  task_log:
    description:
      - Also archive the C(task_log) table. Nova never marks its rows as deleted, so the module uses the date of their
        last update.
      - The module always keeps the newest row of each host. Otherwise the host would send the usage events of that
        period again.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Archive the rows that were deleted more than 62 days ago
  stacktidy.cleanup.nova_archive_deleted:

- name: Reduce an old backlog in one cell, with low load, for at most half an hour
  stacktidy.cleanup.nova_archive_deleted:
    cells: [cell1]
    discard_older_than: 365d
    workers: 1
    sleep: 0.2
    max_runtime: 30min
"""

RETURN = r"""
discard_before:
  description: The cut-off date for deleting rows without a copy in the shadow tables, or null.
  returned: when the API database was read
  type: str
counts:
  description: The totals for all cells.
  returned: when the API database was read
  type: dict
  contains:
    instances:
      description: How many instances were removed from the main tables.
      type: int
    rows:
      description: How many rows were removed from the main tables.
      type: int
    discarded_instances:
      description: How many of the removed instances were not copied to the shadow tables.
      type: int
    discarded_rows:
      description: How many of the removed rows were not copied to the shadow tables because of their age.
      type: int
    api_rows:
      description: How many rows were removed from the API database.
      type: int
    held:
      description: How many instances were kept although their rows are old enough. RV(cells[].held) gives the reasons.
      type: int
    failed:
      description:
        - How many trees could not be removed. A tree is one row, such as an instance, together with all rows that
          depend on it. The task's message names these trees.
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
from ..module_utils._steps.batches import ARCHIVE


def main() -> None:
    run_batches(ARCHIVE)


if __name__ == "__main__":
    main()
