"""Calls Nova's own code. Each input line is a question in JSON, and each output line is the answer.

tests/lab/nova_itself.py starts this in the lab's virtual environment.
"""

import json
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import os_vif
from nova import config, context, objects
from nova.network import model, neutron
from nova.scheduler import utils
from nova.virt import netutils
from nova.virt.libvirt import vif

Json = dict[str, Any]

_ATTRIBUTES = "metadata system_metadata info_cache flavor keypairs vcpu_model pci_requests pci_devices tags"


def _plain(value: Any) -> Any:
    if hasattr(value, "obj_to_primitive"):
        return _plain(value.obj_to_primitive())
    if isinstance(value, dict):
        # Leave out Nova's list of changed fields, because it comes from a set and has no fixed order.
        return {key: _plain(item) for key, item in value.items() if key != "nova_object.changes"}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _attempt(load: Callable[[], object]) -> Any:
    try:
        return _plain(load())
    except Exception as error:
        return {"raises": f"{type(error).__name__}: {error}"}


def load(uuid: str, cell: str) -> Json:
    """Return everything that Nova's objects load for a server, or the errors that they raise."""
    admin = context.get_admin_context()
    loaded = {
        "mapping": _attempt(partial(objects.InstanceMapping.get_by_instance_uuid, admin, uuid)),
        "request_spec": _attempt(partial(objects.RequestSpec.get_by_instance_uuid, admin, uuid)),
        "group": _attempt(lambda: objects.InstanceGroup.get_by_instance_uuid(admin, uuid).uuid),
    }
    with context.target_cell(admin, objects.CellMapping.get_by_uuid(admin, cell)) as target:
        # When a host starts, it reads its evacuations, including the deleted ones.
        with_deleted = target.elevated(read_deleted="yes")
        loads: dict[str, Callable[[], object]] = {
            "instance": partial(objects.Instance.get_by_uuid, target, uuid, _ATTRIBUTES.split()),
            "block_devices": partial(objects.BlockDeviceMappingList.get_by_instance_uuid, target, uuid),
            "interfaces": partial(objects.VirtualInterfaceList.get_by_instance_uuid, target, uuid),
            "fault": partial(objects.InstanceFault.get_latest_for_instance, target, uuid),
            "actions": partial(objects.InstanceActionList.get_by_instance_uuid, target, uuid),
            "migrations": partial(objects.MigrationList.get_by_filters, with_deleted, {"instance_uuid": uuid}),
            "ec2_id": partial(objects.EC2InstanceMapping.get_by_uuid, target, uuid),
        }
        return {**loaded, **{name: _attempt(one) for name, one in loads.items()}}


def create(uuid: str, cell: str, deleted: bool) -> None:
    """Create a server with some history, through Nova's own objects."""
    admin, owner = context.get_admin_context(), {"project_id": "project", "user_id": "user"}
    flavor = objects.Flavor(id=1, flavorid="1", name="tiny", memory_mb=64, vcpus=1, extra_specs={})
    cell_mapping = objects.CellMapping.get_by_uuid(admin, cell)
    objects.InstanceMapping(
        admin, instance_uuid=uuid, cell_mapping=cell_mapping, queued_for_delete=deleted, **owner
    ).create()
    objects.RequestSpec(admin, instance_uuid=uuid, flavor=flavor, **owner).create()
    objects.InstanceGroup(admin, name=uuid, policy="affinity", members=[uuid], **owner).create()
    with context.target_cell(admin, cell_mapping) as target:
        instance = objects.Instance(target, uuid=uuid, flavor=flavor, vm_state="active", host="up", **owner)
        instance.metadata, instance.system_metadata = {"kept": "1", "removed": "2"}, {"one": "1", "two": "2"}
        instance.create()
        instance.metadata = {"kept": "1"}
        instance.save()
        for boot_index in range(3):
            types = {"source_type": "volume", "destination_type": "volume", "boot_index": boot_index}
            (disk := objects.BlockDeviceMapping(target, instance_uuid=uuid, **types)).create()
        disk.destroy()
        objects.VirtualInterface(target, instance_uuid=uuid, uuid=uuid, address=f"{cell}/{uuid}").create()
        objects.Migration(target, instance_uuid=uuid, migration_type="evacuation", status="done").create()
        objects.InstanceFault(target, instance_uuid=uuid, code=500, message="m", details="d", host="up").create()
        objects.InstanceAction.action_start(target, uuid, "create")
        objects.InstanceActionEvent.event_start(target, uuid, "compute__do_build_and_run_instance")
        objects.TagList.create(target, uuid, ["tag"])
        if deleted:
            instance.vm_state = "deleted"
            instance.save()
            instance.destroy()


def build_entry(port_id: str, preserve: bool) -> Any:
    """Return the entry that Nova's heal would put into the network info cache."""
    admin = context.get_admin_context()
    client = neutron.get_client(admin, admin=True)
    port = client.show_port(port_id)["port"]
    networks = [client.show_network(port["network_id"])["network"]]
    return neutron.API()._build_vif_model(admin, client, port, networks, [port_id] if preserve else [])


def network_data(entry: Json) -> Any:
    """Return what the metadata service and the config drive tell the guest about this port."""
    return netutils.get_network_metadata(model.NetworkInfo.hydrate([entry]))


def plug(entry: Json) -> str:
    """Return the guest's interface XML from os-vif and the libvirt VIF driver. They raise if they refuse the port."""
    flavor = objects.Flavor(vcpus=1, extra_specs={})
    instance = objects.Instance(uuid=entry["id"], flavor=flavor, system_metadata={})
    driver = vif.LibvirtGenericVIFDriver()
    interface = driver.get_config(instance, model.VIF.hydrate(entry), objects.ImageMeta.from_dict({}), flavor, "qemu")
    return str(interface.to_xml())


def resources(flavor: Json, image: Json, from_volume: bool, pins: bool) -> Json:
    """Return the resources that the scheduler asks Placement for."""
    spec = objects.RequestSpec(
        flavor=objects.Flavor(name="any", **flavor),
        image=objects.ImageMeta.from_dict({"properties": image}),
        is_bfv=from_volume,
    )
    return dict(utils.ResourceRequest.from_request_spec(spec, enable_pinning_translate=pins).merged_resources())


def main() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    objects.register_all()
    os.environ["OS_DEFAULT__TRANSPORT_URL"] = "fake:/"  # nothing here sends a message
    config.parse_args(sys.argv)
    warnings.simplefilter("ignore")
    os_vif.initialize()
    questions: dict[str, Any] = {
        question.__name__: question for question in (create, load, build_entry, network_data, plug, resources)
    }
    for line in sys.stdin:
        name, arguments = json.loads(line)
        try:
            answer = {"answer": questions[name](*arguments)}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer, default=str), file=answers, flush=True)


if __name__ == "__main__":
    main()
