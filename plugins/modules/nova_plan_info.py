#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_plan_info
short_description: Read an audit's report as the plan for a run
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - A plan is the JSON report of an audit. You give it to a run, so that the run changes only what the audit listed.
  - Use this module in your own playbooks. It reads a plan in the same way as the role C(stacktidy.cleanup.nova_cleanup)
    reads C(nova_cleanup_plan).
  - The module refuses a plan that comes from another cloud, comes from a failed audit, or does not cover all cells in
    O(cells).
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.attributes.info
options:
  plan:
    description: The JSON report of an audit.
    type: path
    required: true
"""

EXAMPLES = r"""
- name: Read the latest audit
  stacktidy.cleanup.nova_plan_info:
    plan: ~/.local/state/nova-cleanup/reports/audit-latest.json
  register: plan

- name: Release only the volumes that the audit listed
  stacktidy.cleanup.nova_shelved_volume_cleanup:
    cloud: admin
    only: "{{ plan.steps.volumes.only }}"
    before: "{{ plan.steps.volumes.before }}"
"""

RETURN = r"""
started:
  description: When the audit started.
  returned: success
  type: str
options:
  description: The options that affected which problems (findings) the audit found.
  returned: success
  type: dict
steps:
  description:
    - One entry for each step that the audit ran. C(before) and C(discard_before) are the step's cut-off dates. C(only)
      lists the ids of the findings that the step planned to fix.
  returned: success
  type: dict
"""

from ..module_utils._ansible.database import run_with_databases
from ..module_utils._base.options import Option
from ..module_utils._base.result import Result
from ..module_utils._report.plan import read_plan


def main() -> None:
    run_with_databases(
        [Option("plan", "path", required=True)],
        lambda deployment, options: Result(read_plan(options.required_path("plan"), deployment)._asdict()),
    )


if __name__ == "__main__":
    main()
