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
  - Run this module on a compute host. It needs no database and no OpenStack login, and it never changes anything.
  - The task fails if libvirt does not answer. So an empty list of guests always means that the host has no guests.
  - If the module cannot read the instance folders, the task does not fail. The module gives a warning, and returns
    RV(folders_not_checked).
  - If you set C(nova_cleanup_hypervisors), the role runs this module on each compute host, and compares the lists with
    Nova's servers.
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
      - If libvirt runs in a container, the command to put before C(virsh), such as V(docker exec nova_libvirt).
      - The module splits this text into words as a shell would, but does not run it in a shell.
    type: str
  instances_path:
    description:
      - The folder that contains the instance folders. Give the path on the host itself, because the module does not use
        O(command_prefix) to read the folders.
    type: str
    default: /var/lib/nova/instances
  skip_storage:
    description:
      - The RV(storage) values of shared storage that another host has already measured. If this host's value is in the
        list, the module does not measure the folders again.
    type: list
    elements: str
  second_look:
    description:
      - Whether to also ask for the job, such as a migration, of each running guest. The role does that just before a
        repair that depends on where a guest is.
    type: bool
    default: false
    version_added: 2.0.0
  timeout:
    description: How many seconds to wait for each C(virsh) command, and for reading the folders.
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
    - Every guest, whether it is running or not, with its C(uuid), C(name), C(state) and C(memory_mb).
    - C(active) says whether the guest has a process. C(made_by_nova) says whether the guest has Nova's metadata.
    - C(saved) says whether the guest is suspended to a file. C(job) is the type of libvirt's job on the guest, or
      V(none). For a running guest it is null without O(second_look).
    - Each entry in C(disks) has a C(target) and a C(source). If the disk is a volume, the entry also has a
      C(volume_id).
  returned: success
  type: list
  elements: dict
folders:
  description:
    - Each folder whose name has the form C(UUID), C(UUID_del) or C(UUID_resize). Each entry has the folder's C(name),
      its C(instance_uuid), and the disk space that it uses in C(bytes).
    - C(has_disk) says whether the folder has the file C(disk).
    - A folder's C(id) is the same on all hosts that share the folder.
    - The list is null if the module could not read the folders, or skipped them because of O(skip_storage).
  returned: success
  type: list
  elements: dict
folder_count:
  description:
    - The number of instance folders, even if the module skipped them. It is null if the module could not list the
      folders.
  returned: success
  type: int
folders_not_checked:
  description: Why the module could not read the folders, or null.
  returned: success
  type: str
storage:
  description:
    - A value that identifies the storage of the instance folders. Hosts that return the same value at the same time
      share their instance folders. It is null if there are no instance folders.
  returned: success
  type: str
instances_path:
  description: The value of O(instances_path), unchanged.
  returned: success
  type: str
hostname:
  description: The name that libvirt uses for the host. Nova's compute node has the same name.
  returned: success
  type: str
node_id:
  description:
    - The UUID of the compute node, or null. The module reads it from the file C(compute_id) in the parent folder of
      O(instances_path).
  returned: success
  type: str
second_look:
  description: The value of O(second_look), unchanged.
  returned: success
  type: bool
virsh:
  description: The C(virsh) command that you can use to connect to the same libvirt yourself.
  returned: success
  type: str
"""

import shlex
from pathlib import Path

from ..module_utils._ansible.module import run
from ..module_utils._base.options import Option, Options
from ..module_utils._base.result import Result, Values
from ..module_utils._hypervisors.folders import read_folders
from ..module_utils._hypervisors.options import ON_HOST
from ..module_utils._hypervisors.virsh import Virsh


def work(options: Options) -> Result[Values]:
    path, timeout = options["instances_path"], options["timeout"]
    virsh = Virsh(shlex.split(options["command_prefix"] or ""), options["libvirt_uri"].strip(), timeout)
    again = options["second_look"]
    libvirt = {"hostname": virsh.hostname(), "guests": virsh.guests(with_jobs=again), "virsh": virsh.command}
    folders = read_folders(Path(path), options["skip_storage"] or (), timeout)
    warnings = [str(why)] if (why := folders["folders_not_checked"]) else []
    return Result({**libvirt, **folders, "instances_path": path, "second_look": again}, warnings=warnings)


def main() -> None:
    run((*ON_HOST, Option("skip_storage", "list", elements="str"), Option("second_look", "bool", False)), work)


if __name__ == "__main__":
    main()
