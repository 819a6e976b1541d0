from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.instance import BUILDING, Instance
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.mappings.damaged_servers import (
    ServerRecords,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.mappings.rules import (
    BUILD_REQUEST,
    MAPPING,
    MARK,
    ROWS,
    SPEC,
    STATE,
    decide,
)

from tests.unit.facts import CELL, CELL0, OTHER_CELL, UUID, ago, deleted, live, mapping, outcome, table

REQUEST = {"created_at": "2024-01-01 00:00:00", "project_id": "shop"}
UNMAPPED, TWICE = live()._replace(mapping=None), live()._replace(live_cells=(CELL, OTHER_CELL))


def mapped(instance, **changes):
    return instance._replace(mapping=mapping(**changes))


@table(
    ("resource", "instance", "records", "expected"),
    {
        "healthy": (MAPPING, live(), {}, None),
        "no mapping": (MAPPING, UNMAPPED, {}, "repair_mapping"),
        "no cell": (MAPPING, mapped(live(), cell=None), {}, "repair_mapping"),
        "wrong cell": (MAPPING, mapped(live(), cell=OTHER_CELL), {"mapped_cell": 2}, "repair_mapping"),
        "mapped a moment ago": (MAPPING, UNMAPPED, {"mapped_cell": 1}, None),
        "still being scheduled": (
            MAPPING,
            live(vm_state="building", created_at=ago(0))._replace(mapping=None),
            {},
            None,
        ),
        "deleted": (MAPPING, deleted()._replace(mapping=None), {}, None),
        "deleted by its owner before it was mapped": (
            MAPPING,
            mapped(live(host=None, vm_state="building"), cell=None, queued_for_delete=True),
            {},
            "report unfinished_delete",
        ),
        "alive in two cells": (MAPPING, TWICE._replace(mapping=None), {}, "report duplicate_server"),
        "resizing between cells": (MAPPING, TWICE, {"hidden_somewhere": True, "busy": True}, None),
        "perhaps resizing between cells": (MAPPING, TWICE, {"hidden_somewhere": True, "undated": True}, None),
        "twin in cell0": (
            MAPPING,
            live()._replace(live_cells=(CELL0, CELL)),
            {"hidden_somewhere": True, "busy": True},
            "report duplicate_server",
        ),
        "hidden and alone": (MAPPING, live(hidden=True), {"hidden_somewhere": True}, "report duplicate_server"),
        "stale request": (BUILD_REQUEST, live(), {"build_request": REQUEST}, "drop_build_request"),
        "request of a twin": (BUILD_REQUEST, TWICE, {"build_request": REQUEST}, None),
        "request of a young build": (
            BUILD_REQUEST,
            live(vm_state="building", created_at=ago(0)),
            {"build_request": REQUEST},
            None,
        ),
        "request with no server": (
            BUILD_REQUEST,
            Instance(UUID, BUILDING),
            {"build_request": REQUEST},
            "report stuck_build_request",
        ),
        "request has gone": (BUILD_REQUEST, Instance(UUID, BUILDING), {}, None),
        "right mark": (MARK, live(), {}, None),
        "alive but marked": (MARK, mapped(live(), queued_for_delete=True), {}, "set_queued_for_delete"),
        "deleted but not marked": (MARK, mapped(deleted()), {}, "set_queued_for_delete"),
        "soft-deleted and marked": (MARK, mapped(live(vm_state="soft-delete"), queued_for_delete=True), {}, None),
        "marked for a delete under way": (MARK, mapped(live(task_state="deleting"), queued_for_delete=True), {}, None),
        "old copy in another cell": (MARK, mapped(deleted(), cell=OTHER_CELL), {}, None),
        "whole": (ROWS, live(), {}, None),
        "revived": (ROWS, live(), {"damaged_tables": ["instance_extra"]}, "report revived_server"),
        "root disk is marked": (ROWS, live(), {"damaged_tables": ["block_device_mapping"]}, "report revived_server"),
        "deleted is NULL": (STATE, live(), {"deleted_is_null": True}, "report half_deleted_server"),
        "deleting for days": (STATE, live(task_state="deleting"), {}, "report half_deleted_server"),
        "deleting now": (STATE, live(task_state="deleting"), {"busy": True}, None),
        "state says deleted": (STATE, live(vm_state="deleted"), {}, "report half_deleted_server"),
        "has a spec": (SPEC, live(), {}, None),
        "no spec": (SPEC, live(), {"has_spec": False}, "report lost_request_spec"),
        "over quota, so no spec": (
            SPEC,
            live(vm_state="error", host=None),
            {"has_spec": False, "launched": False},
            None,
        ),
        "share": ("share-id", deleted(), {"share_row": 3}, "report leaked_share"),
        "share of a live server": ("share-id", live(), {"share_row": 3}, None),
    },
)
def test_decision(resource, instance, records, expected):
    assert outcome(decide(resource, instance, ServerRecords(**records))) == expected
