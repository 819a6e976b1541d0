#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_port_preserve
short_description: Restore lost preserve_on_delete flags, and ports that are missing from Nova's network info cache
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - When Nova rebuilds a lost network info cache, it sets every C(preserve_on_delete) flag to false. If the server is
    then deleted, Nova also deletes the ports that the user created. This module sets the flag again where it has
    evidence that the user created the port.
  - There are four sources of evidence. The strongest is O(ports). The next is the O(ledger), a file that records the
    flags that earlier runs saw. The third is that the port was created outside every C(create) and
    C(attach_interface) action of its server. If the times leave a doubt, a name, a description or a tag decides,
    because Nova sets none of these.
  - The module only changes a flag from false to true. No minimum age applies to this change.
  - If Neutron has a port for a live server but the cache has lost that port, the module adds the port to the cache
    again. It does this for shelved servers too. The port must not have changed for O(older_than). If it is not clear
    who created the port, the module sets C(preserve_on_delete) for it.
  - The module reports, but does not add, a port that Nova never plugged in, or that is not bound to the server's host.
  - The module skips servers that have a task in progress. Three seconds after each write, it reads the cache again, and
    repeats the write if Nova has overwritten it.
  - An update of the ledger does not count as a change in the task's result.
  - Each problem that the module finds is called a finding. A finding's kind is C(lost_preserve_flag),
    C(lost_cache_entry), C(damaged_cache) or C(unplugged_port).
  - A finding's action is C(preserve_port), C(restore_port) or C(report).
  - The evidence for each fix starts with the name of its source, which is C(ports), C(ledger), C(time), C(marks)
    or C(undecided).
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.cloud
  - stacktidy.cleanup.sweep
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.sweep.port_evidence
  - stacktidy.cleanup.attributes
options:
  ports:
    description: The ids of ports that you know were created by users, and not by Nova.
    type: list
    elements: str
  undecided:
    description:
      - What to do if it is not clear who created a port. This happens if the port was created so close to an action of
        its server that either the user or Nova could have created it.
      - With V(preserve), the module sets the flag. An unused port may then remain after the server is deleted, but the
        user cannot lose the port.
    type: str
    choices: [report, preserve]
    default: report
"""

EXAMPLES = r"""
- name: Protect the ports that users created, and record the correct flags for later runs
  stacktidy.cleanup.nova_port_preserve:
    cloud: admin
    ledger: ~/nova-ports.json

- name: Protect one named port, and every port whose creator is not clear
  stacktidy.cleanup.nova_port_preserve:
    cloud: admin
    ports: [0d5c2a7b-91e4-4c36-8f0a-5b7e2d9c4a13]
    undecided: preserve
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
from ..module_utils._sweeps.ports.preserve import PortPreserve


def main() -> None:
    run_sweep(PortPreserve)


if __name__ == "__main__":
    main()
