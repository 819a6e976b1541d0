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
  - Does the job of C(nova-manage db purge --all-cells --before) in small transactions, with no Nova on the host.
  - An instance's rows go together, by the instance's date of deletion. Rows without an archived instance go by their
    own date.
  - This cannot be undone, and it destroys the evidence that the sweeps work from, so run them first.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.batches
  - stacktidy.cleanup.batches.destroy
  - stacktidy.cleanup.batches.throttle
  - stacktidy.cleanup.attributes
options:
  older_than:
    description:
      - How long ago a row must have been deleted.
      - A whole number and a unit, such as V(30d), V(12 hours) or V(90 days ago), or V(0) for no minimum.
    type: str
    default: 90d
"""

EXAMPLES = r"""
- name: Purge what was deleted more than 90 days ago
  stacktidy.cleanup.nova_shadow_purge:

- name: Count what a purge up to a date would remove
  stacktidy.cleanup.nova_shadow_purge:
    before: "2025-01-01T00:00:00+01:00"
  check_mode: true
  register: preview
"""

RETURN = r"""
counts:
  description: Totals over all cells.
  returned: when the API database was read
  type: dict
  contains:
    instances:
      description: Instances removed from the shadow tables.
      type: int
    rows:
      description: Rows removed from the shadow tables.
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
from ..module_utils._run.batches import PURGE


def main() -> None:
    run_batches(PURGE)


if __name__ == "__main__":
    main()
