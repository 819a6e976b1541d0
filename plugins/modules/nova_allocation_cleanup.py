#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_allocation_cleanup
short_description: Remove Placement allocations of dead servers and ended migrations
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - Removes such allocations, of any resource class, with the consumer's generation as the condition.
  - Builds, migrations in progress, unconfirmed resizes and consumers that are not Nova's keep theirs, even with
    O(include_unknown). A consumer that Nova has no record of counts as Nova's only if it has no other type, claims from
    a compute node, and the cloud has no container service that could share that node.
  - Only reported are a live server's allocation on a host that it has left, that of an abandoned migration, and that of
    an unknown server on a compute node that Nova has no record of.
  - A finding's kind is C(leaked_allocation), C(migration_allocation) or C(misplaced_allocation).
  - Its action is C(remove_allocation) or C(report).
  - Its details are C(consumer), C(resources) and C(nodes).
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.cloud
  - stacktidy.cleanup.sweep
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.attributes
"""

EXAMPLES = r"""
- name: Free leaked allocations
  stacktidy.cleanup.nova_allocation_cleanup:
    cloud: admin

- name: Preview those of servers that were purged long ago
  stacktidy.cleanup.nova_allocation_cleanup:
    cloud: admin
    include_unknown: true
    older_than: 30d
  check_mode: true
"""

RETURN = r"""
held_compute_nodes:
  description:
    - Deleted compute nodes that still have a provider. Their rows are the only proof that it was this Nova's.
    - Pass them as C(exclude_compute_nodes) to the archive and the purge.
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
