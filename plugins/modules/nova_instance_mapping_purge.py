#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_instance_mapping_purge
short_description: Remove the API database rows of instances that are no longer in any cell
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - The module removes the instance mapping, the request spec and the server group membership of each archived instance.
    It also removes request specs and group memberships whose instance mapping no longer exists.
  - If an instance is deleted but not yet archived, the module keeps its rows. The archive removes them later.
  - If a cell's database may be an empty or outdated copy, the module removes no instance mapping of that cell, even
    with O(include_unknown).
  - Each problem that the module finds is called a finding. A finding's kind is C(orphaned_mapping), and its action is
    C(purge_mapping).
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.sweep
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.batches.throttle
  - stacktidy.cleanup.attributes
options:
  exclude_instances:
    description: The UUIDs of instances whose rows must not be deleted.
    type: list
    elements: str
  accepted_instances:
    description:
      - The UUIDs of instances that have an accepted finding in another module. This module keeps their rows, and counts
        its own findings about them as accepted.
    type: list
    elements: str
  exclude_projects:
    description:
      - The ids of up to 1000 projects. The module does not delete any row of their servers. You can also give the id of
        a deleted project.
      - The module warns about a project that has no servers. It refuses a project name, because only the role can look
        up names.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Remove orphaned instance mappings, and write a journal so that you can restore them
  stacktidy.cleanup.nova_instance_mapping_purge:
    journal: ~/nova-cleanup.jsonl

- name: Preview the purge, including the mappings of instances that no cell has a record of
  stacktidy.cleanup.nova_instance_mapping_purge:
    include_unknown: true
    older_than: 30d
  check_mode: true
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
from ..module_utils._kinds.mapping_purge import MappingPurge


def main() -> None:
    run_sweep(MappingPurge)


if __name__ == "__main__":
    main()
