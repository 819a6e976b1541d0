import random

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.errors import CleanupError
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.merge import merge, remarks
from ansible_collections.stacktidy.cleanup.plugins.module_utils._steps.ages import Age, Ages

from tests.unit.role.plays import NOW, A, days_ago, plan


def test_default_never_overrides_a_plan():
    options = {"delete_volumes": True, "hold_down_hosts": False, "undecided": "preserve", "max_changes": 500}
    merged = merge(plan(purge=40, **options), {}, NOW)
    assert merged.settings == options
    assert merged.choices == []
    assert merged.ages["shadow_purge"] == Ages(Age(date=days_ago(41)))
    assert merged.only["volumes"] == [f"delete_volume:x:{A}"]


@pytest.mark.parametrize(
    ("key", "safe", "bold"),
    [
        *((key, False, True) for key in ("delete_volumes", "delete_ports", "include_unknown", "task_log")),
        *((key, False, True) for key in ("repair_live", "finish_deletes")),
        ("hold_down_hosts", True, False),
        ("undecided", "preserve", "report"),
        ("clock_skew", "1min", "2s"),
        ("exclude_instances", [A], []),
        ("preserve_ports", [A], []),
    ],
)
def test_what_destroys_less_wins_from_either_side(key, safe, bold):
    for planned, given, applied in ((safe, bold, "the plan"), (bold, safe, "the variable")):
        merged = merge(plan(**{key: planned}), {key: given}, NOW)
        assert merged.settings[key] == safe
        assert [(one.variable, one.applied) for one in merged.choices] == [(f"nova_cleanup_{key}", applied)]


def test_volume_that_may_no_longer_be_deleted_is_still_released():
    merged = merge(plan(delete_volumes=True), {"delete_volumes": False}, NOW)
    assert merged.only["volumes"] == [f"release_volume:x:{A}"]


def test_no_date_is_later_than_the_plan_or_a_variable_allows():
    rng = random.Random(1)
    for _ in range(300):
        audited, purge, age, moved = rng.randrange(99), rng.randrange(400), rng.randrange(400), rng.randrange(2) * 50
        edited = plan(audited, purge)
        edited.steps["shadow_purge"]["before"] = days_ago(audited + purge + moved)
        given = {f"{step}_older_than": f"{age}d" for step in ("sweep", "archive", "history", "purge")}
        ages = merge(edited, given, NOW).ages
        assert all(one.main.date == min(days_ago(age), edited.steps[name]["before"]) for name, one in ages.items())
        assert ages["archive"].discard == ages["shadow_purge"].main


def test_remarks_name_only_real_disagreements_and_an_old_plan():
    def said(audited, age):
        return " ".join(remarks(plan(audited), merge(plan(audited), {"purge_older_than": age}, NOW).choices, NOW))

    assert said(2, "90d") == ""
    assert "applied the variable for nova_cleanup_purge_older_than" in said(2, "365d")
    assert "applied the plan for nova_cleanup_purge_older_than" in said(2, "7d")
    assert "67 days old" in said(67, "90d")


@pytest.mark.parametrize(
    "options",
    [{"delete_volumes": "false"}, {"undecided": "yes"}, {"exclude_instances": ["web-1"]}, {"max_changes": True}],
)
def test_plan_with_a_wrong_option_is_refused(options):
    with pytest.raises(CleanupError, match=f"The plan's option {next(iter(options))}"):
        merge(plan(**options), {}, NOW)
