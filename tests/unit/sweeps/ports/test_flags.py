from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.network_cache import FLAG
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.ports.flags import (
    Evidence,
    LivePort,
    decide,
    evidence,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.ports.origin import Origin

from tests.unit.facts import CURL, UUID, outcome, port, row, table

USERS = Evidence("time", "it is older")
UNCLEAR = Evidence("undecided", "who knows")
PLAIN = LivePort(row(), UUID, port(), CURL, [{"id": "port", FLAG: False}], evidence=USERS)
UNCACHED = {"entries": []}


@table(
    ("changes", "expected"),
    {
        "flag is lost": ({}, "preserve_port"),
        "flag is set": ({"entries": [{"id": "port", FLAG: True}]}, None),
        "Nova's own port": ({"evidence": None}, None),
        "in doubt": ({"evidence": UNCLEAR}, "preserve_port: undecided"),
        "busy": ({"busy_with": "migrating"}, "preserve_port: busy"),
        "damaged cache": ({"entries": None}, "report damaged_cache"),
        "cache is marked deleted": ({"cache_is_deleted": True}, "report damaged_cache"),
        "entry is lost": (UNCACHED, "restore_port"),
        "entry is lost while busy": ({**UNCACHED, "busy_with": "attach_interface"}, "restore_port: busy"),
        "still building": ({**UNCACHED, "busy_with": "building"}, None),
        "still being set up": ({**UNCACHED, "port": port(device_owner="")}, None),
        "never attached": ({**UNCACHED, "was_plugged": False}, "report unplugged_port"),
        "being attached": ({**UNCACHED, "was_plugged": False, "busy_with": "attach_interface"}, None),
        "another project's": ({**UNCACHED, "port": port(project_id="other")}, "report unplugged_port"),
        "binding has failed": ({**UNCACHED, "port": port(vif_type="binding_failed")}, "report unplugged_port"),
        "bound to another host": ({**UNCACHED, "port": port(host_id="b")}, "report unplugged_port"),
        "bound to its bare-metal node": ({**UNCACHED, "row": row(node="N"), "port": port(host_id="n")}, "restore_port"),
        "shelved": (
            {
                **UNCACHED,
                "row": row(host=None, vm_state="shelved_offloaded"),
                "port": port(host_id="", vif_type="unbound"),
            },
            "restore_port",
        ),
    },
)
def test_decision(changes, expected):
    assert outcome(decide(PLAIN._replace(**changes), preserve_undecided=False)) == expected


def test_operator_can_decide_for_all_ports_in_doubt():
    assert outcome(decide(PLAIN._replace(evidence=UNCLEAR), preserve_undecided=True)) == "preserve_port"


@table(
    ("changes", "urgent", "flag"),
    {
        "the user's": ({}, True, True),
        "Nova's": ({"evidence": None}, True, False),
        "shelved": ({"row": row(vm_state="shelved_offloaded")}, False, True),
    },
)
def test_lost_entry_is_urgent_while_the_server_has_a_guest(changes, urgent, flag):
    facts = decide(PLAIN._replace(**UNCACHED, **changes), preserve_undecided=False).facts
    assert (facts.urgent, facts.details) == (urgent, {FLAG: flag})


@table(
    ("own", "origin", "known", "source"),
    {
        "listed": (port(), Origin.NOVA, {"listed": True}, "ports"),
        "in the ledger": (port(), Origin.NOVA, {"in_ledger": True}, "ledger"),
        "older than its server": (port(), Origin.USER, {}, "time"),
        "in doubt": (port(), Origin.DOUBT, {}, "undecided"),
        "in doubt, with a name": (port(name="db"), Origin.DOUBT, {}, "marks"),
        "in doubt, with a description": (port(description="db"), Origin.DOUBT, {}, "marks"),
        "in doubt, with a tag": (port(tags=["db"]), Origin.DOUBT, {}, "marks"),
        "named afterwards": (port(name="db"), Origin.LIKELY_NOVA, {}, None),
    },
)
def test_evidence(own, origin, known, source):
    found = evidence(own, origin, **{"listed": False, "in_ledger": False, **known})
    assert (found and found.source) == source
