"""Fits oslo.utils and os-vif to the lab's network, and puts the lab's hypervisor driver where Nova looks for one.

The default of my_ip is computed at import, whatever the config file says, by connecting a UDP socket to a
documentation address. The patches are applied lazily, so that nothing is imported ahead of eventlet.
"""

import gc
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from typing import Any


def _use_loopback(module: Any) -> None:
    module.get_my_ipv4 = lambda: "127.0.0.1"
    module.get_my_ipv6 = lambda: "::1"


def _find_taps_in_sys(module: Any) -> None:
    """A real host's taps are in another network namespace than its nova-compute, but its /sys shows them."""
    module.PyRoute2.exists = lambda _self, device: Path("/sys/class/net", device).exists()


def _make_taps_first(module: Any) -> None:
    """Open vSwitch may open a new tap just before os-vif brings it up. It then writes the old flags back: down."""
    create_port = module.OvsPlugin._create_vif_port

    def with_tap(plugin: Any, vif: Any, name: str, *arguments: object, **options: object) -> None:
        profile = vif.port_profile
        if "create_tap" in profile and profile.create_tap and not module.ip_lib.exists(name):
            module.linux_net.create_tap(name, plugin._get_mtu(vif), vif.address)
        create_port(plugin, vif, name, *arguments, **options)

    module.OvsPlugin._create_vif_port = with_tap


def _report_soon(module: Any) -> None:
    """A test that restarts a host waits for the host's first heartbeat."""
    module.INITIAL_REPORTING_DELAY = 1


def _add_faults(module: Any) -> None:
    importlib.import_module("lab_requests").add_faults(module)


_PATCHES = {
    **dict.fromkeys(("nova.compute.manager", "nova.compute.resource_tracker", "nova.conductor.manager"), _add_faults),
    "nova.conductor.tasks.cross_cell_migrate": _add_faults,
    "oslo_utils.netutils": _use_loopback,
    "os_vif.internal.ip.linux.impl_pyroute2": _find_taps_in_sys,
    "vif_plug_ovs.ovs": _make_taps_first,
    "nova.servicegroup.api": _report_soon,
}


class Finder:
    @staticmethod
    def find_spec(name: str, path: Any, target: object = None) -> Any:
        if name == "nova.virt.lab":
            return importlib.util.spec_from_file_location(name, Path(__file__).with_name("lab_virt.py"))
        if name not in _PATCHES:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            execute(module)
            _PATCHES[name](module)

        spec.loader.exec_module = exec_module
        return spec


sys.meta_path.insert(0, Finder)
# At its default rate, the garbage collector takes a third of the time in which a service starts.
gc.set_threshold(50_000, 20, 100)
