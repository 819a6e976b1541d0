"""Lets the Ansible commands of one pytest run share the zip files that Ansible makes of each module.

Ansible keeps them for one command only, and making them takes a third of a short playbook's time.
"""

import os
from pathlib import Path

from ansible import constants, release
from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "shared_payloads"

    def __init__(self) -> None:
        super().__init__()
        shared = Path(os.environ["LAB_PAYLOADS"], release.__version__)
        shared.mkdir(exist_ok=True)
        Path(constants.DEFAULT_LOCAL_TMP, "ansiballz_cache").symlink_to(shared)
