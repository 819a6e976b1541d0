from pathlib import Path

import pytest
from ansible_collections.stacktidy.cleanup.plugins.plugin_utils._timer import budgets, reconcile


def test_timer_gets_what_destroys_less_and_absolute_paths():
    plain = {"purge_older_than": "400d", "shadow_purge": False, "workers": 4, "nova_config": ["a", "/b", "~/c"]}
    changes, notes = reconcile(plain, {"purge_older_than": "90d", "shadow_purge": True, "workers": 1}, Path("/here"))
    assert changes == {
        "nova_cleanup_purge_older_than": "400d",
        "nova_cleanup_shadow_purge": False,
        "nova_cleanup_nova_config": ["/here/a", "/b", "~/c"],
    }
    assert len(notes) == 3


@pytest.mark.parametrize(
    ("settings", "share"), [({}, "1200s"), ({"history_trim": True}, "900s"), ({"shadow_purge": False}, "1800s")]
)
def test_schedule_shares_its_budget_among_all_that_runs(settings, share):
    assert budgets(60, settings) == {"nova_cleanup_max_runtime": share, "nova_cleanup_sweep_max_runtime": share}
