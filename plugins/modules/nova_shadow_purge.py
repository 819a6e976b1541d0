#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_shadow_purge
short_description: Delete old rows from Nova's shadow tables, in every cell
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - The module does the same job as C(nova-manage db purge --all-cells --before), but in small transactions. Nova does
    not need to be installed on the host.
  - The module deletes all rows of an instance together, based on the date when the instance was deleted. For a row that
    has no archived instance, the module uses the row's own date. In a large table it finds such a row within 13
    nights, or at once if you give O(before).
  - You cannot undo a purge. The purge also deletes the evidence that the other modules need to clean up volumes, ports
    and allocations, so run those modules first. The role does that for you.
  - If this host's clock and a database server's clock differ by more than five minutes, the module fails and deletes
    nothing.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.batches
  - stacktidy.cleanup.batches.destroy
  - stacktidy.cleanup.batches.throttle
  - stacktidy.cleanup.attributes
options:
  older_than:
    description:
      - The module purges a row only if the row was deleted at least this long ago.
      - Give a whole number and a unit, such as V(365d), V(12 hours) or V(90 days ago). V(0) means no minimum age.
      - There is no default. Without this option or O(before), the module fails and deletes nothing.
    type: str
"""

EXAMPLES = r"""
- name: Purge the rows that were deleted more than a year ago
  stacktidy.cleanup.nova_shadow_purge:
    older_than: 365d

- name: Count the rows that a purge up to a given date would delete
  stacktidy.cleanup.nova_shadow_purge:
    before: "2025-01-01T00:00:00+01:00"
  check_mode: true
  register: preview
"""

RETURN = r"""
counts:
  description: The totals for all cells.
  returned: when the API database was read
  type: dict
  contains:
    instances:
      description: How many instances were removed from the shadow tables.
      type: int
    rows:
      description: How many rows were removed from the shadow tables.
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
from ..module_utils._steps.batches import PURGE


def main() -> None:
    run_batches(PURGE)


if __name__ == "__main__":
    main()
