#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_hypervisor_info
short_description: List the libvirt guests and the instance folders of a compute host
version_added: 1.1.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - Run it on a compute host. It needs no database and no login, and it never changes anything.
  - It fails if libvirt does not answer, so an empty list always means that there is no guest.
  - Folders that cannot be read do not fail it. It warns, and returns RV(folders_not_checked).
  - With C(nova_cleanup_hypervisors), the role runs it on each compute host and compares the lists with Nova's servers.
requirements:
  - virsh
extends_documentation_fragment:
  - stacktidy.cleanup.attributes.info
options:
  libvirt_uri:
    description: The URI to give to C(virsh). The connection is read-only.
    type: str
    default: qemu:///system
  command_prefix:
    description:
      - What to put before C(virsh) where libvirt is in a container, such as V(docker exec nova_libvirt).
      - It is split into words as a shell would, but no shell runs it.
    type: str
  instances_path:
    description: Where the instance folders are, as the host itself sees them. O(command_prefix) is not used for them.
    type: str
    default: /var/lib/nova/instances
  skip_storage:
    description: Values of RV(storage) whose folders are not measured, because another host has done that.
    type: list
    elements: str
  timeout:
    description: Seconds to wait for each C(virsh) command, and for the folders.
    type: int
    default: 120
"""

EXAMPLES = r"""
- name: List this compute host's guests
  stacktidy.cleanup.nova_hypervisor_info:
  register: hypervisor
"""

RETURN = r"""
guests:
  description:
    - Every guest, running or not, with its C(uuid), C(name), C(state) and C(memory_mb).
    - C(active) says whether it has a process. C(made_by_nova) says whether it has Nova's metadata.
    - Each of its C(disks) has a C(target), a C(source), and a C(volume_id) if it is a volume.
  returned: success
  type: list
  elements: dict
folders:
  description:
    - Each folder that is called C(UUID), C(UUID_del) or C(UUID_resize), with its C(name), its C(instance_uuid) and
      the C(bytes) that it takes up. Its C(id) is the same on all hosts that share it.
    - Null if the folders could not be read, or were skipped.
  returned: success
  type: list
  elements: dict
folder_count:
  description: How many such folders there are, also if they were skipped. Null if they could not be listed.
  returned: success
  type: int
folders_not_checked:
  description: Why the folders could not be read, or null.
  returned: success
  type: str
storage:
  description: Hosts that return the same value at the same time share their instance folders. Null if there are none.
  returned: success
  type: str
instances_path:
  description: As it was given.
  returned: success
  type: str
hostname:
  description: libvirt's name for the host, which is the name of Nova's compute node.
  returned: success
  type: str
node_id:
  description: The compute node's UUID, from the file C(compute_id) beside O(instances_path), or null.
  returned: success
  type: str
virsh:
  description: The command with which a person reaches the same libvirt.
  returned: success
  type: str
"""

import shlex
from pathlib import Path

from ..module_utils._ansible.module import run
from ..module_utils._base.options import Option, Options
from ..module_utils._base.result import Result
from ..module_utils._hypervisors.folders import read_folders
from ..module_utils._hypervisors.options import ON_HOST
from ..module_utils._hypervisors.virsh import Virsh


def work(options: Options) -> Result:
    path, timeout = options["instances_path"], options["timeout"]
    virsh = Virsh(shlex.split(options["command_prefix"] or ""), options["libvirt_uri"].strip(), timeout)
    libvirt = {"hostname": virsh.hostname(), "guests": virsh.guests(), "virsh": virsh.command}
    folders = read_folders(Path(path), options["skip_storage"] or (), timeout)
    warnings = [*filter(None, [folders["folders_not_checked"]])]
    return Result({**libvirt, **folders, "instances_path": path}, warnings=warnings)


def main() -> None:
    run((*ON_HOST, Option("skip_storage", "list", elements="str")), work)


if __name__ == "__main__":
    main()
