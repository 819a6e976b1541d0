from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.calls import make_calls
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.gate import Gate
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.group import Group
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.outcome import gather, unwritten_report
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.survey import Survey

from tests.unit.role.plays import NOW, host


def test_step_whose_task_never_ran_fails_the_report():
    group = Group([host(steps=["volumes", "shadow_purge"], ports=False, allocations=False, mapping_purge=False)])
    survey = Survey({"cells": [], "unreadable": []}, make_calls(group, None, NOW).calls)
    gathered = gather(group, survey, Gate(survey.calls, True, {}))
    report = unwritten_report(group, gathered, None).values
    assert report["problems"] == [
        "Step volumes had work on one, but its task did not run. Run again without skipping that task."
    ]
    assert "Nothing was purged, because step volumes did not finish" in gathered["notes"][0]
