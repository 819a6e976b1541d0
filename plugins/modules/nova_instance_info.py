#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_instance_info
short_description: Say whether instances are alive, and where
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - Asks the API database and every cell, as each sweep does. It fails if a cell cannot be read.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.attributes.info
options:
  instance_uuids:
    description: The instances to look up.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Find out what became of a server
  stacktidy.cleanup.nova_instance_info:
    instance_uuids: [6f2c1f0e-3a59-4d0b-9d6e-0b6f3c7a1e42]
  register: census
"""

RETURN = r"""
instances:
  description: One entry for each UUID, in the order given.
  returned: success
  type: list
  elements: dict
  contains:
    uuid:
      description: In lower case.
      type: str
    state:
      description:
        - V(live) has a row that is not deleted, and V(building) only a build request.
        - V(deleted) has only soft-deleted rows. V(archived) has only a shadow row, or only a mapping to a cell that is
          queued for delete. V(unknown) has no proof either way.
      type: str
      choices: [live, building, deleted, archived, unknown]
    cell:
      description: The cell that has its row, or else the cell of its mapping, or null.
      type: str
    mapping:
      description: The state of its mapping in the API database.
      type: str
      choices: [ok, missing, no_cell, wrong_cell, orphaned]
    project_id:
      description: Its project, or null.
      type: str
    host:
      description: Its last host, or null.
      type: str
    deleted_at:
      description: When it was deleted, or null.
      type: str
"""

from ..module_utils._ansible.database import run_with_databases
from ..module_utils._base.options import Option
from ..module_utils._base.values import parse_uuids
from ..module_utils._info import instance_info


def main() -> None:
    run_with_databases(
        [Option("instance_uuids", "list", elements="str", required=True)],
        lambda deployment, options: instance_info(deployment, parse_uuids(options["instance_uuids"], "instance_uuids")),
    )


if __name__ == "__main__":
    main()
