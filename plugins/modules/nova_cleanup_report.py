#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_cleanup_report
short_description: Write the JSON, HTML, CSV and Prometheus reports of a cleanup
version_added: 1.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - Merges the results of a run's steps. Role C(stacktidy.cleanup.nova_cleanup) writes the same reports.
  - It reports no change, and does not fail because a step did; see RV(ok). In check mode it writes nothing.
extends_documentation_fragment:
  - stacktidy.cleanup.attributes.info
options:
  report_dir:
    description: The folder to write to. It is made if need be.
    type: path
    required: true
  steps:
    description:
      - For each step's name, a list of its results, one from each host.
      - The steps called C(archive) and C(shadow_purge) give the instance totals.
    type: dict
    required: true
  setup:
    description: The result of M(stacktidy.cleanup.nova_cell_info), or of the task that failed before it.
    type: dict
    default: {}
  findings_dir:
    description: The folder in which each sweep's C(findings_file) is called C(<step>.jsonl).
    type: path
  started:
    description: When the run started, in ISO 8601. The default is now.
    type: str
  audit:
    description: Whether the run was an audit. One whose steps ran in check mode always is.
    type: bool
    default: false
  options:
    description: The options that shaped the findings, to be kept in the plan.
    type: dict
    default: {}
  notes:
    description: Remarks to show beside the verdict.
    type: list
    elements: str
    default: []
  plan:
    description: The audit's report that the run applied. What that audit left alone is then listed in this report too.
    type: path
  keep:
    description: How many audit reports, or run reports, to keep. V(0) keeps all.
    type: int
    default: 0
  name:
    description: The deployment's name, for the reports and for the metrics' C(cloud) label.
    type: str
"""

EXAMPLES = r"""
- name: Archive
  stacktidy.cleanup.nova_archive_deleted:
  register: archive

- name: Report on it
  stacktidy.cleanup.nova_cleanup_report:
    report_dir: ~/nova-reports
    steps:
      archive: ["{{ archive }}"]
"""

RETURN = r"""
name:
  description: The deployment's name, or null.
  returned: success
  type: str
ok:
  description: Whether every step succeeded and the files were written.
  returned: success
  type: bool
verdict:
  description: The outcome in one sentence.
  returned: success
  type: str
problems:
  description: What went wrong.
  returned: success
  type: list
  elements: str
summary:
  description: The report in one screen of lines.
  returned: success
  type: list
  elements: str
totals:
  description:
    - The number of C(findings), of those C(planned), C(done), C(skipped) and C(failed), and of C(archived_instances),
      C(purged_instances), C(held_instances) and C(rows).
    - C(accepted) says how many of the skipped ones are accepted.
  returned: success
  type: dict
files:
  description: The paths of the C(json), C(html), C(csv) and C(metrics) files.
  returned: success
  type: dict
"""

from ..module_utils._ansible.module import run
from ..module_utils._base.options import Option, Options, between
from ..module_utils._base.result import Result
from ..module_utils._base.times import now, parse_date
from ..module_utils._report.findings_files import FindingsFiles
from ..module_utils._report.publish import Destination, publish
from ..module_utils._report.report import Run
from ..module_utils._run.plan import left_alone

OPTIONS = (
    Option("report_dir", "path", required=True),
    Option("steps", "dict", required=True),
    Option("setup", "dict", {}),
    Option("findings_dir", "path"),
    Option("started", "str"),
    Option("audit", "bool", False),
    Option("options", "dict", {}),
    Option("notes", "list", [], elements="str"),
    Option("plan", "path"),
    Option("keep", "int", 0, check=between(0, 1_000_000)),
    Option("name", "str"),
)


def work(options: Options) -> Result:
    started = parse_date(options["started"], "started") if options["started"] else now()
    files = FindingsFiles(options.path("findings_dir"), list(options["steps"]))
    findings = files.listed()
    left = left_alone(plan) if (plan := options.path("plan")) else []
    parts = (options["setup"], options["steps"], findings, options["options"], options["notes"], left, options["name"])
    destination = Destination(options.required_path("report_dir"), label=options["name"])
    done = Run(options["audit"], started, now(), *parts, whole=not plan, every_finding=files.every)
    published = publish(done, destination, options["keep"], check_mode=options.check_mode)
    return Result(published.values)


def main() -> None:
    run(OPTIONS, work)


if __name__ == "__main__":
    main()
