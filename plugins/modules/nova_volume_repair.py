#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_volume_repair
short_description: Repair the block device mappings and volume attachments of live servers
version_added: 1.1.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - If the attachment of a block device mapping no longer exists, the module points the mapping at the attachment that
    is connected on the server's host. If there is no such attachment, the module creates a new one, but only if the
    server is shelved offloaded or the volume is on RBD.
  - The module removes a block device mapping that was never attached, once the mapping is an hour old.
  - The module also removes a duplicate mapping, and the mapping of a volume that no longer exists. It does this only
    for a shelved offloaded server, and never for a root disk.
  - If a server has a reserved attachment as well as the attachment that it uses, the module deletes the reserved
    attachment.
  - The module sets a volume back to C(in-use) if a detach left it C(detaching). It reports a volume that is reserved
    for a running server and was never connected.
  - The module reports, but does not fix, a lost export on a backend other than RBD, a failed volume swap, a volume that
    another server now uses, and an attachment that has no block device mapping.
  - Each problem that the module finds is called a finding. A finding's kind is C(missing_attachment),
    C(missing_block_device), C(duplicate_block_device), C(stuck_detach) or C(stuck_attach).
  - A finding's action is C(relink_volume), C(reattach_volume), C(drop_block_device), C(drop_attachment),
    C(roll_back_detach) or C(report).
  - A finding's details are C(volume_id), C(attachment_ids) and C(state). C(state) names the exact fault.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.cloud
  - stacktidy.cleanup.sweep
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.sweep.live
  - stacktidy.cleanup.attributes
"""

EXAMPLES = r"""
- name: Repair the volumes of live servers
  stacktidy.cleanup.nova_volume_repair:
    cloud: admin

- name: Only report the problems, and repair nothing
  stacktidy.cleanup.nova_volume_repair:
    cloud: admin
    repair_live: false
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
from ..module_utils._sweeps.volumes.repair import VolumeRepair


def main() -> None:
    run_sweep(VolumeRepair)


if __name__ == "__main__":
    main()
