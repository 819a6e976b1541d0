import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.sight import hidden


@pytest.mark.parametrize(
    ("sample", "shown", "missing"),
    [
        ({}, "", None),
        ({"one": "ab"}, "", "a"),
        ({"one": "ab"}, "b", None),
        ({"one": "a", "two": "b"}, "b", None),
        ({"one": "a", "two": "b", "three": "c"}, "a", "b"),
    ],
)
def test_service_must_show_something_of_at_least_half_of_the_projects(sample, shown, missing):
    assert hidden(sample, (), shown.__contains__) == hidden(sample, set(shown), lambda _id: None) == missing
