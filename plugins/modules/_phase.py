#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _phase
short_description: Private to the roles of this collection
version_added: 1.1.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - Does the roles' own work, such as checking variables, the survey and the report.
  - Do not call it. It may change in any release.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.cloud
  - stacktidy.cleanup.attributes.info
options:
  phase:
    description: Which part of a role this is.
    type: str
    choices: [prepare, survey, report, result, finish, schedule, explain, undo, list_hypervisors, ask_hypervisor]
    required: true
  request:
    description: What the controller asks of the host, as JSON.
    type: str
  progress_file:
    description: A file to keep the progress lines in.
    type: path
"""

EXAMPLES = r"""
# Use the role stacktidy.cleanup.nova_cleanup, and not _phase.
"""

RETURN = r"""
answer:
  description: What the host tells the controller.
  returned: success
  type: raw
"""

from ..module_utils._ansible.phases import run_phase


def main() -> None:
    run_phase()


if __name__ == "__main__":
    main()
