#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_allocation_repair
short_description: Restore the missing allocations of live servers, and remove misplaced allocations
version_added: 1.1.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - If a live server has no allocation, the module claims what Nova's scheduler would claim for the server's flavor,
    image, root disk and ports. If the server is deleted or starts to move at that moment, the module takes the claim
    back.
  - If a server has an allocation on another host, the module moves or removes that allocation in one request. The
    module also frees the bandwidth of ports that no longer exist.
  - The module only reports the problem if the host has no room or no resource provider, or if the server's devices come
    from nested providers.
  - Each problem that the module finds is called a finding. A finding's kind is C(missing_allocation),
    C(misplaced_allocation) or C(leaked_bandwidth).
  - A finding's action is C(restore_allocation), C(move_allocation), C(trim_allocation) or C(report).
  - In a finding's details, C(nodes) lists the other compute nodes on which the server has an allocation. C(allocations)
    shows what the repair gives the server.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.cloud
  - stacktidy.cleanup.sweep
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.sweep.live
  - stacktidy.cleanup.attributes
"""

EXAMPLES = r"""
- name: Repair the allocations of live servers
  stacktidy.cleanup.nova_allocation_repair:
    cloud: admin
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
from ..module_utils._kinds.allocation_repair import AllocationRepair


def main() -> None:
    run_sweep(AllocationRepair)


if __name__ == "__main__":
    main()
