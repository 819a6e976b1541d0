import json
import shlex

from ansible_collections.stacktidy.cleanup.plugins.module_utils._cloud.ports import HOST, freed

from tests.unit.facts import CURL, port


def test_freed_port_loses_its_server_and_the_dns_name_that_nova_gave_it():
    assert freed(port()) == {"device_id": "", "device_owner": "", HOST: None}
    assert freed(port(dns_name="web"))["dns_name"] == ""


def test_new_binding_keeps_the_ports_type_and_profile_but_not_the_mark_of_a_move():
    cached = {"vnic_type": "direct", "profile": {"pci_slot": "1", "migrating_to": "b"}}
    delete, create = CURL.bind_again(port(), [], ["b"], "a", cached).split("; ")
    assert shlex.split(delete)[-2:] == ["DELETE", "http://neutron/v2.0/ports/port/bindings/b"]
    assert json.loads(shlex.split(create)[-2])["binding"] == {
        "host": "a",
        "vnic_type": "direct",
        "profile": {"pci_slot": "1"},
    }


def test_only_the_mark_of_a_move_leaves_the_profile():
    marked = port(profile={"migrating_to": "b", "trusted": True})
    assert json.loads(shlex.split(CURL.clear_migrating_to(marked))[-2]) == {
        "port": {"binding:profile": {"trusted": True}}
    }
