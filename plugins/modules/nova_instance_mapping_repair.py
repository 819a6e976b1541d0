#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_instance_mapping_repair
short_description: Repair the instance mappings of live servers that Nova's API cannot find
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - The module repairs an instance mapping that is missing, has a NULL cell or names the wrong cell. It does this only
    if the server is alive in exactly one cell. It also deletes the stale build request of that server. O(older_than)
    counts from the creation of the server.
  - The module does not change a server that has been building for less than an hour, whatever the value of
    O(older_than). The conductor may still be working on that server.
  - The module also corrects a wrong C(queued_for_delete). Nova uses this column to count quota.
  - The module reports, but does not fix, a build request that never reached a cell, and servers that you must repair
    yourself. These are servers that were undeleted by SQL, are half deleted, are alive in two cells, have no request
    spec, or were deleted by their owner before they were mapped.
  - Each problem that the module finds is called a finding. A finding's kind is C(broken_mapping),
    C(stale_build_request) or C(wrong_queued_for_delete) if the module can fix it.
  - The module reports, but does not fix, the kinds C(stuck_build_request), C(revived_server), C(half_deleted_server),
    C(duplicate_server), C(lost_request_spec) and C(unfinished_delete).
  - The module also reports a deleted server that still has a Manila share, as the kind C(leaked_share).
  - A finding's action is C(repair_mapping), C(drop_build_request), C(set_queued_for_delete) or C(report).
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.sweep
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.attributes
"""

EXAMPLES = r"""
- name: Repair broken instance mappings
  stacktidy.cleanup.nova_instance_mapping_repair:

- name: Repair the mapping of one server for which the API answers 404
  stacktidy.cleanup.nova_instance_mapping_repair:
    instance_uuids: [6f2c1f0e-3a59-4d0b-9d6e-0b6f3c7a1e42]
    older_than: "0"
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
from ..module_utils._sweeps.mappings.repair import MappingRepair


def main() -> None:
    run_sweep(MappingRepair)


if __name__ == "__main__":
    main()
