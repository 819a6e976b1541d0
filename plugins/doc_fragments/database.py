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
      - Nova's config files and folders. The module reads them in the same way as Nova reads C(--config-file) and
        C(--config-dir). A setting in a later file overrides a setting in an earlier file.
      - If you set neither this option nor O(api_database_url), the module reads C(/etc/nova/nova.conf) and
        C(/etc/nova/nova.conf.d).
    type: list
    elements: path
  api_database_url:
    description:
      - The URL of the API database, to use instead of C([api_database] connection). The module reads the list of cells
        from this database.
    type: str
  database_url:
    description:
      - The URL to use instead of C([database] connection). If a cell's URL is a template, the module fills in the
        template from this URL.
    type: str
  cell_database_urls:
    description:
      - Database URLs to use instead of the URLs in the C(cell_mappings) table. Each key is the name or the UUID of a
        cell.
    type: dict
  database_parameters:
    description:
      - Query parameters to set in every database URL. An empty value removes the parameter.
      - For example, set C(ssl_ca) if that file has a different path outside Nova's container. Or set C(user) and
        C(password) to log in as another user.
    type: dict
  database_timeout:
    description:
      - How many seconds to wait for a database that does not answer, or that was reachable and no longer is. After this
        time, the module stops trying to use that database.
    type: int
    default: 60
  cells:
    description:
      - The names or UUIDs of the cells to work on. The default is all cells, including cell0 and disabled cells.
      - This option limits only what the module changes or lists. The module still reads every cell.
    type: list
    elements: str
"""
