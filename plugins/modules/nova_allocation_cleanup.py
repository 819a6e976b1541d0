#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_allocation_cleanup
short_description: Remove the Placement allocations of deleted servers and ended migrations
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - The module removes the allocations of deleted servers and of migrations that have ended, for any resource class.
    Each request names the consumer's generation, so Placement refuses it if the allocation has changed.
  - The module keeps the allocations of builds, migrations in progress, unconfirmed resizes and consumers that do not
    belong to Nova. It keeps them even with O(include_unknown).
  - If Nova has no record of a consumer, the module treats the consumer as Nova's only if three things are true. The
    consumer does not have another service's type. It has an allocation on a compute node. And the cloud has no
    container service that could share that node.
  - The module reports three cases, but does not fix them. The first is the allocation of a live server on a host that
    the server has left. The second is the allocation of an abandoned migration. The third is the allocation of an
    unknown server on a compute node that Nova has no record of.
  - Each problem that the module finds is called a finding. A finding's kind is C(leaked_allocation),
    C(migration_allocation) or C(misplaced_allocation).
  - A finding's action is C(remove_allocation) or C(report).
  - A finding's details are C(consumer), C(resources) and C(nodes).
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.cloud
  - stacktidy.cleanup.sweep
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.attributes
"""

EXAMPLES = r"""
- name: Remove leaked allocations
  stacktidy.cleanup.nova_allocation_cleanup:
    cloud: admin

- name: Preview the leaked allocations, including those of servers that were purged long ago
  stacktidy.cleanup.nova_allocation_cleanup:
    cloud: admin
    include_unknown: true
    older_than: 30d
  check_mode: true
"""

RETURN = r"""
held_compute_nodes:
  description:
    - The deleted compute nodes that still have a resource provider. The row of such a node is the only proof that the
      provider belonged to this Nova deployment.
    - Pass this list as C(exclude_compute_nodes) to the archive and the shadow purge, so that they keep these rows.
  returned: when the search finished
  type: list
  elements: str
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
from ..module_utils._kinds.allocations import AllocationCleanup


def main() -> None:
    run_sweep(AllocationCleanup)


if __name__ == "__main__":
    main()
