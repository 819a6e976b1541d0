"""Keeps oslo.utils from probing the default route, and puts the lab's hypervisor driver where Nova looks for one.

The default of my_ip is computed at import, whatever the config file says, by connecting a UDP socket to a
documentation address. The patch is applied lazily, so that nothing is imported ahead of eventlet.
"""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from typing import Any


class Finder:
    @staticmethod
    def find_spec(name: str, path: Any, target: object = None) -> Any:
        if name == "nova.virt.lab":
            return importlib.util.spec_from_file_location(name, Path(__file__).with_name("lab_virt.py"))
        if name != "oslo_utils.netutils":
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            execute(module)
            module.get_my_ipv4 = lambda: "127.0.0.1"
            module.get_my_ipv6 = lambda: "::1"

        spec.loader.exec_module = exec_module
        return spec


sys.meta_path.insert(0, Finder)
