from tests.unit.facts import ago, move, server, table


@table(
    ("own", "at_work"),
    {
        "idle": (server(), False),
        "waits for a confirm, however long": (server(vm_state="resized"), True),
        "has a task": (server(task="rebooting", updated=ago(23)), True),
        "is building": (server(vm_state="building", updated=ago(0)), True),
        "is stuck": (server(task="rebooting", updated=ago(25), unfinished=["reboot"]), False),
        "attaches a volume": (server(unfinished=["attach_volume"]), True),
        "has just arrived": (server(move("running", hours=0), host="b"), True),
        "arrived long ago": (server(move("running"), host="b"), False),
        "its source has just died": (server(move("running", hours=0)), False),
    },
)
def test_nova_is_at_work(own, at_work):
    assert own.at_work == at_work


def test_quiet_since_the_last_of_its_row_its_actions_and_its_moves():
    assert server(move("error", hours=7)).quiet_since == ago(7)
    assert server(updated=ago(300)).quiet_since == ago(200)
