#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_journal_restore
short_description: Restore the database rows that a journal recorded
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - A journal is the file in which the cleanup records each change before it makes the change. Each change belongs to a
    finding, which is one problem that the cleanup found.
  - This module undoes the recorded changes to mappings, request specs, server group members, build requests and network
    info caches. It restores each row exactly as it was.
  - The module skips a row that has been written again since the change. It also skips a build request or a network info
    cache if the server has been deleted since the change.
  - The module cannot undo changes in Cinder, Neutron and Placement, and lists them as irreversible.
  - It also lists repairs of the volumes, migrations and allocations of live servers as irreversible, because undoing
    such a repair would break the server again.
  - If you undo a fix, the original problem returns. So use O(only) or O(instance_uuids) to choose what to undo.
  - If a crash left a line of the journal incomplete, the module skips that line and gives a warning. If any other line
    is not valid, the module stops before it changes anything.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.attributes
options:
  journal:
    description: The journal file that a module or the role wrote.
    type: path
    required: true
"""

EXAMPLES = r"""
- name: Preview which rows would be restored from a journal
  stacktidy.cleanup.nova_journal_restore:
    journal: ~/nova-cleanup.jsonl
  check_mode: true

- name: Restore the rows of one instance
  stacktidy.cleanup.nova_journal_restore:
    journal: ~/nova-cleanup.jsonl
    instance_uuids: [6f2c1f0e-3a59-4d0b-9d6e-0b6f3c7a1e42]
"""

RETURN = r"""
complete:
  description: Whether the module reached the end of the journal, and no row failed.
  returned: always
  type: bool
stopped:
  description: If the module stopped at O(max_runtime), this text says why, and what work is left. Otherwise it is null.
  returned: when the API database was read
  type: str
left:
  description: How many instances the module did not reach before it stopped, or null if the number is not known.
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
    - Up to O(max_findings) rows. Rows with the outcome C(unchanged) are not listed.
    - Each entry has the row's C(table), C(outcome) and C(reason). It also has the C(id), C(kind) and C(instance_uuid)
      of the finding whose fix changed the row.
  returned: when the journal was read
  type: list
  elements: dict
irreversible:
  description:
    - Up to O(max_findings) changes that the module cannot undo, such as changes in other services. The entries have the
      same form as in RV(findings).
  returned: when the journal was read
  type: list
  elements: dict
"""

from ..module_utils._ansible.database import run_with_databases
from ..module_utils._base.options import Option, Options
from ..module_utils._base.result import Result, Values
from ..module_utils._db.deployment import Deployment
from ..module_utils._engine.catalog import ACTIONS
from ..module_utils._engine.finding import parse_id
from ..module_utils._steps.options import SELECTION
from ..module_utils._undo.restore import RestoreOptions, restore


def work(deployment: Deployment, options: Options) -> Result[Values]:
    only = None if options["only"] is None else set(options["only"])
    for id_ in only or ():
        parse_id(id_, ACTIONS)  # a mistyped id would match nothing, and the task would seem to succeed
    scope = (options.uuids("instance_uuids"), only, options["max_findings"])
    path, progress = options.required_path("journal"), options.path("progress_file")
    return restore(deployment, RestoreOptions(path, *scope, options.check_mode, progress))


def main() -> None:
    run_with_databases((*SELECTION, Option("journal", "path", required=True)), work)


if __name__ == "__main__":
    main()
