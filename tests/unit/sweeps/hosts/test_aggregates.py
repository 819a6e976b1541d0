from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.hosts.aggregates import decide, missing_from
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.hosts.records import Aggregate, ComputeHost

from tests.unit.facts import node, service, table


def test_provider_joins_only_the_aggregates_that_it_lacks():
    host = ComputeHost(
        "a", service(), [node()], aggregates=[Aggregate("z1", "one", None), Aggregate("z2", "two", None)]
    )
    assert decide(host, missing_from(host, ["z1", "other"])).facts.details == {"provider": "A", "aggregates": ["z2"]}
    assert decide(host, missing_from(host, ["z1", "z2"])) is None


@table(
    "host",
    {
        "Ironic": ComputeHost("a", service(), [node(ironic=True)]),
        "two nodes": ComputeHost("a", service(), [node(), node(uuid="B")]),
        "no service": ComputeHost("a", None, [node()]),
    },
)
def test_host_whose_provider_nova_would_not_add(host):
    assert host.own_node is None
