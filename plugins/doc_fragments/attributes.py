# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: The module reports what a real run would do, and changes nothing.
    support: full
  diff_mode:
    description: The module lists what it changes. In check mode, it lists what it would change.
    support: full
"""

    INFO = r"""
options: {}
attributes:
  check_mode:
    description: The module never changes anything in the cloud or its databases, with or without check mode.
    support: full
  diff_mode:
    description: The module changes nothing, so it has no changes to list.
    support: N/A
"""
