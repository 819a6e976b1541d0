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
  - The module reports, but does not fix, a lost export on a backend other than RBD, a failed volume swap, a volume that
    another server now uses, and an attachment that has no block device mapping.
  - Each problem that the module finds is called a finding. A finding's kind is C(missing_attachment),
    C(missing_block_device) or C(duplicate_block_device).
  - A finding's action is C(relink_volume), C(reattach_volume), C(drop_block_device), C(drop_attachment) or C(report).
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
  description: Whether the sweep ran to its end. False after O(max_runtime). Single findings may still have failed.
  returned: always
  type: bool
before:
  description: The cut-off date that was used.
  returned: when the search finished
  type: str
counts:
  description: How many findings were C(found), and how many are C(planned), C(done), C(skipped) and C(failed).
  returned: when the search finished
  type: dict
changes_against_cap:
  description: How many planned or done findings count towards O(max_changes).
  returned: when the search finished
  type: int
cells:
  description: Each cell's C(name), C(uuid) and C(counts) by outcome.
  returned: when the search finished
  type: list
  elements: dict
findings:
  description:
    - Up to O(max_findings) findings, each with a stable C(id), C(kind), C(resource), C(instance_uuid),
      C(instance_state), C(cell), C(project_id), C(action), C(outcome), C(evidence), C(reason) and C(details).
    - C(subject) has the C(type), C(id) and C(name) of what it is about.
    - C(names) has those of its C(server), C(project), C(volume), C(port) and C(host), or null for each that is not
      known. A module that does not log in knows no project's.
    - C(urgent) is true if a reboot or an unshelve of the server would do harm. Such findings are listed first.
    - C(reason_code) says in one word why it is not fixed, or is null.
  returned: when the search finished
  type: list
  elements: dict
accepted:
  description: How many C(findings) are accepted, and which C(entries) of O(accepted) have matched.
  returned: when the search finished
  type: dict
accepted_instances:
  description: The instances of accepted findings. Never cut. The mapping purge has an option of this name.
  returned: when the search finished
  type: list
  elements: str
held_instances:
  description:
    - Dead instances whose leftovers remain, and whose records a later run of this sweep needs. Never cut.
    - The instances of accepted findings are among them, live ones too.
    - Pass them as C(exclude_instances) to the archive and the purges.
  returned: when the search finished
  type: list
  elements: str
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

from ..module_utils._ansible.sweeps import run_sweep
from ..module_utils._kinds.volume_repair import VolumeRepair


def main() -> None:
    run_sweep(VolumeRepair)


if __name__ == "__main__":
    main()
