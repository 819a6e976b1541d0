#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_instance_unarchive
short_description: Move archived servers back from the shadow tables, still deleted
version_added: 1.1.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - Moves each server's rows back as they are, and restores its mapping. An admin then sees it among the deleted
    servers, with its actions and its usage. It does not run again.
  - Its tags, request spec and group membership have no shadow copy, and do not come back.
  - It refuses a server whose guest is not known to be destroyed. A host that found the guest would delete the server's
    volumes, even those that are in use elsewhere by now.
  - It also refuses a server that is alive or purged, has a row whose id is taken, or has no flavor in
    C(instance_extra). If one is refused, none is moved.
  - The next cleanup archives the server again, or destroys it. RV(advice) says how to keep it.
notes:
  - If any cell cannot be read, nothing is changed and the task fails, naming it.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.attributes
options:
  instance_uuids:
    description: Up to 1000 servers.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Bring back the servers of a billing dispute
  stacktidy.cleanup.nova_instance_unarchive:
    instance_uuids: "{{ disputed_servers }}"
"""

RETURN = r"""
counts:
  description: How many servers are C(planned), C(done), C(unchanged), C(refused) and C(failed).
  returned: when every cell was read
  type: dict
instances:
  description:
    - For each server its C(uuid), C(name), C(cell), C(outcome) and C(reason), and in C(tables) how many rows it has in
      each shadow table.
  returned: when every cell was read
  type: list
  elements: dict
advice:
  description: How to keep the next run from archiving them again. Null if none is back.
  returned: when every cell was read
  type: str
"""

from ..module_utils._ansible.database import run_with_databases
from ..module_utils._archive.unarchive import unarchive
from ..module_utils._base.options import Option, Options
from ..module_utils._base.result import Result
from ..module_utils._base.values import parse_uuids
from ..module_utils._db.deployment import Deployment


def work(deployment: Deployment, options: Options) -> Result:
    uuids = parse_uuids(options["instance_uuids"], "instance_uuids")
    return unarchive(deployment, uuids, check_mode=options.check_mode)


def main() -> None:
    run_with_databases([Option("instance_uuids", "list", elements="str", required=True)], work)


if __name__ == "__main__":
    main()
