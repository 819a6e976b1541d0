from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain import health
from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.facts import Condition, PastAction, ServerRow
from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.words import NOT_READ, Chapter

from tests.unit.facts import CELL, UUID, ago, table

ROW = ServerRow(CELL, False, "web", "shop", "u", "a", "active", None, 0, ago(900), None)
WELL = Condition(1, None, True, True, [PastAction("create", ago(900), False, 1, 1)])


def told(condition=WELL, **changes):
    chapter = Chapter()
    health.add(chapter, UUID, ROW._replace(**changes), condition if condition == NOT_READ else [condition])
    return chapter


@table(
    ("chapter", "trouble"),
    {
        "active": (told(), None),
        "stopped": (told(WELL._replace(power_state=4), vm_state="stopped"), None),
        "shelved": (told(vm_state="shelved_offloaded", host=None), None),
        "error": (told(vm_state="error"), "is in ERROR."),
        "error, history unread": (told(NOT_READ, vm_state="error"), "is in ERROR."),
        "failed build": (told(WELL._replace(launched=False), vm_state="error", host=None), "its build failed"),
        "task": (told(task_state="rebooting"), "still rebooting"),
        "building": (told(vm_state="building", host=None), "still building"),
        "no host": (told(host=None), "on no host"),
        "no service": (told(WELL._replace(host_is_up=None)), "has no compute service"),
        "host down": (told(WELL._replace(host_is_up=False)), "is down"),
        "guest crashed": (told(WELL._replace(power_state=6)), "was not running"),
        "last action failed": (told(WELL._replace(actions=[PastAction("resize", None, True, 1, 1)])), "failed: resize"),
    },
)
def test_server_is_healthy_only_if_nothing_is_plainly_wrong(chapter, trouble):
    assert [trouble in one.text for one in chapter.troubles] == ([True] if trouble else [])


def test_only_a_server_that_never_ran_is_offered_for_deletion():
    assert [one.command for one in told(vm_state="error", host=None).troubles] == [None]


def test_each_action_has_its_result_and_the_fault_stays_on_one_line():
    results = {
        "FAILED": (True, 1, 1),
        "not finished": (False, 2, 1),
        "succeeded": (False, 1, 1),
        "no result": (False, 0, 0),
    }
    actions = [PastAction("stop", None, *result) for result in results.values()]
    says = told(WELL._replace(actions=actions, fault=(None, "No valid\nhost"))).says
    assert [text.rpartition(", ")[2].rstrip(".") for text in says["Last actions"].split("; ")] == list(results)
    assert says["Nova's last fault"].startswith("'No valid host'")
