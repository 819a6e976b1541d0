"""An ML2 mechanism driver that binds every port but one named "unbindable", and has no dataplane."""

from typing import Any

from neutron.services.trunk.drivers.base import DriverBase
from neutron_lib.plugins.ml2 import api
from neutron_lib.services.qos.base import DriverBase as QosDriver


class Trunks(DriverBase):
    is_loaded = True


class BindAnything(api.MechanismDriver):
    connectivity = "l2"

    def initialize(self) -> None:
        self.trunks = Trunks("lab", ("ovs",), ("vlan",), can_trunk_bound_port=True)
        self.qos = QosDriver("lab", ["ovs"], ["normal"], {"minimum_bandwidth": {"min_kbps": {}}})

    def responsible_for_ports_allocation(self, context: Any) -> bool:
        return True

    def bind_port(self, context: Any) -> None:
        if context.current["name"] != "unbindable":
            context.set_binding(context.segments_to_bind[0][api.ID], "ovs", {"port_filter": True}, status="ACTIVE")
