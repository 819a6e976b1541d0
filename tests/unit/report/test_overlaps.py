from ansible_collections.stacktidy.cleanup.plugins.module_utils._report.overlaps import each_once


def test_finding_of_two_steps_is_listed_once_and_a_released_fix_is_never_hidden():
    def finding(step, resource, action="report"):
        names = {"step": step, "resource": resource, "action": action, "kind": "k", "instance_uuid": "s"}
        return {**names, "evidence": "", "reason": step, "urgent": False}

    new, old = "allocation_repair", "allocations"
    given = [finding(new, "a"), finding(new, "b", "trim"), finding(new, "c")]
    given += [finding(old, "a"), finding(old, "b"), finding(old, "c", "remove"), finding(old, "d")]
    listed = [(one["resource"], one["step"], one["reason"]) for one in each_once(given)]
    assert listed == [("a", old, new), ("b", new, new), ("c", old, old), ("d", old, old), ("c", new, new)]
