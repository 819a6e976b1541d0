# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
notes:
  - If any cell cannot be read, nothing is changed and the task fails, naming it.
  - Each finding is judged again just before its write. One that fails does not stop the others; the task fails at
    the end.
options:
  older_than:
    description:
      - How long ago the server must have been deleted or, where Nova has no such date, the thing last changed.
      - A whole number and a unit, such as V(30min), V(12 hours) or V(90 days ago), or V(0) for no minimum.
    type: str
    default: 1h
  before:
    description: A date in place of O(older_than), in ISO 8601 and in UTC unless it has an offset.
    type: str
  subject:
    description:
      - Work only on one thing, and read only what concerns it. Give the id of a server, volume, attachment, port,
        migration or provider, or the name of a host or a server.
      - The mapping purge takes only a server's UUID.
    type: str
  accepted:
    description:
      - Up to 10000 known findings to leave alone. They get the C(reason_code) V(accepted), and their servers are in
        C(held_instances).
      - Each entry has a C(reason), and an C(id), a C(kind) or a C(subject). With several of those, all must match.
      - C(subject) is the id of a server, volume, attachment, port or migration, or the name of a server or a host.
      - C(until) is the entry's last day, in UTC. One that has ended gives a warning.
    type: list
    elements: dict
  project_ids:
    description: Work only on what belongs to these projects.
    type: list
    elements: str
  include_unknown:
    description:
      - Also fix leftovers of servers that Nova has no record of.
      - Such a server may be another Nova's, so review the findings in check mode first.
      - What is connected or bound to a host that is not this Nova's is only reported, even then.
    type: bool
    default: false
  hold_down_hosts:
    description:
      - Leave alone what belongs to a deleted instance whose guest may still run. That is so while its host is down,
        until a host that is back has cleaned it up, and while the other host of an evacuation or a failed move is down.
    type: bool
    default: true
  max_changes:
    description:
      - With more findings to fix than this, change nothing and fail. V(-1) is no limit.
      - Proven orphans in the API database do not count, and nor does a wrong C(queued_for_delete).
    type: int
    default: 100
  journal:
    description:
      - A JSON Lines file to which each change's before-image is appended and flushed first.
      - If that fails, the change is not made. See M(stacktidy.cleanup.nova_journal_restore).
    type: path
  findings_file:
    description: A JSON Lines file to replace with every finding, however many. It is written in check mode too.
    type: path
  survey:
    description:
      - For the role, which has already listed the cloud. The module judges what this file names, and lists nothing.
    type: path
  hypervisor_lists:
    description:
      - For the role, which has asked the compute hosts of C(nova_cleanup_hypervisors) for their guests. A guest in this
        file holds all that its server left, and so does a host that did not answer.
    type: path
"""

    SELECTION = r"""
options:
  instance_uuids:
    description: Work only on what belongs to these instances. An empty list means none.
    type: list
    elements: str
  only:
    description: Work only on the findings with these ids. An empty list means none. An unknown action is an error.
    type: list
    elements: str
  max_findings:
    description: The most findings to list in the result, failed ones first. The counts always cover all.
    type: int
    default: 200
  max_runtime:
    description:
      - A time budget, such as V(30min) or V(2h); a bare number is seconds, and V(0) is no limit.
      - When it is used up, the module ends the request or the fix that it is in, and returns RV(complete=false).
        RV(stopped) says what is left.
    type: str
    default: "0"
  progress_file:
    description:
      - A file to keep the progress lines in, for watching a task that runs under C(async).
      - Any other task prints them on standard error every 15 seconds.
    type: path
"""

    PORT_EVIDENCE = r"""
options:
  ledger:
    description:
      - A file that records which ports were seen preserved for which server.
      - M(stacktidy.cleanup.nova_port_preserve) keeps it, so run that regularly while the caches are healthy.
    type: path
  clock_skew:
    description:
      - How far Neutron's and Nova's clocks may differ, as an age such as V(2s).
      - A port made within this margin of an action of its server is proven to be neither the user's nor Nova's.
    type: str
    default: 2s
"""

    LIVE = r"""
options:
  repair_live:
    description:
      - Set to false to only report. The role does so unless C(nova_cleanup_repair_live) is set.
    type: bool
    default: true
notes:
  - A server is mended only if it has been idle for O(older_than), its host is up, and nothing suggests that its guest
    is on another host.
  - A repair is journalled, but cannot be undone. One that is interrupted leaves the server no worse, and the next run
    finishes it.
"""
