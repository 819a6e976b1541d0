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
  - Does the job of C(nova-manage db archive_deleted_rows --until-complete --all-cells), with no Nova on the host.
  - An instance moves with all its rows in one transaction. Its mapping, request spec and group membership are removed
    from the API database if the mapping points at that cell and no cell has the instance alive.
  - A live instance keeps every row that Nova still reads, even one that is marked deleted.
  - Nova's usage report no longer counts a server once it is archived.
  - It may be killed at any moment, and may run beside itself or C(nova-manage).
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.batches
  - stacktidy.cleanup.batches.destroy
  - stacktidy.cleanup.batches.throttle
  - stacktidy.cleanup.attributes
options:
  older_than:
    description:
      - How long ago a row must have been deleted. With no date of deletion, it goes by its last update.
      - A whole number and a unit, such as V(30d), V(12 hours) or V(90 days ago), or V(0) for no minimum.
    type: str
    default: 30d
  discard_older_than:
    description:
      - Rows that are archived and were deleted longer ago than this get no shadow copy, and are gone for good.
      - Set it to the age of your purge, so that nothing is copied only to be purged. By default all rows are copied.
    type: str
  discard_before:
    description: A date in place of O(discard_older_than).
    type: str
  task_log:
    description:
      - Also archive C(task_log), whose rows are never marked as deleted and go by their last update.
      - Each host's newest row always stays, so that it does not send that period's usage events again.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Archive what was deleted more than 30 days ago
  stacktidy.cleanup.nova_archive_deleted:

- name: Work off an old backlog in one cell, gently, for at most half an hour
  stacktidy.cleanup.nova_archive_deleted:
    cells: [cell1]
    older_than: 7d
    discard_older_than: 90d
    workers: 1
    sleep: 0.2
    max_runtime: 30min
"""

RETURN = r"""
discard_before:
  description: The cut-off date for discarding, or null.
  returned: when the API database was read
  type: str
counts:
  description: Totals over all cells.
  returned: when the API database was read
  type: dict
  contains:
    instances:
      description: Instances that left the main tables.
      type: int
    rows:
      description: Rows that left the main tables.
      type: int
    discarded_instances:
      description: How many of those instances got no shadow copy.
      type: int
    discarded_rows:
      description: How many of those rows got no shadow copy because of their age.
      type: int
    api_rows:
      description: Rows removed from the API database.
      type: int
    held:
      description: Instances whose rows are old enough and stay. RV(cells[].held) says why.
      type: int
    failed:
      description: Trees that could not be removed. The task's message names them.
      type: int
# `make generate` writes the rest, from tools/returns.
complete:
  description: Whether nothing is left to do, apart from held instances. False after O(max_runtime) or a failure.
  returned: always
  type: bool
before:
  description: The cut-off date that was used.
  returned: when the API database was read
  type: str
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
      description: As RV(complete), for this cell.
      type: bool
    error:
      description: Why the cell was given up, or null.
      type: str
    left:
      description: As RV(left), for this cell.
      type: int
    counts:
      description: As RV(counts), for this cell.
      type: dict
    tables:
      description: Rows removed from each table.
      type: dict
    held:
      description: The C(instance_uuid) and C(reason) of up to 10000 held instances.
      type: list
      elements: dict
    longest_transaction:
      description: In seconds.
      type: float
    throttled_seconds:
      description: How long the workers waited because of Galera flow control.
      type: float
stopped:
  description: Why it stopped after O(max_runtime), what it was waiting for, and what is left. Otherwise null.
  returned: unless it failed before its work began
  type: str
left:
  description: How many instances, or findings, faults and actions, it has not reached. Null if that is not known.
  returned: unless it failed before its work began
  type: int
pauses:
  description: Each replica, server or locked table that it waited for, with the last C(reason) and the C(seconds).
  returned: always
  type: list
  elements: dict
"""

from ..module_utils._ansible.batches import run_batches
from ..module_utils._run.batches import ARCHIVE


def main() -> None:
    run_batches(ARCHIVE)


if __name__ == "__main__":
    main()
