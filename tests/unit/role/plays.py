"""Hosts, plans and gates for the tests of the role's decisions."""

from datetime import datetime, timedelta

from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.times import iso
from ansible_collections.stacktidy.cleanup.plugins.module_utils._report.plan import Plan
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.calls import make_calls
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.gate import Gate
from ansible_collections.stacktidy.cleanup.plugins.module_utils._role.group import Group, PlayHost
from ansible_collections.stacktidy.cleanup.plugins.module_utils._steps.table import STEPS

NOW = datetime(2025, 6, 1)

A, B, C = (f"aaaaaaaa-0000-4000-8000-00000000000{number}" for number in (1, 2, 3))

SWEEPS = [name for name, step in STEPS.items() if step.actions and not (step.only_reports({}) or step.purges)]

REQUESTS = {
    **dict.fromkeys(("server_repair", "migrations", "volume_repair", "allocation_repair"), "repair_live"),
    "stuck_servers": "finish_deletes",
}

COMPLETE = {"complete": True}


def days_ago(days):
    return iso(NOW - timedelta(days))


def host(name="one", steps=STEPS, identity=("c1",), **more):
    fields = {key: more.pop(key) for key in list(more) if key in PlayHost.__dataclass_fields__}
    settings = {key: value for key, value in {"purge_older_than": "90d", **more}.items() if value is not None}
    return PlayHost(name, iso(NOW), list(steps), settings, identity=identity and list(identity), **fields)


def calls_of(*members, plan=None, looking=False, bystanders=()):
    calls = make_calls(Group(list(members), bystanders=list(bystanders)), plan, NOW).calls
    return {(call.step, call.host): call for call in calls if call.only_looks == looking}


def gate(results, *members, every_cell_read=True):
    calls = calls_of(*(members or [host()]))
    done = {(step, "one"): result for step, result in results.items()}
    return Gate(list(calls.values()), every_cell_read, done), calls


def plan(audited=1, purge=90, **options):
    steps = {name: {"before": days_ago(audited), "discard_before": None, "only": []} for name in STEPS}
    steps["archive"].update(before=days_ago(audited + 30), discard_before=days_ago(audited + purge))
    steps["shadow_purge"].update(before=days_ago(audited + purge))
    steps["volumes"]["only"] = [f"delete_volume:x:{A}"]
    return Plan(days_ago(audited), options, steps)
