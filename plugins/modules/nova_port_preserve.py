#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_port_preserve
short_description: Restore preserve_on_delete, and ports lost from Nova's network cache
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - When Nova's network cache is lost, every C(preserve_on_delete) flag comes back false, and deleting the server then
    deletes the user's port. This module sets the flag again from evidence, which each finding names.
  - The evidence is, strongest first, O(ports), the O(ledger), and a port made outside every create and
    attach_interface action of its server. A flag only ever goes from false to true, whatever its age.
  - A port that Neutron has for a live server and the cache has lost is put back, shelved servers included, once it has
    not changed for O(older_than). If its origin is in doubt, it is preserved. A port that Nova never plugged in, or
    that is not bound to the server's host, is only reported.
  - Servers with a task in progress are skipped. Each write is read back after three seconds, and repeated if Nova has
    overwritten it. Keeping the ledger does not count as a change.
  - A finding's kind is C(lost_preserve_flag), C(lost_cache_entry), C(damaged_cache) or C(unplugged_port).
  - Its action is C(preserve_port), C(restore_port) or C(report).
  - The evidence for a fix starts with C(ports), C(ledger), C(time) or C(undecided).
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.cloud
  - stacktidy.cleanup.sweep
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.sweep.port_evidence
  - stacktidy.cleanup.attributes
options:
  ports:
    description: Ids of ports that you know to be the users' own.
    type: list
    elements: str
  undecided:
    description:
      - What to do with a port made so close to an action of its server that either the user or Nova could have made it.
      - V(preserve) risks a spare port instead of a lost one.
    type: str
    choices: [report, preserve]
    default: report
"""

EXAMPLES = r"""
- name: Protect users' ports, and record the healthy flags for next time
  stacktidy.cleanup.nova_port_preserve:
    cloud: admin
    ledger: ~/nova-ports.json

- name: Protect one port, and every port in doubt
  stacktidy.cleanup.nova_port_preserve:
    cloud: admin
    ports: [0d5c2a7b-91e4-4c36-8f0a-5b7e2d9c4a13]
    undecided: preserve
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
from ..module_utils._kinds.port_preserve import PortPreserve


def main() -> None:
    run_sweep(PortPreserve)


if __name__ == "__main__":
    main()
