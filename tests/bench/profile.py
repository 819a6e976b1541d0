"""Shows where the archive spends its time, compared with the floor, which is plain SQL with no checks."""

import statistics
from collections import defaultdict
from functools import partial

from . import contenders
from .arena import Arena

_LOG = "SET GLOBAL log_output = 'TABLE', long_query_time = 0, slow_query_log = 1"
_BY_VERB = """SELECT LEFT(TRIM(sql_text), 6) verb, SUM(TIME_TO_SEC(query_time)) seconds
FROM mysql.slow_log WHERE db LIKE 'nova%' GROUP BY verb"""
_VERBS = {"SELECT": "Finding and checking rows", "INSERT": "Copying", "DELETE": "Deleting", "COMMIT": "Committing"}


def measure(field: Arena, repeats: int) -> None:
    ours = partial(contenders.ours, field.databases)
    # Use one worker, so that a statement's time includes little waiting for a CPU core.
    entrants = {"ours": partial(ours, options="workers=1"), "floor": partial(contenders.floor, field.databases)}
    seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _round in range(repeats):
        for name, contender in entrants.items():
            field.restore()
            field.server.query(_LOG)
            run = field.measure(contender)
            for row in field.server.query(_BY_VERB):
                if row["verb"] in _VERBS:
                    seconds[_VERBS[row["verb"]]][name].append(float(row["seconds"]))
            seconds["The server's CPU, InnoDB's purge included"][name].append(run.server_cpu)
            seconds["Ansible's and the module's CPU"][name].append(run.client_cpu)
            if name == "ours":
                seconds["A call with nothing to do"][name].append(field.measure(ours).seconds)
    print(f"\n{'Median seconds':<46}{'ours':>7}{'floor':>7}")
    for what, runs in seconds.items():
        print(f"  {what:<44}{''.join(f'{statistics.median(runs[name]):7.1f}' for name in entrants if runs[name])}")
