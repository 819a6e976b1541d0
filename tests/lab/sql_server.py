"""One MariaDB or MySQL server."""

import getpass
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pymysql
from pymysql.constants import CLIENT

from .processes import HOST, Process, free_port, run, stop

USER, PASSWORD = "lab", "l4b-pa55"
# Tests do not need data to survive a power cut. A killed server still keeps what it committed.
NO_SYNC = ("--innodb-flush-log-at-trx-commit=2", "--loose-debug-no-sync")


@dataclass
class SqlServer:
    folder: Path
    port: int = field(default_factory=free_port)
    options: Sequence[str] = NO_SYNC
    mysqld: Path | None = None
    """MySQL's server, in place of the system's MariaDB."""
    system_user: str = field(default_factory=getpass.getuser)
    socket: str = "sql.sock"  # relative to the data folder, because a full path could be too long

    @property
    def process(self) -> Process:
        return Process("sql", self.folder)

    @property
    def _base(self) -> list[str]:
        # Give each server its own tmpdir. A starting server removes all temporary tables there, even other servers'.
        folders = [f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        return ["--no-defaults", f"--user={self.system_user}", *folders]

    def install(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.mysqld:
            run([self.mysqld, *self._base, "--initialize-insecure"])
        else:
            run(["mariadb-install-db", *self._base, "--skip-test-db", "--skip-name-resolve"])
        account = f"{USER}@'%'"
        (self.folder / "init.sql").write_text(
            f"CREATE USER IF NOT EXISTS {account} IDENTIFIED BY '{PASSWORD}';\n"
            f"GRANT ALL ON *.* TO {account} WITH GRANT OPTION;\n"
        )

    def start(self, *more: str) -> None:
        init = self.folder / "init.sql"
        network = [f"--bind-address={HOST}", f"--port={self.port}", f"--socket={self.socket}", "--loose-mysqlx=OFF"]
        # The time zone is not UTC, so that tests fail if code relies on the server's time zone.
        settings = ["--skip-name-resolve", "--max-connections=500", "--default-time-zone=+09:00"]
        once = [f"--init-file={init}"] if init.exists() else []
        self.process.start([self.mysqld or "mariadbd", *self._base, *network, *settings, *once, *self.options, *more])
        self.process.wait_until(self._answers)
        init.unlink(missing_ok=True)

    def stop(self, grace: float = 60) -> None:
        stop([self.process], grace)

    def url(self, database: str, port: int | None = None) -> str:
        return f"mysql+pymysql://{USER}:{PASSWORD}@{HOST}:{port or self.port}/{database}?charset=utf8"

    def connect(self, database: str | None = None) -> "pymysql.Connection[pymysql.cursors.Cursor]":
        return pymysql.connect(
            host=HOST,
            port=self.port,
            user=USER,
            password=PASSWORD,
            database=database,
            autocommit=True,
            ssl_disabled=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            init_command="SET time_zone = '+00:00', innodb_lock_wait_timeout = 10",
        )

    def query(self, sql: str, *values: object, database: str | None = None) -> list[dict[str, Any]]:
        """Return the rows of all statements in `sql`."""
        with self.connect(database) as connection, connection.cursor(pymysql.cursors.DictCursor) as cursor:
            cursor.execute(sql, values or None)
            rows = list(cursor.fetchall())
            while cursor.nextset():
                rows += cursor.fetchall()
            return rows

    def value(self, sql: str, *values: object) -> Any:
        rows = self.query(sql, *values)
        return next(iter(rows[0].values())) if rows else None

    def _answers(self) -> bool:
        try:
            return bool(self.query("SELECT COUNT(*) FROM mysql.user"))
        except pymysql.Error:
            return False


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="stacktidy-"))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch_server(options: Sequence[str] = NO_SYNC, mysqld: Path | None = None) -> Iterator[SqlServer]:
    with scratch_folder() as folder:
        server = SqlServer(folder, options=options, mysqld=mysqld, socket=str(folder / "sql.sock"))
        try:
            server.install()
            server.start()
            yield server
        finally:
            server.stop(grace=0)


@contextmanager
def galera_cluster() -> Iterator[list[SqlServer]]:
    """Yield three synced nodes. Flow control starts at the shortest possible queue, so that tests trigger it."""
    user = "mysql" if os.geteuid() == 0 else getpass.getuser()  # the state transfer does not work as root
    groups = [free_port() for _node in range(3)]
    with scratch_folder() as folder:
        nodes = [
            SqlServer(folder / str(port), options=_galera_options(port, groups), system_user=user) for port in groups
        ]
        for path in (folder, *(node.folder / part for node in nodes for part in ("", "data"))):
            path.mkdir(exist_ok=True)
            shutil.chown(path, user)
        try:
            nodes[0].install()
            nodes[0].start("--wsrep-new-cluster")
            for node in nodes[1:]:
                node.start()
            yield nodes
        finally:
            stop([node.process for node in nodes], grace=0)


def _galera_options(group: int, groups: Sequence[int]) -> list[str]:
    transfer = f"{HOST}:{free_port()}"
    provider = (
        f"gmcast.listen_addr=tcp://{HOST}:{group};ist.recv_addr={transfer};ist.recv_bind={transfer};"
        "gcache.size=32M;gcs.fc_limit=1;gcs.fc_single_primary=yes"
    )
    return [
        *NO_SYNC,
        "--binlog-format=ROW",
        "--innodb-autoinc-lock-mode=2",
        "--wsrep-on=ON",
        "--wsrep-provider=/usr/lib/galera/libgalera_smm.so",
        f"--wsrep-cluster-address=gcomm://{','.join(f'{HOST}:{port}' for port in groups)}",
        f"--wsrep-node-address={HOST}:{group}",
        "--wsrep-sst-method=rsync",
        f"--wsrep-sst-receive-address={HOST}:{free_port()}",
        f"--wsrep-provider-options={provider}",
    ]
