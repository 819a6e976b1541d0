# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
requirements:
  - openstacksdk 1.0 or later
notes:
  - The OpenStack user needs the C(admin) role on a project.
  - The module reads C(clouds.yaml) and the C(OS_*) environment variables on the host where it runs.
options:
  cloud:
    description: The name of an entry in C(clouds.yaml), or a dictionary that has the same form as such an entry.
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
      - If the cloud has several regions, you must name one, either here or with the credentials.
    type: str
  interface:
    description:
      - Which endpoints of the service catalog to use. The default is the setting in the cloud's entry, or else the
        public endpoints.
    type: str
    choices: [admin, internal, public]
    aliases: [endpoint_type]
  validate_certs:
    description:
      - Whether to verify the TLS certificates of the APIs. The default is the setting in the cloud's entry, or else
        true.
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
    description: The path of the client certificate's key.
    type: str
    aliases: [key]
  api_timeout:
    description:
      - How many seconds to wait for each answer from an API. The default is the setting in the cloud's entry, or else
        60.
    type: int
"""
