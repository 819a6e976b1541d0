#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_journal_restore
short_description: Put back the database rows that a journal recorded
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - Undoes the sweeps' changes to mappings, request specs, group members, build requests and network caches, exactly.
  - A row that has been written since is skipped. Changes in Cinder, Neutron and Placement are listed as irreversible.
  - So are repairs of live servers' volumes, moves and allocations, because undoing one would break the server again.
  - A build request or a network cache is skipped if its server has been deleted since.
  - Undoing a repair brings its fault back, so choose what to undo with O(only) or O(instance_uuids).
  - A line that a crash cut short is left out with a warning. Any other bad line stops the module before it writes.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.attributes
options:
  journal:
    description: The journal that a sweep or the role wrote.
    type: path
    required: true
"""

EXAMPLES = r"""
- name: See what a journal would put back
  stacktidy.cleanup.nova_journal_restore:
    journal: ~/nova-cleanup.jsonl
  check_mode: true

- name: Put back one instance's rows
  stacktidy.cleanup.nova_journal_restore:
    journal: ~/nova-cleanup.jsonl
    instance_uuids: [6f2c1f0e-3a59-4d0b-9d6e-0b6f3c7a1e42]
"""

RETURN = r"""
complete:
  description: Whether it reached the journal's end, and no row failed.
  returned: always
  type: bool
stopped:
  description: Why it stopped after O(max_runtime), and what is left. Otherwise null.
  returned: when the API database was read
  type: str
left:
  description: How many instances it has not reached, or null if that is not known.
  returned: when the API database was read
  type: int
counts:
  description:
    - How many rows are C(planned), C(done), C(skipped), C(failed) and C(unchanged), and how many changes are
      C(irreversible).
  returned: when the journal was read
  type: dict
findings:
  description:
    - Up to O(max_findings) rows that are not unchanged, each with the C(id), C(kind) and C(instance_uuid) of the
      finding that changed it, and its C(table), C(outcome) and C(reason).
  returned: when the journal was read
  type: list
  elements: dict
irreversible:
  description: Up to O(max_findings) changes in other services, in the form of RV(findings).
  returned: when the journal was read
  type: list
  elements: dict
"""

from ..module_utils._ansible.database import run_with_databases
from ..module_utils._base.options import Option, Options
from ..module_utils._base.result import Result
from ..module_utils._db.deployment import Deployment
from ..module_utils._engine.finding import parse_id
from ..module_utils._engine.restore import RestoreOptions, restore
from ..module_utils._run.actions import ACTIONS
from ..module_utils._run.options import SELECTION


def work(deployment: Deployment, options: Options) -> Result:
    only = None if options["only"] is None else set(options["only"])
    for id_ in only or ():
        parse_id(id_, ACTIONS)  # a mistyped one would match nothing, and pass for a success
    scope = (options.uuids("instance_uuids"), only, options["max_findings"])
    path, progress = options.required_path("journal"), options.path("progress_file")
    return restore(deployment, RestoreOptions(path, *scope, options.check_mode, progress))


def main() -> None:
    run_with_databases((*SELECTION, Option("journal", "path", required=True)), work)


if __name__ == "__main__":
    main()
