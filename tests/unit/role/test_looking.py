"""The survey looks at the purges last, when it knows what the sweeps hold back."""

from dataclasses import replace
from types import SimpleNamespace

from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.looking import look_in_turn, options_to_look

from tests.unit.role.plays import A, calls_of, host


def test_purges_are_looked_at_last_and_without_the_servers_that_a_sweep_holds():
    given = {}

    def look(call, gate):
        given[call.step] = options_to_look(call, gate, check_mode=True)
        return replace(call, result={"complete": True, "held_instances": [A] if call.step == "ports" else []})

    look_in_turn(list(calls_of(host()).values()), SimpleNamespace(failures={}, wrong_clock=None), look)
    assert list(given)[-2:] == ["mapping_purge", "shadow_purge"]
    assert list(given).index("archive") < list(given).index("volumes")
    assert A in str(given["shadow_purge"].values)
