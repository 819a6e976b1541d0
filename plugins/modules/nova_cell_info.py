#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_cell_info
short_description: List Nova's cells, with their reachability, backlog and table sizes
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - A cell that cannot be read is listed with its error and gives a warning. The task does not fail.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.attributes.info
"""

EXAMPLES = r"""
- name: Look at the backlog
  stacktidy.cleanup.nova_cell_info:
  register: nova
  failed_when: nova is failed or nova.unreadable | length > 0
"""

RETURN = r"""
cells:
  description: One entry for each cell.
  returned: success
  type: list
  elements: dict
  contains:
    name:
      description: The cell's name, or its UUID if it has no name of its own.
      type: str
    uuid:
      description: The cell's UUID.
      type: str
    disabled:
      description: Whether the scheduler avoids it.
      type: bool
    reachable:
      description: Whether its database could be read. The entries below the error are there only if so.
      type: bool
    error:
      description: Why it could not, or null.
      type: str
    instances:
      description: How many are C(live), C(deleted) and C(archived).
      type: dict
    backlog:
      description: The C(deleted) and C(archived) instances, by time since their delete.
      type: dict
    bytes:
      description:
        - The server's estimate of the C(main) and the C(shadow) tables' size.
        - C(reclaimable) is our estimate of the disk space that C(OPTIMIZE TABLE) would give back.
      type: dict
    tables:
      description: Estimates of the C(rows), C(bytes) and C(reclaimable) bytes of each table that has any.
      type: dict
unreadable:
  description: The error of every cell that cannot be read, whether or not it is in O(cells).
  returned: success
  type: list
  elements: str
deployment:
  description: The UUIDs of all cells but cell0. Journals, ledgers and plans are tied to their cloud by these.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._ansible.database import run_with_databases
from ..module_utils._info import cell_info


def main() -> None:
    run_with_databases((), lambda deployment, _options: cell_info(deployment))


if __name__ == "__main__":
    main()
