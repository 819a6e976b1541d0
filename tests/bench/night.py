"""Times the role's database steps on a large archive: a night with nothing due, and one with a few servers."""

from datetime import UTC, datetime
from functools import partial

from tests.lab.commands import report
from tests.lab.processes import LabError

from . import contenders
from .arena import Arena, arena
from .timing import in_turns, playbook

_LIVE, _DUE = 5000, 50
_CUTOFF = datetime(2023, 6, 1, tzinfo=UTC)
"""The seed's servers were all created after this."""
_OWN = "instance_uuid IN (SELECT uuid FROM due)"
_SHADOWS = {
    "instances": "uuid IN (SELECT uuid FROM due)",
    "instance_id_mappings": "uuid IN (SELECT uuid FROM due)",
    "instance_actions_events": f"action_id IN (SELECT id FROM shadow_instance_actions WHERE {_OWN})",
    **dict.fromkeys(
        """instance_actions block_device_mapping instance_extra instance_faults instance_info_caches instance_metadata
        instance_system_metadata migrations virtual_interfaces""".split(),
        _OWN,
    ),
}
_EARLIER = ", ".join(f"{name} = {name} - INTERVAL 4 YEAR" for name in ("created_at", "updated_at", "deleted_at"))


def _run(field: Arena, *, due: int) -> None:
    age, folder = f"{(datetime.now(UTC) - _CUTOFF).days}d", field.server.folder / "state"
    ages = {"purge_older_than": age, "archive_older_than": "30d" if due else age}
    playbook("run", {"nova_config": field.databases.config, "cloud_steps": False, "state_dir": folder, **ages})
    if ((totals := report(folder)["totals"])["archived_instances"], totals["purged_instances"]) != (due, due):
        raise LabError(f"The run should have archived and purged {due} servers: {totals}")


def _nova_manage(field: Arena) -> None:
    contenders.nova_manage(field.databases, "34")
    field.databases.run_manage("db", "purge", "--all-cells", "--before", f"{_CUTOFF:%Y-%m-%d}")


def _prepare(field: Arena, archived: int) -> None:
    """Keep one state with nothing due, and one with some servers to archive and as many to purge."""
    query = partial(field.server.query, database="nova_cell1")
    kept = query(f"SELECT uuid FROM instances WHERE deleted <> 0 ORDER BY id DESC LIMIT {_DUE}")
    contenders.ours(field.databases, options=f"exclude_instances={','.join(row['uuid'] for row in kept)}")
    field.keep("archived")
    pick = f"SELECT uuid FROM shadow_instances ORDER BY CRC32(uuid) LIMIT {_DUE}"
    updates = "".join(f"UPDATE shadow_{table} SET {_EARLIER} WHERE {where};" for table, where in _SHADOWS.items())
    query(f"CREATE TEMPORARY TABLE due (PRIMARY KEY (uuid)) {pick}; {updates}")
    field.keep("due")
    field.restore("archived")
    # The worst case: every server lived so long that its actions look old enough to purge.
    query("".join(f"UPDATE shadow_instance_{table} SET {_EARLIER};" for table in ("actions", "actions_events")))
    field.keep("idle")
    if field.server.value("SELECT COUNT(*) FROM nova_cell1.shadow_instances") != archived:
        raise LabError("The archive did not do all its work.")


def _what_it_reads(field: Arena, archived: int) -> None:
    server = field.server
    server.query("SET GLOBAL log_output = 'TABLE', GLOBAL long_query_time = 0, GLOBAL slow_query_log = 1")
    _run(field, due=0)
    server.query("SET GLOBAL slow_query_log = 0")
    (row,) = server.query("SELECT SUM(rows_sent) sent, MAX(rows_examined) most FROM mysql.slow_log")
    print(f"  It fetches {row['sent'] / archived:.2f} rows for each archived server.")
    print(f"  No statement examines more than {row['most']:,} rows.")


def measure(sizes: tuple[int, int], repeats: int) -> None:
    idle = []
    for archived in sizes:
        total = archived + _DUE + _LIVE
        with arena(total, 1 - _LIVE / total) as field:
            _prepare(field, archived)
            print(f"\n{archived:,} archived servers, and {_LIVE:,} live ones")
            field.restore("idle")
            idle += in_turns({"a run with nothing due": partial(_run, field, due=0)}, repeats)
            _what_it_reads(field, archived)
            both = {
                f"a run with {_DUE} due": partial(_run, field, due=_DUE),
                "nova-manage 34": partial(_nova_manage, field),
            }
            ours, theirs = in_turns(both, repeats, partial(field.restore, "due"))
            print(f"  That is {ours / theirs:.2f} times the time of nova-manage's archive and purge.")
    print(f"With nothing due, the large archive takes {idle[1] / idle[0]:.2f} times as long as the small one.")
