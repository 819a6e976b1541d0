import shlex

from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.subject import Subject
from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.command import (
    arguments,
    waivers,
    with_own_arguments,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._steps.table import STEPS
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.live.sightings import ask_the_hypervisors

from tests.unit.facts import UUID, table


def found(step, code=None, action="fix"):
    return {"step": step, "reason_code": code, "action": action}


@table(
    ("finding", "variables"),
    {
        "too recent": (found("ports", "too_recent"), ["sweep_older_than"]),
        "too recent, and never ours to fix": (found("ports", "too_recent", "report"), []),
        "unknown": (found("ports", "unknown"), ["include_unknown"]),
        "repair is off": (found("volume_repair", "not_asked"), ["repair_live"]),
        "delete is off": (found("stuck_servers", "not_asked"), ["finish_deletes"]),
        **{
            code: (found("ports", code), [])
            for code in ("guest_may_run", "guest_exists", "doubt", "excluded", "accepted")
        },
    },
)
def test_explain_overrides_ages_and_switches_but_never_a_hold(finding, variables):
    assert [waiver[0] for waiver in waivers([finding], ())] == variables
    assert waivers([finding], variables) == []


def test_command_has_the_subject_and_only_the_steps_that_fix_something():
    findings = [found("ports"), found("volume_repair"), found("volume_mismatches"), found("stuck_servers")]
    words = arguments(Subject("host", "a b"), findings, {"ports": False, "max_changes": 1}, {"repair_live": "true"}, 3)
    variables = ("repair_live=true", "ports=true", "max_changes=3")
    assert shlex.split(words) == [
        *("-e", '{"nova_cleanup_subject": "host:a b"}'),
        *(word for one in variables for word in ("-e", f"nova_cleanup_{one}")),
        "--tags",
        "ports,volume_repair",
    ]


def test_advice_to_ask_the_hypervisors_keeps_the_operators_arguments():
    reason = ask_the_hypervisors(UUID, "Why.")
    own = with_own_arguments({"command": reason.command, "reason": str(reason)}, "play -e @mine.yml")
    assert own["command"].startswith("play -e @mine.yml -i INVENTORY")
    assert own["reason"].endswith(own["command"])
    assert set(own["command"].partition("--tags ")[2].split(",")) <= STEPS.keys()
