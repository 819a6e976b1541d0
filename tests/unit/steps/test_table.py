from ansible_collections.stacktidy.cleanup.plugins.module_utils._steps.table import PLACE, STEPS, chosen_steps

from tests.unit.role.plays import SWEEPS


def test_every_sweep_that_changes_something_comes_before_the_archive_and_the_purges():
    assert {"mapping_repair", "port_preserve", "volumes", "ports", "allocations"} <= set(SWEEPS)
    archive = PLACE["archive"]
    assert [step.name for step in STEPS.values() if PLACE[step.name] > archive] == [
        "history_trim",
        "mapping_purge",
        "shadow_purge",
    ]


def test_step_that_is_part_of_another_is_not_picked_alone_in_a_run():
    assert chosen_steps(["volume_mismatches"], {}) == []
    assert chosen_steps(["volume_mismatches"], {"audit": True}) == ["volume_mismatches"]
