#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_port_cleanup
short_description: Unbind ports that still belong to a deleted server
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - The module clears the device and the binding of each port that still belongs to a deleted server, so that the port
    can be used again. It uses Neutron's revision check, so Neutron refuses the update if the port has changed.
  - The module acts only if both Nova's databases and Nova's API say that the server no longer exists.
  - The module ignores the ports of routers, DHCP, load balancers, containers and other services.
  - The module first deletes the port's inactive bindings. In Neutron 24 and later, this needs the C(service) role.
    Without that role, the module does not change a port that has inactive bindings, and gives you the commands instead.
  - If a port has no active binding, the module reports the port, but does not change it.
  - Each problem that the module finds is called a finding. A finding's kind is C(leaked_port).
  - A finding's action is C(unbind_port), C(delete_port) or C(report).
  - A finding's details are C(port_name) and C(addresses).
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.cloud
  - stacktidy.cleanup.sweep
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.sweep.port_evidence
  - stacktidy.cleanup.attributes
options:
  delete_ports:
    description:
      - Delete a port instead of only unbinding it, if there is proof that Nova created the port.
      - As proof, all of these must be true. The port has no name. It was created during a C(create) or
        C(attach_interface) action of its server, and more than O(clock_skew) after the request for that action. It was
        never seen with C(preserve_on_delete) set.
      - The module never deletes the parent port of a trunk.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Unbind leaked ports
  stacktidy.cleanup.nova_port_cleanup:
    cloud: admin

- name: Also delete the leaked ports that Nova created
  stacktidy.cleanup.nova_port_cleanup:
    cloud: admin
    delete_ports: true
    ledger: ~/nova-ports.json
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
from ..module_utils._kinds.ports import PortCleanup


def main() -> None:
    run_sweep(PortCleanup)


if __name__ == "__main__":
    main()
