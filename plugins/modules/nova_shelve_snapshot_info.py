#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_shelve_snapshot_info
short_description: Report shelve snapshots that are lost, or that outlive their server
version_added: 2.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - Nova saves a shelved server's root disk as a snapshot in Glance. This module compares those snapshots with Nova's
    servers. It never changes anything.
  - A finding of the kind C(lost_snapshot) is a shelved server whose snapshot is gone or not active. It is urgent,
    because the unshelve will fail. Its details are C(image_id) and C(image_status).
  - A finding of the kind C(leaked_snapshot) is a snapshot whose server was deleted or unshelved. It has the command
    that deletes the snapshot. Its details are C(image_id) and C(image_bytes).
  - An image counts as a shelve snapshot only if Nova's own rows name it as one. So a user's snapshot is never reported,
    and neither is the snapshot of a server that has been purged.
  - If there is no Glance, or the login may not list all images, the task does not fail. The module gives a warning,
    and returns RV(not_checked).
  - The module accepts the same options as the modules that fix leftovers, so that you can use the same
    C(module_defaults) for all of them. The options about changes have no effect here.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.cloud
  - stacktidy.cleanup.sweep
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.attributes.info
"""

EXAMPLES = r"""
- name: Look for lost and leaked shelve snapshots
  stacktidy.cleanup.nova_shelve_snapshot_info:
    cloud: admin
  register: snapshots
"""

RETURN = r"""
# `make generate` writes the rest, from tools/returns.
complete:
  description:
    - Whether the module ran to its end. It is false if the module stopped at O(max_runtime). Even if it is true, the
      fixes of some findings may have failed.
  returned: always
  type: bool
not_checked:
  description:
    - Why the module could not do its check, for example because a service is too old. The task does not fail.
    - There are then no findings, and RV(complete) is false.
  returned: when the check could not be done
  type: str
before:
  description: The cut-off date that the module used.
  returned: when the search finished
  type: str
counts:
  description:
    - C(found) is the number of findings. C(planned), C(done), C(skipped) and C(failed) say how many findings have each
      outcome.
  returned: when the search finished
  type: dict
changes_against_cap:
  description: How many of the planned or done findings count towards O(max_changes).
  returned: when the search finished
  type: int
cells:
  description:
    - One entry for each cell, with its C(name) and C(uuid). C(counts) says how many of the cell's findings have each
      outcome.
  returned: when the search finished
  type: list
  elements: dict
findings:
  description:
    - Up to O(max_findings) findings. Each finding has an C(id) that stays the same from run to run.
    - Each finding also has C(kind), C(resource), C(instance_uuid), C(instance_state), C(cell), C(project_id),
      C(action), C(outcome), C(evidence), C(reason) and C(details).
    - C(subject) has the C(type), C(id) and C(name) of the thing that the finding is about.
    - C(names) has the names of the finding's C(server), C(project), C(volume), C(port) and C(host). A name that is not
      known is null. A module that does not log in to OpenStack knows no project names.
    - C(urgent) is true if a reboot or an unshelve of the server would cause damage. Among findings with the
      same outcome, urgent ones are listed first.
    - C(reason_code) is a short code that says why the finding is not fixed, or is null. docs/reason-codes.md lists
      the codes. If C(reason) ends in a shell command, C(command) has that command alone.
  returned: when the search finished
  type: list
  elements: dict
accepted:
  description:
    - C(findings) is the number of accepted findings. C(entries) lists the entries of O(accepted) that matched a
      finding.
  returned: when the search finished
  type: dict
waiting_for_hosts:
  description:
    - Up to 10000 deleted instances whose leftovers are kept because a guest may still run, each with the hosts that may
      have it. An empty list means any host.
  returned: when the search finished
  type: dict
accepted_instances:
  description:
    - The instances that have an accepted finding. This list is never shortened.
    - You can pass it to the option of the same name in M(stacktidy.cleanup.nova_instance_mapping_purge).
  returned: when the search finished
  type: list
  elements: str
held_instances:
  description:
    - The deleted instances that still have leftovers. A later run of this module needs their database rows. This list
      is never shortened.
    - The list also includes every instance that has an accepted finding, even if the instance is alive.
    - Pass the list as C(exclude_instances) to the archive, the mapping purge and the shadow purge, so that they keep
      these rows.
  returned: when the search finished
  type: list
  elements: str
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

from ..module_utils._ansible.sweeps import run_sweep
from ..module_utils._sweeps.servers.snapshots import ShelveSnapshots


def main() -> None:
    run_sweep(ShelveSnapshots)


if __name__ == "__main__":
    main()
