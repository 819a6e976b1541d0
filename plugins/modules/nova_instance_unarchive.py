#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_instance_unarchive
short_description: Move archived servers from the shadow tables back to the main tables, as deleted servers
version_added: 1.1.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - The module moves each server's rows back unchanged, and restores its instance mapping. An admin can then see the
    server in the list of deleted servers, with its actions and its usage. The server stays deleted, and does not run
    again.
  - The module cannot restore the server's tags, request spec and server group membership, because they have no copy in
    the shadow tables.
  - The module refuses a server unless its guest is known to be destroyed. If a host found the guest, the host would
    delete the server's volumes, even volumes that are now in use elsewhere.
  - The module also refuses a server that is alive, was purged, has no flavor in C(instance_extra), or has a row whose
    id is now used by another row. If the module refuses one server, it moves none of the servers.
  - The server's age starts again. The archive and the purge count it from the day on which the server came back.
notes:
  - If any cell cannot be read, the module changes nothing. The task fails, and its message names that cell.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.attributes
options:
  instance_uuids:
    description: The UUIDs of the servers to move back. You can give up to 1000.
    type: list
    elements: str
    required: true
  hold_down_hosts:
    description:
      - Refuse a server unless there is proof that its guest is gone. Set this to false only after you have checked the
        hosts that the refusal names with virsh.
    type: bool
    default: true
    version_added: 2.0.0
"""

EXAMPLES = r"""
- name: Move the servers of a billing dispute back to the main tables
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
    - One entry for each server, with its C(uuid), C(name), C(cell), C(outcome) and C(reason).
    - C(tables) says how many rows the server has in each shadow table.
  returned: when every cell was read
  type: list
  elements: dict
advice:
  description:
    - How to keep the servers for longer than the usual ages. It is null if none of the servers is back in the main
      tables.
  returned: when every cell was read
  type: str
"""

from ..module_utils._ansible.database import run_with_databases
from ..module_utils._archive.unarchive import unarchive
from ..module_utils._base.options import Option, Options
from ..module_utils._base.result import Result, Values
from ..module_utils._base.values import parse_uuids
from ..module_utils._db.deployment import Deployment
from ..module_utils._steps.options import HOLD_DOWN_HOSTS


def work(deployment: Deployment, options: Options) -> Result[Values]:
    uuids = parse_uuids(options["instance_uuids"], "instance_uuids")
    return unarchive(deployment, uuids, hold_down_hosts=options["hold_down_hosts"], check_mode=options.check_mode)


def main() -> None:
    run_with_databases([Option("instance_uuids", "list", elements="str", required=True), HOLD_DOWN_HOSTS], work)


if __name__ == "__main__":
    main()
