#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _phase
short_description: Internal module for the roles of this collection
version_added: 1.1.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - This module does the internal work of the roles. For example, it checks variables, searches the cloud for leftovers
    and writes the report.
  - Do not call this module yourself. It may change in any release.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.cloud
  - stacktidy.cleanup.attributes.info
options:
  phase:
    description: Which part of the role's work to do.
    type: str
    choices:
      [prepare, survey, report, result, finish, schedule, explain, undo, commands, list_hypervisors, ask_hypervisor]
    required: true
  request:
    description: The request from the controller to the host, as JSON.
    type: str
  progress_file:
    description: A file to which the module writes its progress lines.
    type: path
"""

EXAMPLES = r"""
# Do not call _phase yourself. Use the role stacktidy.cleanup.nova_cleanup instead.
"""

RETURN = r"""
answer:
  description: The host's answer to the controller.
  returned: success
  type: raw
"""

from ..module_utils._ansible.phases import run_phase


def main() -> None:
    run_phase()


if __name__ == "__main__":
    main()
