"""Provides a seeded database that can be restored to its first state, and measures one tool on it."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tests.lab.nova_databases import NovaDatabases
from tests.lab.processes import run
from tests.lab.seed import seed
from tests.lab.sql_server import scratch_server

# Commits are durable, as in production. The data fits the buffer pool, and there is no binary log.
_OPTIONS = ("--innodb-buffer-pool-size=8G", "--innodb-log-file-size=1G", "--innodb-buffer-pool-load-at-startup=0")
_POLL_SECONDS = 0.05
_SAMPLE_SECONDS = 0.12  # the server updates its transaction list only if nobody has read it for 0.1 s


@dataclass(frozen=True)
class Measurement:
    seconds: float
    settled: float
    """Until InnoDB has purged the deleted rows too. One large transaction leaves much of that for later."""
    server_cpu: float
    """Up to `settled`."""
    client_cpu: float
    statements: int
    longest_transaction: float
    """Sampled on the server, so up to one sampling interval too long."""
    checksums: dict[str, int]


class Arena:
    def __init__(self, databases: NovaDatabases, instances: int, deleted: float) -> None:
        self.databases = databases
        self.server = databases.server
        databases.create()
        seed(self.server, "cell1", instances, deleted)
        # nova-manage 27 does not copy these newer columns. Clear them, so that its result can be compared with ours.
        self.server.query(
            "UPDATE instances SET compute_id = NULL WHERE deleted <> 0; UPDATE migrations SET dest_compute_id = NULL",
            database="nova_cell1",
        )
        self.keep("seeded")

    def keep(self, name: str) -> None:
        self.server.query("SET GLOBAL innodb_fast_shutdown = 0")
        self.server.stop(grace=600)
        run(["cp", "-a", self.server.folder / "data", self.server.folder / name])
        self.server.start()

    def restore(self, name: str = "seeded") -> None:
        self.server.stop(grace=0)
        shutil.rmtree(self.server.folder / "data")
        run(["cp", "-a", self.server.folder / name, self.server.folder / "data"])
        run(["sync"])
        self.server.start()
        self.databases.checksums()  # this warms the buffer pool

    def measure(self, contender: Callable[[], object]) -> Measurement:
        with self._watching() as (seen, samples):
            (server_cpu, client_cpu), before, began = self._cpu(), self._statements(), time.monotonic()
            contender()
            seconds, statements = time.monotonic() - began, self._statements() - before - len(samples)
            while self._status("Innodb_history_list_length"):
                time.sleep(_POLL_SECONDS)
            settled, after = time.monotonic() - began, self._cpu()
        longest = max((last - first + _SAMPLE_SECONDS for first, last in seen.values()), default=0.0)
        cpu = after[0] - server_cpu, after[1] - client_cpu
        return Measurement(seconds, settled, *cpu, statements, longest, self.databases.checksums())

    def _cpu(self) -> tuple[float, float]:
        """Return the CPU seconds used by the database server, and those used by the commands that we have run."""
        return self.server.process.cpu_seconds, sum(os.times()[2:4])

    def _statements(self) -> int:
        return self._status("Questions")

    def _status(self, name: str) -> int:
        return int(self.server.query("SHOW GLOBAL STATUS LIKE %s", name)[0]["Value"])

    @contextmanager
    def _watching(self) -> Iterator[tuple[dict[int, tuple[float, float]], list[float]]]:
        seen: dict[int, tuple[float, float]] = {}
        samples: list[float] = []
        done = threading.Event()

        def watch() -> None:
            with self.server.connect() as connection, connection.cursor() as cursor:
                while not done.wait(_SAMPLE_SECONDS):
                    cursor.execute("SELECT trx_id FROM information_schema.innodb_trx WHERE trx_id > 0")
                    samples.append(now := time.monotonic())
                    seen.update({id_: (seen.get(id_, (now,))[0], now) for (id_,) in cursor})

        thread = threading.Thread(target=watch)
        thread.start()
        try:
            yield seen, samples
        finally:
            done.set()
            thread.join()


@contextmanager
def arena(instances: int, deleted: float = 0.5) -> Iterator[Arena]:
    """Yield a seeded database. That share of its instances is deleted, all more than 90 days ago."""
    with scratch_server(_OPTIONS) as server:
        yield Arena(NovaDatabases(server), instances, deleted)
