#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_instance_info
short_description: Show whether instances are alive, and in which cell and on which host they are
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - The module looks for each instance in the API database and in every cell. The cleanup modules use the same check to
    decide whether a server is alive.
  - The task fails if a cell cannot be read.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.attributes.info
options:
  instance_uuids:
    description: The UUIDs of the instances to look up.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Find out what happened to a server
  stacktidy.cleanup.nova_instance_info:
    instance_uuids: [6f2c1f0e-3a59-4d0b-9d6e-0b6f3c7a1e42]
  register: census
"""

RETURN = r"""
instances:
  description: One entry for each UUID, in the order in which you gave them.
  returned: success
  type: list
  elements: dict
  contains:
    uuid:
      description: The instance's UUID, in lower case.
      type: str
    state:
      description:
        - V(live) means that the instance has a row that is not deleted.
        - V(building) means that it has only a build request.
        - V(deleted) means that it has only rows that are marked deleted.
        - V(archived) means that it has only a shadow row, or only an instance mapping that names a cell and has
          C(queued_for_delete) set.
        - V(unknown) means that nothing proves that the instance is alive, or that it is deleted.
      type: str
      choices: [live, building, deleted, archived, unknown]
    cell:
      description:
        - The cell that has the instance's row. If there is no row, the cell that its instance mapping names. Otherwise
          null.
      type: str
    mapping:
      description: The state of the instance mapping in the API database.
      type: str
      choices: [ok, missing, no_cell, wrong_cell, orphaned]
    project_id:
      description: The instance's project, or null.
      type: str
    host:
      description: The last host of the instance, or null.
      type: str
    deleted_at:
      description: When the instance was deleted, or null.
      type: str
"""

from ..module_utils._ansible.database import run_with_databases
from ..module_utils._base.options import Option
from ..module_utils._base.values import parse_uuids
from ..module_utils._nova.info import instance_info


def main() -> None:
    run_with_databases(
        [Option("instance_uuids", "list", elements="str", required=True)],
        lambda deployment, options: instance_info(deployment, parse_uuids(options["instance_uuids"], "instance_uuids")),
    )


if __name__ == "__main__":
    main()
