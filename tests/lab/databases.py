"""Sets up each service's databases with the service's own commands."""

import os
from collections.abc import Sequence

from . import config
from .config import AUTH_URL, CELLS, ENV, SQL, config_file
from .paths import BUILD, NOVA, STATE
from .processes import HOST, run
from .sql_server import PASSWORD, USER

_KEYSTONE, _NOVA = ["keystone-manage", *config_file("keystone")], ["nova-manage", *config_file("nova")]
_SYNCS = {
    "Nova": {"nova_api": [*_NOVA, "api_db", "sync"], "nova_cell0": [*_NOVA, "db", "sync", "--local_cell"]},
    "Keystone": {"keystone": [*_KEYSTONE, "db_sync"]},
    "Neutron": {"neutron": ["neutron-db-manage", *config_file("neutron"), "upgrade", "heads"]},
    "Cinder": {"cinder": ["cinder-manage", *config_file("cinder"), "db", "sync"]},
    "Glance": {"glance": ["glance-manage", *config_file("glance-api"), "db", "sync"]},
    "Placement": {"placement": ["placement-manage", *config_file("placement"), "db", "sync"]},
}
SERVICES = tuple(_SYNCS)


def set_up(service: str) -> str:
    for database, command in _SYNCS[service].items():
        _sync(database, command)
    for later in {"Nova": _cells, "Keystone": _first_admin}.get(service, list)():
        run(later, ENV, STATE)
    return service


def _sync(database: str, command: Sequence[object]) -> None:
    """The migrations take half of a lab's start, so their result is kept until the service is installed again."""
    dump = BUILD / "schemas" / f"lab-{NOVA}-{database}.sql"
    if dump.exists():
        SQL.query(dump.read_text(), database=database)
    else:
        run(command, ENV, STATE)
        login = [f"--host={HOST}", f"--port={SQL.port}", f"--user={USER}", f"--password={PASSWORD}"]
        draft = dump.with_suffix(f".{os.getpid()}")
        draft.parent.mkdir(exist_ok=True)
        draft.write_text(run(["mariadb-dump", "--no-defaults", *login, "--skip-comments", database]))
        draft.rename(dump)
    for number in CELLS if database == "nova_cell0" else ():
        SQL.query(dump.read_text(), database=f"nova_cell{number}")


def _cells() -> Sequence[Sequence[object]]:
    # cell1's URL is a template, as TripleO and OpenStack-Ansible write it.
    urls = {1: "{scheme}://{username}:{password}@{hostname}:{port}/nova_cell1?{query}", 2: SQL.url("nova_cell2")}
    cells = [
        [f"--name=cell{n}", f"--database_connection={urls[n]}", f"--transport-url={config.queue_url(f'cell{n}')}"]
        for n in CELLS
    ]
    return [
        [*_NOVA, "cell_v2", "map_cell0", "--database_connection", SQL.url("nova_cell0")],
        *([*_NOVA, "cell_v2", "create_cell", *cell] for cell in cells),
    ]


def _first_admin() -> Sequence[Sequence[object]]:
    owner = ["--keystone-user", os.getuid(), "--keystone-group", os.getgid()]
    bootstrap = {"password": PASSWORD, "region-id": "RegionOne", "public-url": AUTH_URL, "internal-url": AUTH_URL}
    return [
        [*_KEYSTONE, "fernet_setup", *owner],
        [*_KEYSTONE, "credential_setup", *owner],
        [*_KEYSTONE, "bootstrap", *(f"--bootstrap-{name}={value}" for name, value in bootstrap.items())],
    ]
