import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.reasons import Code, Reason
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.compute_services import Hosts
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.servers.rules import (
    LastFailure,
    Stuck,
    decide,
    of_deleted_project,
)

from tests.unit.facts import ago, live, outcome, server, table

HOSTS = Hosts(frozenset("a"), frozenset("b"), frozenset("a"))
FAILURE = LastFailure(ago(100), "Neutron is down")


def failed(**changes):
    return Stuck(server(**{"vm_state": "error", "last_action": "delete", **changes}), HOSTS, FAILURE)


@table(
    ("stuck", "expected"),
    {
        "delete has failed": (failed(), "finish_delete"),
        "something else has failed": (failed(last_action="rebuild"), None),
        "it was made active again": (failed(vm_state="active"), None),
        "the delete has not failed": (failed()._replace(failure=LastFailure(None, None)), None),
        "locked": (failed(locked=True), "finish_delete: locked"),
        "in use again": (failed(updated=ago(5)), "finish_delete: taken_back"),
        "changed, but not running": (failed(updated=ago(5), running=False), "finish_delete"),
        "would harm a port": (failed()._replace(harm=Reason(Code.PORT_REUSED, "No.")), "finish_delete: port_reused"),
        "held": (failed()._replace(protected="it is held"), "finish_delete: excluded"),
        "stuck in its delete": (failed(task="deleting"), "report stuck_server"),
    },
)
def test_delete_is_repeated_only_if_nobody_wants_the_server(stuck, expected):
    assert outcome(decide(stuck)) == expected


@pytest.mark.parametrize(("host", "state"), [("a", "up"), ("b", "down"), ("c", "gone"), (None, None)])
def test_state_of_a_stuck_servers_host(host, state):
    assert decide(failed(task="rebooting", host=host, last_action=None)).facts.details["host_state"] == state


def test_server_of_a_deleted_project_is_only_reported():
    found = of_deleted_project(live(), {"v2", "v1"}, ())
    assert outcome(found) == "report deleted_project"
    assert found.facts.details["volume_ids"] == ["v1", "v2"]
