"""The sweeps fix side by side, while they are killed, their connections are cut, and answers are lost."""

import itertools
import random
import time
from collections import Counter

import pytest

from tests.lab.commands import module_result, passed, start_module
from tests.lab.config import SQL
from tests.lab.http_faults import failing
from tests.lab.sql_proxy import Fault, sql_proxy

ROUNDS, SERVERS, CUT_SHARE = 4, 12, 0.03
SWEEPS = {
    "shelved_volume_cleanup": ("cinder", "SELECT id, instance_uuid FROM cinder.volume_attachment WHERE NOT deleted"),
    "port_cleanup": ("neutron", "SELECT id, device_id FROM neutron.ports WHERE device_owner LIKE 'compute:%'"),
    "allocation_cleanup": ("placement", "SELECT DISTINCT consumer_id id, consumer_id FROM placement.allocations"),
}


def held(module):
    """Return each resource with its server, from the service's own table."""
    return {tuple(row.values()) for row in SQL.query(SWEEPS[module][1])}


def troubled_run(lab, module, journal, rng, seen, kill):
    size = journal.stat().st_size

    def hook(_statement):
        if rng.random() < CUT_SHARE:
            seen["cuts"] += 1
            return rng.choice([Fault.CUT_BEFORE, Fault.CUT_AFTER])
        return None

    trouble = failing(
        SWEEPS[module][0], "^(PUT|DELETE)", rng.choice([429, 503]), once=True, after_effect=rng.random() < 0.5
    )
    with sql_proxy(lambda: SQL.port, hook) as port, trouble:
        url = SQL.url("nova_cell1", port) + "&ssl_disabled=true"
        options = {**lab.defaults(module), "journal": journal, "cell_database_urls": {"cell1": url}}
        process = start_module(f"nova_{module}", options)
        while process.poll() is None and journal.stat().st_size == size:
            time.sleep(0.005)
        if kill:
            time.sleep(rng.uniform(0, 0.15))
            process.kill()
        output = process.communicate()
    if process.returncode >= 0:
        module_result(*output)
    seen["killed" if process.returncode < 0 else "ended"] += 1


@pytest.mark.extra
def test_only_leaks_go_each_is_journalled_first_and_the_next_run_finishes(lab, tmp_path, pytestconfig):
    rng, seen, journal = random.Random(pytestconfig.getoption("--seed")), Counter(), tmp_path / "journal.jsonl"
    journal.touch()
    for _ in range(3):
        lab.boot(lab.new_volume(), ports=[lab.new_port()])
    alive = {module: held(module) for module in SWEEPS}
    for _ in range(ROUNDS):
        for _ in range(SERVERS):
            lab.delete(lab.boot(lab.new_volume(), ports=[lab.new_port()]), leaking=["volumes", "ports", "allocations"])
        with lab.watched_backend():
            for module, kill in itertools.product(SWEEPS, (True, True, False)):
                before = held(module)
                troubled_run(lab, module, journal, rng, seen, kill)
                gone, text = before - held(module), journal.read_text()
                seen["freed"] += len(gone)
                assert alive[module] <= held(module)
                assert not [one for one in gone if f':{one[0]}:{one[1]}"' not in text]
            passed(lab.playbook("run", tmp_path, "--tags", "cloud"))
        assert {module: held(module) for module in SWEEPS} == alive
    print(seen)
    assert min(seen["killed"], seen["cuts"], seen["freed"]) >= ROUNDS
