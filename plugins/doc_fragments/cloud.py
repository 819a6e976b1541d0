# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - openstacksdk 1.0 or later
notes:
  - The OpenStack user needs the C(admin) role on a project. C(clouds.yaml) and the C(OS_*) variables are read on the
    host that runs the module.
options:
  cloud:
    description: The name of an entry in C(clouds.yaml), or a dictionary in the form of such an entry.
    type: raw
  auth:
    description: The arguments of the authentication plugin, such as C(auth_url), C(username) and C(password).
    type: dict
  auth_type:
    description: The authentication plugin, if it is not C(password).
    type: str
  region_name:
    description:
      - The region that Nova's databases belong to.
      - If the cloud has several, one must be named, here or with the credentials.
    type: str
  interface:
    description: Which endpoints of the catalog to use. Unless the cloud's entry says otherwise, the public ones.
    type: str
    choices: [admin, internal, public]
    aliases: [endpoint_type]
  validate_certs:
    description: Whether to verify the APIs' certificates. Unless the cloud's entry says otherwise, they are verified.
    type: bool
    aliases: [verify]
  ca_cert:
    description: The path of a CA bundle for the APIs.
    type: str
    aliases: [cacert]
  client_cert:
    description: The path of a client certificate for the APIs.
    type: str
    aliases: [cert]
  client_key:
    description: The path of that certificate's key.
    type: str
    aliases: [key]
  api_timeout:
    description: Seconds to wait for each answer. Unless the cloud's entry says otherwise, 60.
    type: int
"""
