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
from ..module_utils._kinds.volumes import VolumeCleanup


def main() -> None:
    run_sweep(VolumeCleanup)


if __name__ == "__main__":
    main()
