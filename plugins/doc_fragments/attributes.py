# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Predicts what a real run would do, and changes nothing.
    support: full
  diff_mode:
    description: Lists what is changed, or would be.
    support: full
"""

    INFO = r"""
options: {}
attributes:
  check_mode:
    description: It never changes anything in the cloud or its databases.
    support: full
  diff_mode:
    description: There are no changes to list.
    support: N/A
"""
