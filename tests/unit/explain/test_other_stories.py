from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain import other_stories
from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.facts import (
    HostInventory,
    HostRows,
    ImageFacts,
    MigrationRow,
    NodeRow,
    PortFacts,
    ProviderUsage,
    ServiceRow,
    Use,
    VolumeFacts,
)
from ansible_collections.stacktidy.cleanup.plugins.module_utils._explain.words import NOT_READ, PLACEMENT, Owners

from tests.unit.facts import UUID, guest, host_list, hypervisors, port, table, volume

LISTED = {"id": "att", "volume_id": "vol", "instance": UUID, "status": "attached"}
USAGE = ProviderUsage("A", "a", {"VCPU": (1, 8)}, 1)


@table(
    ("facts", "servers", "reset"),
    {
        "attached": (VolumeFacts("vol", [(volume(), [LISTED])], {}, True), [UUID], False),
        "only Nova has it": (VolumeFacts("vol", [(volume(), [])], {"cell1": [Use(UUID, False)]}, True), [UUID], False),
        "nobody has it": (VolumeFacts("vol", [(volume(), [])], {"cell1": [Use(UUID, True)]}, True), [], True),
        "a cell is down": (VolumeFacts("vol", [(volume(), [])], {"cell1": NOT_READ}, False), [], False),
        "free": (VolumeFacts("vol", [(volume(status="available"), [])], {}, True), [], False),
        "gone": (VolumeFacts("vol", [], {}, True), [], False),
    },
)
def test_reset_of_a_volume_is_advised_only_if_nothing_anywhere_has_it(facts, servers, reset):
    chapter = other_stories.volume(facts, Owners())
    assert (chapter.servers, bool(chapter.hints)) == (servers, reset)


@table(
    ("own", "title", "servers"),
    {
        "a server's": (port(), f"is held by server {UUID}", [UUID]),
        "a router's": (port(device_owner="network:router", device_id="r"), "is held by network:router r", []),
        "free": (port(device_owner="", device_id=""), "has no server", []),
    },
)
def test_port(own, title, servers):
    chapter = other_stories.port(PortFacts("port", [(own, ["b"])], {}), Owners())
    assert (chapter.title, chapter.servers) == (f"Port port {title}.", servers)


def test_attachment_and_migration_lead_to_their_server():
    assert other_stories.attachment("att", [(LISTED, None)], Owners()).servers == [UUID]
    rows = {"cell1": [MigrationRow(True, UUID, "resize", "error", "a", None, None)]}
    assert other_stories.migration("m0", rows, []).servers == [UUID]


@table(
    ("services", "text"),
    {
        "down": (
            [ServiceRow(True, False, None, None), ServiceRow(False, True, None, None)],
            "is down, and disabled; compute node a;",
        ),
        "removed": (
            [ServiceRow(True, False, None, None)],
            "was deleted at an unknown time; compute node a, with no service;",
        ),
    },
)
def test_host(services, text):
    cells, lists = {"cell1": [HostRows(services, True, ["a"], 2, 1)]}, hypervisors(host_list("a", guest()))
    says = other_stories.host(HostInventory("a", cells, NOT_READ, [3], [USAGE], lists)).says
    assert text in says["Cell cell1"]
    assert says["Hypervisor"] == "guests that Nova created: 1, of which 1 are running; other guests: 0."


def test_snapshot_that_is_not_ready_leads_to_its_server():
    image = {"name": "backup", "size": 0, "owner": "shop", "created_at": None, "server": UUID}
    for status, servers in (("queued", [UUID]), ("active", [])):
        assert other_stories.image(ImageFacts("img", [{**image, "status": status}], []), Owners()).servers == servers


def test_provider():
    chapter = other_stories.provider("A", [USAGE], {"cell1": [NodeRow("a", True, None, None)]})
    assert chapter.title == "Provider a (A)."
    assert chapter.says[PLACEMENT] == "provider a (A) uses 1 of 8 VCPU. Consumers: 1."
