#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: nova_explain_info
short_description: Tell what is known of one server, volume, port or host, and what is wrong with it
version_added: 1.1.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - Works out what O(subject) is, and asks the cells, the shadow tables, Cinder, Neutron and Placement about it alone.
  - Every sweep then judges it as a run would. RV(command) fixes what they find, and nothing else.
  - A cell or a service that is down shows as not checked. The module fails only if the API database cannot be read.
  - It takes every option of a sweep, so that it can share their C(module_defaults). Of those it uses O(older_than),
    O(include_unknown), O(hold_down_hosts), O(accepted), O(max_changes) and O(max_runtime).
  - Playbook C(stacktidy.cleanup.explain) does the same with all of the role's variables.
extends_documentation_fragment:
  - stacktidy.cleanup.database
  - stacktidy.cleanup.cloud
  - stacktidy.cleanup.sweep
  - stacktidy.cleanup.sweep.selection
  - stacktidy.cleanup.sweep.port_evidence
  - stacktidy.cleanup.attributes.info
notes:
  - It changes nothing, so the notes on fixing do not apply to it.
options:
  subject:
    description:
      - The id of a server, volume, attachment, port, migration or provider, or the name of a host or a server.
      - Letter case and spaces around it do not matter. V(host:NAME) picks a host that shares its name with a server.
    type: str
    required: true
  export_dir:
    description: The folder of an export, which is searched for a server that no cell has.
    type: path
  max_runtime:
    description:
      - A time budget, such as V(30min) or V(2h); a bare number is seconds, and V(0) is no limit.
      - RV(not_checked) names the steps that it cut short.
    type: str
    default: "0"
"""

EXAMPLES = r"""
- name: Find out why a volume is stuck
  stacktidy.cleanup.nova_explain_info:
    cloud: admin
    subject: 6f2c1f0e-3a59-4d0b-9d6e-0b6f3c7a1e42
  register: ticket

- name: Tell the story
  ansible.builtin.debug:
    var: ticket.story
"""

RETURN = r"""
story:
  description: The answer, in lines of plain words.
  returned: success
  type: list
  elements: str
subject:
  description: Its C(type), C(id) and C(name). Null if nothing matches, or several things do.
  returned: success
  type: dict
matches:
  description: The C(type) and C(id) of each thing that matches, and for a name, what tells them apart in C(about).
  returned: success
  type: list
  elements: dict
findings:
  description: What the sweeps find, as they return it in check mode, each with its C(step).
  returned: success
  type: list
  elements: dict
command:
  description: The command that fixes it, or null. It has no password, so add the variables that hold yours.
  returned: success
  type: str
not_checked:
  description: Why each place or step could not be checked, by its name.
  returned: success
  type: dict
"""

import shlex
from dataclasses import replace

from ..module_utils._ansible.database import run_with_databases
from ..module_utils._base.naming import PREFIX
from ..module_utils._base.options import Options
from ..module_utils._base.result import Result
from ..module_utils._db.deployment import Deployment
from ..module_utils._engine.scope import SUBJECT
from ..module_utils._evidence.ledger import LEDGER
from ..module_utils._evidence.port_origin import CLOCK_SKEW
from ..module_utils._run.arguments import as_arguments, may_be_shown
from ..module_utils._run.batches import EXPORT_DIR
from ..module_utils._run.explain import Desk, explain
from ..module_utils._run.options import CLOUD, CONNECTION, SWEEP
from ..module_utils._run.sweeps import services_for

OPTIONS = (*CLOUD, *SWEEP, replace(SUBJECT, required=True), LEDGER, CLOCK_SKEW, EXPORT_DIR)


def work(deployment: Deployment, options: Options) -> Result:
    given = (one for one in (*CONNECTION, *OPTIONS) if one.role and options[one.name] not in (None, one.default))
    settings = {option.key: options[option.name] for option in given}
    words = ["ansible-playbook", "stacktidy.cleanup.run"]
    for key, value in settings.items():
        if key != SUBJECT.key and may_be_shown(PREFIX + key, value):
            words += as_arguments(PREFIX + key, value)
    return explain(Desk(deployment.keeping_to(None), services_for(deployment, options), settings, shlex.join(words)))


def main() -> None:
    run_with_databases(OPTIONS, work)


if __name__ == "__main__":
    main()
