import pytest

from tests.database.nova import Nova
from tests.lab import releases
from tests.lab.nova_databases import NovaDatabases
from tests.lab.sql_server import scratch_server


@pytest.fixture(scope="package")
def databases(pytestconfig):
    with scratch_server(mysqld=releases.mysqld() if pytestconfig.getoption("--mysql") else None) as server:
        databases = NovaDatabases(server, pytestconfig.getoption("--nova"))
        databases.create()
        yield databases


@pytest.fixture
def nova(databases):
    nova = Nova(databases)
    yield nova
    nova.reset()
