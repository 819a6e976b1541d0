"""Starts and stops the OpenStack lab. Its hypervisor, storage and dataplane are fake, unless REAL is set."""

import http.client
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial

from . import catalog, config, databases, releases
from .config import CELLS, COMPUTES, ENV, NEW_HOST, PORTS, SQL, config_file
from .paths import ETC, NOVA, OLD, OPENSTACK, REAL, STATE
from .processes import HOST, LabError, Process, port_is_taken, run, stop
from .real import drivers, hosts, layout

LOW_PAGE_LIMIT = 4


def _wsgi(name: str, module: str, *arguments: str) -> list[str]:
    # The services parse sys.argv themselves, so site/lab_wsgi.py replaces gunicorn's arguments in sys.argv.
    application = f"lab_wsgi:load({', '.join(map(repr, (module, *arguments)))})"
    options = "--workers 1 --threads 8 --timeout 300 --graceful-timeout 2 --keep-alive 0"
    # The old gunicorn has no control socket, and the old nova-api's eventlet would clash with gunicorn's threads.
    program = ["OS_NOVA_DISABLE_EVENTLET_PATCHING=1", "gunicorn"] if OLD else ["gunicorn", "--no-control-socket"]
    return [*program, *options.split(), "--bind", f"{HOST}:{PORTS[name]}", application]


_COMMANDS = {
    "epmd": ["epmd", "-address", HOST, "-port", str(PORTS["epmd"])],
    "rabbitmq": ["/usr/lib/rabbitmq/bin/rabbitmq-server"],  # Debian's wrapper would switch user
    **{name: _wsgi(name, f"{name}.wsgi.api") for name in ("keystone", "placement", "glance", "neutron")},
    "cinder-api": _wsgi("cinder-api", "cinder.wsgi.api", *config_file("cinder")),
    "nova-api": _wsgi("nova-api", "nova.wsgi.osapi_compute"),
    **{name: [name, *config_file("cinder")] for name in ("cinder-scheduler", "cinder-volume")},
    **{name: [name, *config_file("nova")] for name in ("nova-scheduler", "nova-conductor")},
    **{f"conductor{number}": ["nova-conductor", *config_file(f"cell{number}")] for number in CELLS},
    **{name: ["nova-compute", *config_file(name)] for name in (*COMPUTES, NEW_HOST)},
    # This API is started only on demand. It soft-deletes servers, so they can be restored.
    "nova-api-soft": [
        f"OS_NOVA_CONFIG_FILES={ENV['OS_NOVA_CONFIG_FILES']};soft-delete.conf",
        *_wsgi("nova-api-soft", "nova.wsgi.osapi_compute"),
    ],
}


def process(name: str) -> Process:
    return Process(name, STATE / "run")


def launch(name: str, *more: str) -> None:
    if not process(name).pid:
        inside = hosts.on(name) if REAL and name in layout.HOSTS else []
        process(name).start([*inside, *_COMMANDS[name], *more], ENV, STATE)


def start(name: str, *more: str) -> None:
    """Launch a service, and wait until it is ready."""
    since = SQL.value("SELECT UTC_TIMESTAMP()")
    launch(name, *more)
    _wait_until_ready(name, since)


def _wait_until_ready(name: str, since: object) -> None:
    """A compute host is ready when it has reported itself after the time `since`."""
    if name in COMPUTES:
        cell = f"nova_cell{COMPUTES[name]}"
        reported = (
            f"SELECT 1 FROM {cell}.services JOIN {cell}.compute_nodes USING (host) "
            "WHERE host = %s AND last_seen_up > %s"
        )
        process(name).wait_until(lambda: SQL.value(reported, name, since))
    elif name in PORTS:
        process(name).wait_until(partial(_answers, name))


def _answers(name: str) -> bool:
    with closing(http.client.HTTPConnection(HOST, PORTS[name], timeout=120)) as connection:
        try:
            connection.connect()
            if "gunicorn" in _COMMANDS[name]:
                connection.request("GET", "/")
                return connection.getresponse().status < 500
        except OSError:
            return False
    return True


@contextmanager
def stopped(name: str) -> Iterator[None]:
    stop([process(name)])
    try:
        yield
    finally:
        start(name)


def crash(name: str) -> None:
    stop([process(name)], grace=0)


def frozen(name: str) -> AbstractContextManager[None]:
    """Pause a service during the block.

    Its messages wait in the queue, so a server can stay in the middle of a build.
    """
    return process(name).frozen()


@contextmanager
def healing(compute: str) -> Iterator[None]:
    """Run this compute host with Nova's periodic heal of the network info cache during the block."""
    with stopped(compute):
        start(compute, *config_file("heal"))
        try:
            yield
        finally:
            stop([process(compute)])


def is_up() -> bool:
    return bool(process("nova-api").pid)


def up(page_limit: int = LOW_PAGE_LIMIT) -> None:
    """Start the lab. It always starts empty, so that no run depends on the previous run."""
    began = time.monotonic()

    def say(text: str) -> None:
        print(f"[{time.monotonic() - began:4.0f} s] {text}", flush=True)

    down()
    _require_free_ports()
    releases.install_nova(NOVA)
    shutil.rmtree(STATE, ignore_errors=True)
    config.write(page_limit)
    SQL.install()
    SQL.start()
    SQL.query("".join(f"CREATE DATABASE {name} CHARACTER SET utf8;" for name in config.DATABASES))
    start("epmd")
    launch("rabbitmq")
    say("MariaDB is up")
    with ThreadPoolExecutor(2) as pool:
        schemas = pool.map(lambda service: say(f"{databases.set_up(service)}'s database is ready"), databases.SERVICES)
        if REAL:
            drivers.up()
            say("Ceph, OVN and libvirt are up")
        list(schemas)
    for name in ("rabbitmq", "keystone"):
        start(name)
    catalog.register_services()
    start("placement")  # the scheduler and the conductors exit without it
    say("RabbitMQ, Keystone and Placement are up")
    rest = [name for name in _COMMANDS if name not in ("nova-api-soft", NEW_HOST) and not process(name).pid]
    since = SQL.value("SELECT UTC_TIMESTAMP()")
    for name in rest:
        launch(name)
    for name in rest:
        _wait_until_ready(name, since)
        say(f"{name} is started")
    run(["nova-manage", *config_file("nova"), "cell_v2", "discover_hosts"], ENV, STATE)
    catalog.add_fixtures()
    say("OpenStack is up, with cell0 and two cells")


def down() -> None:
    """Kill the lab's processes. Their state is never used again, so they need no clean shutdown."""
    stop([SQL.process, *map(process, _COMMANDS)], grace=0)
    if REAL:
        drivers.down()


@contextmanager
def running(page_limit: int = LOW_PAGE_LIMIT) -> Iterator[None]:
    """Provide a lab during the block. If a lab is already running, use it and leave it running."""
    if is_up():
        if f"{OPENSTACK.name}/etc/" not in (ETC / "neutron.conf").read_text():
            raise LabError(f"The lab that is up does not run Nova {NOVA}. Stop it, or set LAB_NOVA to its release.")
        yield
        return
    try:
        up(page_limit)
        yield
    finally:
        down()


def _require_free_ports() -> None:
    for name, port in PORTS.items():
        if port_is_taken(port):
            raise LabError(
                f"Port {port}, which the lab wants for {name}, is taken. Stop what holds it (another checkout's lab "
                f"stops with `make clean` there), or move the lab with LAB_FIRST_PORT={config.FIRST_PORT + 100}."
            )
