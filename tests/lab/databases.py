"""Sets up each service's databases. Each schema comes from the service's own migrations."""

import base64
import os
import uuid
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
    if finish := {"Nova": _cells, "Keystone": _first_admin}.get(service):
        finish()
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


def _cells() -> None:
    """Write the rows that nova-manage cell_v2 would. Each of its calls takes seconds."""
    # cell1's URL is a template, as TripleO and OpenStack-Ansible write it.
    template = "{scheme}://{username}:{password}@{hostname}:{port}/nova_cell1?{query}"
    for number in (0, *CELLS):
        name = f"cell{number}"
        SQL.query(
            "INSERT INTO nova_api.cell_mappings SET created_at = UTC_TIMESTAMP(), disabled = 0, name = %s, uuid = %s, "
            "transport_url = %s, database_connection = %s",
            name,
            str(uuid.uuid4() if number else uuid.UUID(int=0)),
            config.queue_url(name) if number else "none:///",
            template if number == 1 else SQL.url(f"nova_{name}"),
        )


def _first_admin() -> None:
    for folder in ("fernet", "credential"):
        for number in "01":  # as keystone-manage fernet_setup and credential_setup write them
            (STATE / folder / number).write_bytes(base64.urlsafe_b64encode(os.urandom(32)))
    bootstrap = {"password": PASSWORD, "region-id": "RegionOne", "public-url": AUTH_URL, "internal-url": AUTH_URL}
    run([*_KEYSTONE, "bootstrap", *(f"--bootstrap-{name}={value}" for name, value in bootstrap.items())], ENV, STATE)
