#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_stuck_server_cleanup
short_description: Report servers that are stuck in a task, and repeat deletes that failed
version_added: 1.1.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - The module reports each server that has been in the same task state for longer than O(older_than), and tells you the
    likely fix.
  - If a server is stuck in C(deleting), the module reports the server, but does not delete it. It never resets the
    state of a server.
  - Each problem that the module finds is called a finding. A finding's kind is C(stuck_server) or C(failed_delete).
  - A finding's action is C(finish_delete) or C(report).
  - A finding's details are C(task_state), C(last_action), C(error) and C(host_state). C(error) is the error of the
    server's last action.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.cloud
  - stacktidy.cleanup.sweep
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.attributes
options:
  finish_deletes:
    description:
      - If the delete of a server has failed, ask Nova's API to delete the server again. This permanently deletes the
        server, and the volumes and ports that Nova deletes together with it.
      - The server must be in ERROR, must not be locked, and must have no task in progress. Its host must be up, and its
        last action must be the failed delete.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Look for stuck servers
  stacktidy.cleanup.nova_stuck_server_cleanup:
    cloud: admin

- name: Also repeat deletes that failed more than a day ago
  stacktidy.cleanup.nova_stuck_server_cleanup:
    cloud: admin
    finish_deletes: true
    older_than: 1d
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
from ..module_utils._kinds.stuck_servers import StuckServers


def main() -> None:
    run_sweep(StuckServers)


if __name__ == "__main__":
    main()
