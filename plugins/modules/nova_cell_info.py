#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_cell_info
short_description: List Nova's cells, whether each is reachable, its backlog of deleted rows and its table sizes
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - The module lists each cell with its numbers of live, deleted and archived instances, and the sizes of its tables.
  - If a cell cannot be read, the module lists the cell with its error and gives a warning. The task does not fail.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.attributes.info
"""

EXAMPLES = r"""
- name: Show each cell's backlog, and fail if a cell cannot be read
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
      description: Whether the cell is disabled, so that the scheduler puts no new servers there.
      type: bool
    reachable:
      description:
        - Whether the module could read the cell's database. If not, the keys C(instances), C(backlog), C(bytes) and
          C(tables) are missing.
      type: bool
    error:
      description: Why the module could not read the cell's database, or null.
      type: str
    instances:
      description: How many instances are C(live), C(deleted) and C(archived).
      type: dict
    backlog:
      description: The numbers of C(deleted) and C(archived) instances, grouped by how long ago they were deleted.
      type: dict
    bytes:
      description:
        - C(main) and C(shadow) are the database server's estimates of the size of the main tables and the shadow
          tables.
        - C(reclaimable) is the module's estimate of the disk space that C(OPTIMIZE TABLE) would free.
      type: dict
    tables:
      description:
        - Estimates of the C(rows), C(bytes) and C(reclaimable) bytes of each table. A table with no rows and no
          reclaimable space is not listed.
      type: dict
policy:
  description:
    - The policy in force on this host. It has C(archive_older_than), C(purge_older_than), C(exclude_projects),
      C(exclude_instances) and C(max_purge), and the C(files) that they come from.
    - An age that is not set is null, and V(-1) means no limit.
  returned: success
  type: dict
  version_added: 2.0.0
unreadable:
  description: The error message of each cell that cannot be read, even if the cell is not in O(cells).
  returned: success
  type: list
  elements: str
deployment:
  description:
    - The UUIDs of all cells except cell0. Journals, port ledgers and plans store these UUIDs to show which cloud they
      belong to.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._ansible.database import run_with_databases
from ..module_utils._nova.info import cell_info


def main() -> None:
    run_with_databases((), lambda deployment, _options: cell_info(deployment))


if __name__ == "__main__":
    main()
