#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_shelved_volume_cleanup
short_description: Release volumes that are still reserved for a deleted server, or attached to one
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - The module deletes the Cinder volume attachments of deleted servers, so that each volume is C(available) again. This
    is called releasing the volume. It does not matter whether the server was shelved before it was deleted.
  - The module acts only if both Nova's databases and Nova's API say that the server no longer exists. It never resets
    the state of a volume.
  - If a volume is in C(error), or a live server may share the attachment's connection, the module reports the
    attachment, but does not delete it.
  - Each problem that the module finds is called a finding. A finding's kind is C(leaked_attachment).
  - A finding's action is C(release_volume), C(delete_volume) or C(report).
  - A finding's details are C(volume_id), C(volume_name) and C(size_gb).
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.cloud
  - stacktidy.cleanup.sweep
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.sweep.workers
  - stacktidy.cleanup.sweep.holds
  - stacktidy.cleanup.attributes
options:
  delete_volumes:
    description:
      - Also delete a released volume if it was meant to be deleted with its server.
      - All of these must be true. The block device mapping of exactly that attachment had C(delete_on_termination).
        That mapping was deleted together with the server. Nothing else uses the volume.
      - The module only releases a volume that has snapshots, is in a group, is in another project, or has changed since
        its server was deleted. The finding then says why.
      - If Cinder refuses the delete for any other reason, the finding is marked as failed.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Release leaked volumes
  stacktidy.cleanup.nova_shelved_volume_cleanup:
    cloud: admin

- name: Also delete the volumes that were meant to be deleted with their server
  stacktidy.cleanup.nova_shelved_volume_cleanup:
    cloud: admin
    delete_volumes: true
    older_than: 7d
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
from ..module_utils._sweeps.volumes.cleanup import VolumeCleanup


def main() -> None:
    run_sweep(VolumeCleanup)


if __name__ == "__main__":
    main()
