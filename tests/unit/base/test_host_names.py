import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.host_names import is_host


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [("Node1", "node1.a", True), ("node1.a", "node1.b", False), ("node1", "node10", False), (None, None, False)],
)
def test_short_and_long_names_of_a_host(one, other, same):
    assert is_host(one, other) == is_host(other, one) == same
