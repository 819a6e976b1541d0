"""Imitates Nova while the archive runs: a writer updates live instances and creates new ones."""

import random
import statistics
import threading
import time
import uuid
from collections.abc import Callable

import pymysql

from tests.lab.sql_server import SqlServer

_PAUSE_SECONDS = 0.01
_UPDATE = """BEGIN; UPDATE instances SET progress = progress + 1 WHERE uuid = %(old)s;
UPDATE instance_system_metadata SET value = %(new)s WHERE instance_uuid = %(old)s;
INSERT INTO instance_actions (instance_uuid, deleted) VALUES (%(old)s, 0); COMMIT"""
_CREATE = """BEGIN; INSERT INTO instances (uuid, deleted) VALUES (%(new)s, 0);
INSERT INTO instance_extra (instance_uuid, deleted) VALUES (%(new)s, 0);
INSERT INTO nova_api.instance_mappings (instance_uuid, project_id) VALUES (%(new)s, 'p'); COMMIT"""


def beside(server: SqlServer, work: Callable[[], object]) -> str:
    """Run the writer during `work`, and describe the result.

    It accepts no lock wait, so any wait or deadlock is an error.
    """
    live = [row["uuid"] for row in server.query("SELECT uuid FROM nova_cell1.instances WHERE deleted = 0")]
    rng, done = random.Random(1), threading.Event()
    latencies: list[float] = []
    errors: list[pymysql.Error] = []

    def write() -> None:
        with server.connect("nova_cell1") as connection, connection.cursor() as cursor:
            cursor.execute("SET innodb_lock_wait_timeout = 0")
            while not done.wait(_PAUSE_SECONDS):
                began = time.monotonic()
                try:
                    cursor.execute(rng.choice([_UPDATE, _CREATE]), {"old": rng.choice(live), "new": str(uuid.uuid4())})
                    while cursor.nextset():
                        pass
                except pymysql.Error as error:
                    errors.append(error)
                    connection.rollback()
                latencies.append(1000 * (time.monotonic() - began))

    thread = threading.Thread(target=write)
    thread.start()
    try:
        work()
    finally:
        done.set()
        thread.join()
    p99 = statistics.quantiles(latencies, n=100)[98]
    return f"p99 {p99:.1f} ms, worst {max(latencies):.0f} ms, {len(errors)} errors in {len(latencies)} transactions"
