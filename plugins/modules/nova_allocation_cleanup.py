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
  - stacktidy.cleanup.sweep.workers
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
from ..module_utils._sweeps.allocations.cleanup import AllocationCleanup


def main() -> None:
    run_sweep(AllocationCleanup)


if __name__ == "__main__":
    main()
