import pytest

from tests.lab import services
from tests.lab.paths import REAL
from tests.lab.real.consoles import listening
from tests.real.lab import RealLab


@pytest.fixture(scope="package")
def running_lab():
    assert REAL, "These tests need real drivers. Run them with `make real`."
    with services.running(), listening() as consoles:
        lab = RealLab(consoles)
        lab.wipe()
        yield lab


@pytest.fixture
def lab(running_lab):
    yield running_lab
    running_lab.wipe()
