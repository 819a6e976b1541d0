#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_explain_info
short_description: Show what is known about one server, volume, port, project or host, and what is wrong with it
version_added: 1.1.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - The module first finds out what O(subject) refers to. It then asks the cells, the shadow tables and the other
    services about only that subject.
  - Next, every sweep checks the subject as it would in a real run. A sweep is a step that looks for one kind of
    leftover. RV(command) fixes the problems that the sweeps find, and nothing else.
  - If a cell or a service is down, the result shows it as not checked. The module fails only if it cannot read the API
    database.
  - The module accepts every option of a sweep, so that you can use the same C(module_defaults) for all of them. Of
    those options, it uses O(older_than), O(include_unknown), O(hold_down_hosts), O(accepted), O(max_changes) and
    O(max_runtime).
  - The playbook C(stacktidy.cleanup.explain) does the same job, and takes all of the role's variables.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.cloud
  - stacktidy.cleanup.sweep
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.sweep.port_evidence
  - stacktidy.cleanup.attributes.info
notes:
  - This module changes nothing, so the notes about fixing findings do not apply to it.
options:
  subject:
    description:
      - The id of a server, project, volume, volume attachment, port, floating IP, image, server group, migration or
        resource provider. Or an IP address, the name of a host or a server, or V(project:NAME).
      - The module ignores letter case, and spaces around the value. If a host and a server have the same name, write
        V(host:NAME) to choose the host.
    type: str
    required: true
  export_dir:
    description:
      - The folder to which the archive or the shadow purge exported its records of servers. If no cell has the server,
        the module looks for the server in this folder.
    type: path
  max_runtime:
    description:
      - A time limit, such as V(30min) or V(2h). A number without a unit means seconds. V(0) means no limit.
      - RV(not_checked) names the steps that did not finish within the limit.
    type: str
    default: "0"
"""

EXAMPLES = r"""
- name: Find out why a volume is stuck
  stacktidy.cleanup.nova_explain_info:
    cloud: admin
    subject: 6f2c1f0e-3a59-4d0b-9d6e-0b6f3c7a1e42
  register: ticket

- name: Show the explanation
  ansible.builtin.debug:
    var: ticket.story
"""

RETURN = r"""
story:
  description: The explanation, as lines of plain text.
  returned: success
  type: list
  elements: str
subject:
  description:
    - The C(type), C(id) and C(name) of the subject. It is null if nothing matches O(subject), or if several things
      match.
  returned: success
  type: dict
matches:
  description:
    - The C(type) and C(id) of each thing that matches O(subject). If you gave a name, C(about) has details that help
      you to choose between the matches.
  returned: success
  type: list
  elements: dict
findings:
  description:
    - The problems that the sweeps found, in the form that the sweeps return in check mode. Each finding also names its
      C(step).
  returned: success
  type: list
  elements: dict
command:
  description:
    - The command that fixes the findings, or null. The command contains no password, so you must add the variables that
      contain your passwords.
  returned: success
  type: str
commands:
  description:
    - Every command that is in RV(story). That is RV(command), and any command that we advise you to run by hand.
  returned: success
  type: list
  elements: str
not_checked:
  description:
    - The cells, services and steps that could not be checked. Each key is a name, and each value is the reason.
  returned: success
  type: dict
"""

import shlex
from dataclasses import replace

from ..module_utils._ansible.database import run_with_databases
from ..module_utils._base.commands import as_arguments
from ..module_utils._base.naming import PREFIX
from ..module_utils._base.options import Options
from ..module_utils._base.result import Result, Values
from ..module_utils._db.deployment import Deployment
from ..module_utils._db.options import CONNECTION
from ..module_utils._engine.subject import SUBJECT
from ..module_utils._explain.explain import Ticket, explain
from ..module_utils._role.arguments import may_be_shown
from ..module_utils._steps.batches import EXPORT_DIR
from ..module_utils._steps.options import CLOUD, SWEEP
from ..module_utils._steps.sweeps import services_for
from ..module_utils._sweeps.ports.ledger import LEDGER
from ..module_utils._sweeps.ports.origin import CLOCK_SKEW

OPTIONS = (*CLOUD, *SWEEP, replace(SUBJECT, required=True), LEDGER, CLOCK_SKEW, EXPORT_DIR)


def work(deployment: Deployment, options: Options) -> Result[Values]:
    given = (one for one in (*CONNECTION, *OPTIONS) if one.role and options[one.name] not in (None, one.default))
    settings = {option.key: options[option.name] for option in given}
    words = ["ansible-playbook", "stacktidy.cleanup.run"]
    for key, value in settings.items():
        if key != SUBJECT.key and may_be_shown(PREFIX + key, value):
            words += as_arguments(PREFIX + key, value)
    return explain(Ticket(deployment.keeping_to(None), services_for(deployment, options), settings, shlex.join(words)))


def main() -> None:
    run_with_databases(OPTIONS, work)


if __name__ == "__main__":
    main()
