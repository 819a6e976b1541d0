import json

from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.servers.specs import SpecFacts, decide

from tests.unit.facts import (
    extra,
    flavor,
    move,
    offloaded,
    outcome,
    server,
    table,
)

REBUILT, REFUSED, BLOCKING = "rebuild_request_spec", "report lost_request_spec", "report blocking_request_spec"
DATA, ZONES = "nova_object.data", {"east": {"a"}, "west": {"b"}}


def decided(spec=None, subject=None, keys=None, **changes):
    text = spec if spec is None or isinstance(spec, str) else json.dumps({DATA: {"flavor": flavor(), **spec}})
    return decide(SpecFacts(subject or server(), text, extra(), keys or {}, zones=ZONES)._replace(**changes))


def built(**changes):
    return json.loads(decided(**changes).writes.spec.after["spec"])[DATA]


@table(
    ("found", "expected"),
    {
        "lost": (decided(), REBUILT),
        "simple NUMA": (decided(extra=extra(numa_topology='{"cpu_policy": null, "pagesize": null}')), REBUILT),
        "pinned CPUs": (decided(extra=extra(numa_topology='{"cpu_policy": "dedicated"}')), REFUSED),
        "huge pages": (decided(extra=extra(numa_topology='{"pagesize": 2048}')), REFUSED),
        "PCI requests": (decided(extra=extra(pci_requests='[{"count": 1}]')), REFUSED),
        "a device profile": (
            decided(extra=extra(flavors=json.dumps({"cur": flavor(**{"accel:device_profile": "x"})}))),
            REFUSED,
        ),
        "a key that is a list": (decided(keys={"image_hw_numa_cpus.0": "0"}), REFUSED),
        "a damaged flavor": (decided(extra=extra(flavors="{")), REFUSED),
        "an open migration": (decided(subject=server(move("preparing"))), REFUSED),
        "a build request": (decided(has_build_request=True), REFUSED),
        "over quota, so it never had one": (decided(subject=server(host=None, vm_state="error", launched=None)), None),
        "its own zone": (decided({"availability_zone": "east"}), None),
        "another zone": (decided({"availability_zone": "west"}), BLOCKING),
        "the default zone": (decided({"availability_zone": "nova"}, server(host="c")), None),
        "a zone that was renamed": (decided({"availability_zone": "old"}), BLOCKING),
        "no zone": (decided({"availability_zone": None}), None),
        "another zone, while shelved": (decided({"availability_zone": "west"}, offloaded()), None),
        "its group": (decided({"instance_group": {DATA: {}}}, group="g"), None),
        "a member with no group in its spec": (decided({"instance_group": None}, group="g"), BLOCKING),
        "a spec that cannot be read is never replaced": (decided("{", group="g"), None),
    },
)
def test_decision(found, expected):
    assert outcome(found) == expected


def test_spec_has_the_zone_and_the_group():
    spec = built(group="g")
    assert (spec["availability_zone"], spec["scheduler_hints"]) == ("east", {"group": ["g"]})
    assert spec["instance_group"][DATA] == {"uuid": "g"}


def test_image_properties_are_translated():
    keys = {"trait:X": "required", "trait:Y": "other", "architecture": "ppc", "vm_mode": "xen", "hw_vm_mode": "hvm"}
    image = built(keys={f"image_{key}": value for key, value in {**keys, "note": "n", "min_disk": "3"}.items()})[
        "image"
    ][DATA]
    assert image["properties"][DATA] == {"traits_required": ["X"], "hw_architecture": "ppc", "hw_vm_mode": "hvm"}
    assert image["min_disk"] == 3


def test_property_that_libvirt_has_stored_as_null_is_left_out():
    image = built(keys={"image_hw_input_bus": "", "image_hw_disk_bus": "virtio"})["image"][DATA]
    assert image["properties"][DATA] == {"hw_disk_bus": "virtio"}
