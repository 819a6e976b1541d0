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
from ..module_utils._kinds.mapping_repair import MappingRepair


def main() -> None:
    run_sweep(MappingRepair)


if __name__ == "__main__":
    main()
