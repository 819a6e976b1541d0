from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.reasons import Code
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.hosts.provider_trees import (
    ProviderTree,
    by_hand,
    why_kept,
)

from tests.unit.facts import BANDWIDTH, member, table


def child(*classes, traits=()):
    return member("child", "device", "A", classes, traits)


@table(
    ("members", "code"),
    {
        "alone": ([member()], None),
        "shares its disk": ([member(traits=["MISC_SHARES_VIA_AGGREGATE"])], Code.SHARING),
        "Neutron's child": ([member(), child(BANDWIDTH)], None),
        "Nova's vGPU": ([member(), child("VGPU")], None),
        "Nova's PCI device": ([member(), child("CUSTOM_PCI", traits=["COMPUTE_MANAGED_PCI_DEVICE"])], None),
        "Cyborg's vGPU": ([member(), child("VGPU", traits=["OWNER_CYBORG"])], Code.FOREIGN_CHILD),
        "somebody's FPGA": ([member(), child("FPGA")], Code.FOREIGN_CHILD),
    },
)
def test_tree_goes_only_if_all_of_it_can_be_made_again(members, code):
    found = why_kept(ProviderTree(members))
    assert (found and found.code) == code


def test_operator_hears_of_all_that_a_new_provider_will_lack():
    tree = [member(traits=["CUSTOM_FAST"], aggregates=["az", "other"]), child(BANDWIDTH)]
    assert len(list(by_hand(tree, ["az"]))) == 3
    assert list(by_hand([member(aggregates=["az"])], ["az"])) == []
