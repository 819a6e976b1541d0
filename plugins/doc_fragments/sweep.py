# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
notes:
  - A sweep is a module that looks for one kind of leftover, and fixes or reports each one. A finding is one problem
    that a sweep found.
  - If any cell cannot be read, the module changes nothing. The task fails, and its message names that cell.
  - The module checks each finding again just before it fixes that finding. If one fix fails, the module continues with
    the other findings, and the task fails at the end.
  - If a service is too old for the module, the task does not fail. It warns, and returns C(not_checked). In a playbook
    of your own, purge only if the sweep returned C(complete) as true.
options:
  older_than:
    description:
      - The minimum age of a leftover. The age counts from the deletion of the server. If Nova has no date of deletion,
        the age counts from the last change of the leftover.
      - Give a whole number and a unit, such as V(30min), V(12 hours) or V(90 days ago). V(0) means no minimum age.
    type: str
    default: 1h
  before:
    description:
      - A cut-off date to use instead of O(older_than). Write it in ISO 8601. The date is in UTC unless it has an
        offset.
    type: str
  subject:
    description:
      - Limits the module to one thing. Unless that is a project, the module reads only the data about it.
      - Give the id of a server, project, volume, volume attachment, port, floating IP, shelve snapshot, server group,
        migration or resource provider. Or give an IP address, the name of a host or a server, or V(project:NAME).
      - M(stacktidy.cleanup.nova_instance_mapping_purge) accepts only a server's UUID or a project's id.
    type: str
  erase:
    description:
      - Whether this call is part of an erasure. O(subject) must then be a project or a server.
      - The module then leaves live servers alone, and puts no name or user into its result or its journal. So undo
        cannot reverse its changes.
    type: bool
    default: false
    version_added: 2.0.0
  accepted:
    description:
      - Up to 10000 entries that name findings which you know about, and which the module must not fix. These findings
        get the C(reason_code) V(accepted), and their servers are listed in C(held_instances).
      - Each entry must have a C(reason). It must also have an C(id), a C(kind) or a C(subject). If an entry has several
        of these three keys, a finding must match all of them.
      - C(subject) is the id of a server, volume, volume attachment, port, migration or project, or the name of a
        server, volume, port or host. The module refuses an entry that could never match, such as an unknown C(kind).
      - C(until) is optional. It is the last day on which the entry applies, in UTC. The module warns about an entry
        that has expired.
    type: list
    elements: dict
  project_ids:
    description: Limits the module to the resources of these projects.
    type: list
    elements: str
  include_unknown:
    description:
      - Also fix the leftovers of servers that Nova has no record of.
      - Such a server may belong to another Nova deployment, so review the findings in check mode first.
      - Even with this option, the module only reports a leftover that is connected or bound to a host outside this Nova
        deployment.
    type: bool
    default: false
  hold_down_hosts:
    description:
      - Keep what a deleted server left until there is proof that its guest is gone. Time is no proof.
      - Set this to false only together with O(instance_uuids), for servers whose hosts you have checked with virsh.
    type: bool
    default: true
  max_changes:
    description:
      - If there are more findings to fix than this, the module changes nothing and fails. V(-1) means no limit.
      - Two kinds of finding do not count towards the limit. They are rows in the API database that are proven to be
        orphaned, and a wrong C(queued_for_delete).
    type: int
    default: 100
  journal:
    description:
      - A JSON Lines file that records each change before it is made. The module appends the old state to this file, and
        flushes the file to disk.
      - If the module cannot write the record, it does not make the change. To undo database changes, use
        M(stacktidy.cleanup.nova_journal_restore).
    type: path
  findings_file:
    description:
      - A JSON Lines file to which the module writes all findings, with no limit on their number. The module replaces
        the file if it exists, and also writes it in check mode.
    type: path
  survey:
    description:
      - This option is for the role, which has already searched the cloud for possible leftovers. The module checks only
        what this file names, and does not search again.
    type: path
  hypervisor_lists:
    description:
      - This option is for the role. The file lists the guests that the role found on the compute hosts in
        C(nova_cleanup_hypervisors).
      - If a server's guest is in this file, the module keeps everything that the server left. It does the same if the
        server's host did not answer. A host that answered without the guest proves that it is gone from there.
    type: path
"""

    SELECTION = r"""
options:
  instance_uuids:
    description: Limits the module to these instances and their resources. An empty list selects nothing.
    type: list
    elements: str
  only:
    description:
      - Limits the module to the findings with these ids. An empty list selects nothing.
      - Each id starts with an action. The task fails if that action is unknown.
    type: list
    elements: str
  max_findings:
    description:
      - The largest number of findings to list in the result. Failed findings come first. The counts always include all
        findings.
    type: int
    default: 200
  max_runtime:
    description:
      - A time limit, such as V(30min) or V(2h). A number without a unit means seconds. V(0) means no limit.
      - When the time is used up, the module ends its current request or fix, and returns RV(complete=false).
        RV(stopped) says what work is left.
    type: str
    default: "0"
  progress_file:
    description:
      - A file to which the module writes its progress lines. Use it to watch a task that runs under C(async).
      - Without C(async), the module prints the progress lines on standard error every 15 seconds.
    type: path
"""

    WORKERS = r"""
options:
  workers:
    description:
      - How many fixes the module makes at the same time, from 1 to 32. The fixes of one server, volume, port or
        resource provider are made one after the other. A live server's fix is always made alone.
      - The module makes fewer fixes at once while a service is overloaded or answers late.
    type: int
    default: 8
    version_added: 2.0.0
"""

    HOLDS = r"""
options:
  exclude_instances:
    description:
      - The UUIDs of held servers. The module deletes no volume, port or server of theirs, even if you ask for deletes.
        It still releases their volumes and ports. The policy's holds apply too.
    type: list
    elements: str
    version_added: 2.0.0
  exclude_projects:
    description: The ids of up to 1000 held projects. They are protected like the servers in O(exclude_instances).
    type: list
    elements: str
    version_added: 2.0.0
"""

    PORT_EVIDENCE = r"""
options:
  ledger:
    description:
      - The ledger is a file that records which ports were seen with C(preserve_on_delete) set, and for which server.
      - M(stacktidy.cleanup.nova_port_preserve) updates this file. Run that module regularly, so that the flags are
        recorded while the network info caches are still correct.
    type: path
  clock_skew:
    description:
      - The largest difference that you expect between Neutron's clock and Nova's clock, such as V(2s).
      - If a port was created within this margin of an action of its server, its creation time does not prove whether
        the user or Nova created it.
    type: str
    default: 2s
"""

    LIVE = r"""
options:
  repair_live:
    description:
      - Set this to false if the module should only report, and repair nothing. The role sets it to false unless you set
        C(nova_cleanup_repair_live).
    type: bool
    default: true
notes:
  - The module repairs a server only if the server has been idle for O(older_than), its host is up, and nothing suggests
    that its guest is on another host.
  - The journal records each repair, but you cannot undo a repair. If a repair is interrupted, the server is in no worse
    state than before, and the next run finishes the repair.
"""
