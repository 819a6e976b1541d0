from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.guest_rule import ANY_HOST
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.named_hosts import KnownHosts, hosts_to_clear

from tests.unit.facts import HELD, deleted, hypervisors, silent, table, unknown

KNOWN = KnownHosts(["a", "b"], ["c"], hypervisors(), {"node-b": ["b"]})


@table(
    ("instance", "in_use", "spare", "hosts"),
    {
        "its own host": (deleted(), ["a"], [], set()),
        "another host": (deleted(), ["B.org"], [], {"b"}),
        "another host's node": (deleted(), ["node-b"], [], {"b"}),
        "a spare on a host that is up": (deleted(), [], ["b"], set()),
        "a spare on a host that is down": (deleted(), [], ["c"], {"c"}),
        "the last host of a shelved server": (deleted(host=None), ["b"], [], set()),
        "no row": (unknown(), ["a"], [], {"a"}),
        "no row, and no host is named": (unknown(), [None], [], {ANY_HOST}),
        "a host that is gone": (unknown(), ["gone"], [], set()),
        "held on its own host too": (deleted()._replace(hold=HELD), ["b"], [], {"a", "b"}),
    },
)
def test_hosts_to_clear(instance, in_use, spare, hosts):
    assert hosts_to_clear(instance, in_use, spare, KNOWN) == hosts


def test_host_that_did_not_answer_counts_as_away():
    assert hosts_to_clear(deleted(), [], ["b"], KNOWN._replace(hypervisors=hypervisors(silent("b")))) == {"b"}
