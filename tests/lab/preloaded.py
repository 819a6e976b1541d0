"""Loads all that a module needs, once, in the process from which tests/lab/forked.py forks each run."""

import gc
import importlib
import sys

from keystoneauth1.loading import get_plugin_loader

from .commands import PLUGINS
from .paths import BUILD, ROOT

_PROXIES = ("compute.v2", "block_storage.v3", "network.v2", "placement.v1", "identity.v3")
_UTILS = ROOT / "plugins/module_utils"

sys.path.append(str(BUILD))
for _proxy in _PROXIES:
    importlib.import_module(f"openstack.{_proxy}._proxy")
for _file in sorted(_UTILS.rglob("*.py")):
    importlib.import_module(".".join((PLUGINS, "module_utils", *_file.relative_to(_UTILS).with_suffix("").parts)))
get_plugin_loader("password")
gc.freeze()


def start_afresh() -> None:
    """The time budget counts from the moment at which it was loaded."""
    importlib.import_module(f"{PLUGINS}.module_utils._base.budget").BUDGET.__init__()
