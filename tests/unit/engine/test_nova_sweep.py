"""A sweep that destroys cannot be written without a switch and the holds."""

from dataclasses import replace

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.options import Option
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.nova_sweep import ServerSweep
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.sweep import Step
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.verdict import Action, Facts
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.exclusions import (
    EXCLUSIONS,
    Exclusions,
    Protection,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.ports.cleanup import PortCleanup

from tests.unit.facts import deleted, table

BURN = Action("burn", destroys=True, undo_note=None, loses=None)
SWITCH = Option("burn_it", "bool", False, safer=min)


def declare(switch, *options):
    step = Step("junk", "junk", "Burn junk", (BURN,), ("junk",), False, options=options, destroy_switch=switch)
    return type("Junk", (ServerSweep,), {"step": step})


@table(
    ("switch", "others"),
    {
        "no switch": (None, EXCLUSIONS),
        "on by default": (replace(SWITCH, default=True), EXCLUSIONS),
        "a plan would not store it": (replace(SWITCH, safer=None), EXCLUSIONS),
        "no holds": (SWITCH, ()),
    },
)
def test_sweep_that_could_destroy_unasked_or_in_spite_of_a_hold_is_refused(switch, others):
    assert declare(SWITCH, SWITCH, *EXCLUSIONS)
    with pytest.raises(TypeError, match="destroys"):
        declare(switch, switch, *others)


def test_each_sweep_spares_a_held_project_whoever_owns_the_resource():
    sweep = object.__new__(PortCleanup)
    sweep.protection = Protection(SWITCH, Exclusions({}, {"legal"}, []), None)
    for owners, held in ((("shop", "shop"), False), (("legal", "shop"), True), (("shop", "legal"), True)):
        facts = Facts("leaked_port", "", None, project_id=owners[1])
        assert bool(sweep.why_not_destroy(deleted(project_id=owners[0]), facts)) == held
