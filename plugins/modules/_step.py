#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: _step
short_description: Internal action plugin for the modules of this collection
version_added: 2.0.0
author: The stacktidy.cleanup maintainers (!UNKNOWN)
description:
  - Ansible uses this plugin by itself for each module. The plugin prints the module's
    progress, and stops the module if the controller dies.
"""

EXAMPLES = r"""
# Do not call _step yourself.
"""
