"""Kills the modules and cuts their connections, many times in a row."""

import itertools
import random

import pytest

from tests.database.invariants import Backlog
from tests.lab.processes import wait_for
from tests.lab.sql_proxy import Fault

pytestmark = pytest.mark.extra

ROUNDS = 40


def harassed(nova, rng, module, **options):
    """Run a module while its connections to both databases are cut at random.

    The module is killed at a random statement, unless it ends first.
    """
    counter, last = itertools.count(), rng.randrange(30, 250)

    def hook(statement):
        if next(counter) == last:
            process.kill()
        cuts = rng.random() < (0.2 if statement == "COMMIT" else 0.02) and not statement.startswith(("SHOW", "SET"))
        return rng.choice([Fault.CUT_BEFORE, Fault.CUT_AFTER]) if cuts else None

    with nova.through_proxy(hook) as cell, nova.through_proxy(hook, "api") as api:
        budget = rng.choice(["0", "1h"])
        process = nova.start(module, batch_size=rng.choice([3, 20]), max_runtime=budget, **options, **cell, **api)
        process.communicate()
    wait_for(lambda: not nova.sql("SELECT 1 FROM information_schema.innodb_trx"), "the rollback")
    return process.returncode == -9


@pytest.mark.parametrize("seed", range(2))
def test_no_row_is_lost_and_no_tree_split(nova, seed):
    rng, backlog, kills = random.Random(seed), Backlog(nova, 3000), 0
    for _ in range(ROUNDS):
        kills += harassed(nova, rng, "archive_deleted")
        backlog.assert_intact()
    backlog.assert_rerun_finishes()
    for _ in range(ROUNDS // 2):
        kills += harassed(nova, rng, "shadow_purge")
        backlog.assert_trees_whole()
    assert nova.run("shadow_purge")["complete"]
    assert not [table for table in nova.snapshot() if ".shadow_" in table]

    def history():
        tables = ("instance_actions", "instance_actions_events", "instance_faults")
        return [
            sorted(row["id"] for t in (table, f"shadow_{table}") for row in nova.sql(f"SELECT id FROM {t}"))
            for table in tables
        ]

    for _ in range(ROUNDS // 4):
        nova.sql(
            "INSERT INTO instance_faults (instance_uuid, code, deleted, created_at) "
            "SELECT uuid, 500, 0, '2020-01-01' FROM instances LIMIT 100"
        )
        before = history()
        kills += harassed(nova, rng, "history_trim", keep=1)
        assert history() == before
    assert kills > ROUNDS
