# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - PyMySQL 1.0 or later
options:
  nova_config:
    description:
      - Files and folders to read as Nova reads C(--config-file) and C(--config-dir). Later ones win.
      - Without it or O(api_database_url), C(/etc/nova/nova.conf) and C(/etc/nova/nova.conf.d) are read.
    type: list
    elements: path
  api_database_url:
    description: The URL of the API database, in place of C([api_database] connection). Cells are found there.
    type: str
  database_url:
    description: The URL that templated cell URLs are filled from, in place of C([database] connection).
    type: str
  cell_database_urls:
    description: URLs to use in place of those in C(cell_mappings), by cell name or UUID.
    type: dict
  database_parameters:
    description:
      - Query parameters to set in every URL. An empty value removes the parameter.
      - Use it for a C(ssl_ca) whose path differs outside Nova's container, or for another C(user) and C(password).
    type: dict
  database_timeout:
    description:
      - Seconds for which a database may stay silent, or stay away after it was reached, before it is given up.
    type: int
    default: 60
  cells:
    description:
      - Names or UUIDs of the cells to work on. The default is all, with cell0 and disabled cells.
      - It limits what is changed or listed. Every cell is still consulted.
    type: list
    elements: str
"""
