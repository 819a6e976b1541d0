import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.commands import as_arguments


@pytest.mark.parametrize(
    ("value", "template", "expected"),
    [
        (["a", "b"], False, "x=a,b"),
        ("a b", False, '{"x": "a b"}'),
        ([], False, '{"x": []}'),
        (["a", 'b"{{ c }}'], False, r"""{"x": ["a", !unsafe "b\"{{ c }}"]}"""),
        ("{{ c }}", True, '{"x": "{{ c }}"}'),
    ],
)
def test_text_stays_text_unless_the_operator_typed_a_template(value, template, expected):
    assert as_arguments("x", value, template=template) == ["-e", expected]
