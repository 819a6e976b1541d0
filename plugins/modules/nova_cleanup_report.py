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
  - The module combines the results of a run's steps into reports. The role C(stacktidy.cleanup.nova_cleanup) writes the
    same reports.
  - The task never reports a change, and it does not fail because a step has failed. Use RV(ok) to see whether all steps
    succeeded.
  - In check mode, the module writes no files.
extends_documentation_fragment:
  - stacktidy.cleanup.attributes.info
options:
  report_dir:
    description: The folder in which to write the reports. The module creates the folder if it does not exist.
    type: path
    required: true
  steps:
    description:
      - The results of the steps. Each key is the name of a step. Each value is a list of that step's results, with one
        result from each host.
      - The module takes the totals of instances from the steps named C(archive) and C(shadow_purge).
    type: dict
    required: true
  setup:
    description:
      - The result of M(stacktidy.cleanup.nova_cell_info). If an earlier task failed, give the result of that task
        instead.
    type: dict
    default: {}
  findings_dir:
    description:
      - The folder that contains the C(findings_file) of each step. Such a file lists every problem (finding) that the
        step found, or every server that it purged. Each file must be named C(<step>.jsonl).
    type: path
  started:
    description: When the run started, in ISO 8601. The default is the current time.
    type: str
  audit:
    description: Whether the run was an audit. If the steps ran in check mode, the run always counts as an audit.
    type: bool
    default: false
  options:
    description:
      - The options that affected the findings. The module stores them in the JSON report, so that a later run can use
        that report as its plan.
    type: dict
    default: {}
  notes:
    description: Remarks to show next to the report's one-sentence outcome.
    type: list
    elements: str
    default: []
  plan:
    description:
      - The JSON report of the audit that this run used as its plan. The new report then also lists the findings that
        the audit did not plan to fix.
    type: path
  keep:
    description: How many reports of the same type (audit or run) to keep. V(0) keeps all reports.
    type: int
    default: 0
  name:
    description: The name of the deployment. It appears in the reports, and in the C(cloud) label of the metrics.
    type: str
"""

EXAMPLES = r"""
- name: Archive deleted rows
  stacktidy.cleanup.nova_archive_deleted:
  register: archive

- name: Write the reports about the archive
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
  description: The outcome of the run, in one sentence.
  returned: success
  type: str
problems:
  description: One message for each thing that went wrong.
  returned: success
  type: list
  elements: str
summary:
  description: A summary of the report, as lines of text that fit on one screen.
  returned: success
  type: list
  elements: str
totals:
  description:
    - C(findings) is the number of findings. C(planned), C(done), C(skipped) and C(failed) say how many findings have
      each outcome.
    - C(accepted) says how many of the skipped findings you have accepted, and C(harmless) how many are only old
      resizes and old failed builds.
    - C(needs_person) says how many of the skipped and failed findings only a person can settle.
    - The other totals are C(archived_instances), C(purged_instances), C(held_instances) and C(rows).
  returned: success
  type: dict
files:
  description: The paths of the C(json), C(html), C(csv), C(servers) and C(metrics) files.
  returned: success
  type: dict
"""

from ..module_utils._ansible.module import run
from ..module_utils._base.options import Option, Options, between
from ..module_utils._base.result import Result, Values
from ..module_utils._base.times import now, parse_date
from ..module_utils._report.findings_files import FindingsFiles
from ..module_utils._report.plan import left_alone
from ..module_utils._report.publish import Destination, publish
from ..module_utils._report.report import RunResults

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


def work(options: Options) -> Result[Values]:
    started = parse_date(options["started"], "started") if options["started"] else now()
    files = FindingsFiles(options.path("findings_dir"), list(options["steps"]))
    left = left_alone(plan) if (plan := options.path("plan")) else []
    parts = (options["setup"], options["steps"], options["options"], options["notes"], options["name"], left)
    destination = Destination(options.required_path("report_dir"), label=options["name"])
    done = RunResults(
        options["audit"], started, now(), *parts, whole=not plan, every_finding=files.every, every_purged=files.purged
    )
    published = publish(done, destination, options["keep"], check_mode=options.check_mode)
    return Result(published.values)


def main() -> None:
    run(OPTIONS, work)


if __name__ == "__main__":
    main()
