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
  - It reads a plan as role C(stacktidy.cleanup.nova_cleanup) reads C(nova_cleanup_plan), for playbooks of your own.
  - It refuses a plan from another cloud, from a failed audit, or that does not cover O(cells).
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.attributes.info
options:
  plan:
    description: The JSON report of an audit, of at most 1 GiB.
    type: path
    required: true
"""

EXAMPLES = r"""
- name: Read the latest audit
  stacktidy.cleanup.nova_plan_info:
    plan: ~/.local/state/nova-cleanup/reports/audit-latest.json
  register: plan

- name: Release only the volumes that it listed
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
  description: The options that shaped the audit's findings.
  returned: success
  type: dict
steps:
  description:
    - For each step that the audit ran, its cut-off dates C(before) and C(discard_before), and in C(only) the ids of its
      planned findings.
  returned: success
  type: dict
"""

from ..module_utils._ansible.database import run_with_databases
from ..module_utils._base.options import Option
from ..module_utils._base.result import Result
from ..module_utils._run.plan import read_plan


def main() -> None:
    run_with_databases(
        [Option("plan", "path", required=True)],
        lambda deployment, options: Result(read_plan(options.required_path("plan"), deployment)._asdict()),
    )


if __name__ == "__main__":
    main()
