from contextlib import closing

import pytest

from tests.cloud.estate import Estate
from tests.cloud.lab import Lab
from tests.lab import services


@pytest.fixture(scope="package")
def running_lab():
    with services.running(), closing(Lab()) as lab:
        lab.wipe()
        yield lab


@pytest.fixture
def lab(running_lab):
    yield running_lab
    running_lab.wipe()


@pytest.fixture
def estate(lab):
    with closing(Estate(lab)) as estate:
        yield estate


@pytest.fixture
def moving(running_lab):
    running_lab.watches_caches = False


@pytest.fixture
def leaked_volume(lab):
    """Returns a volume whose server was deleted long enough ago for every step except the purge."""
    volume = lab.new_volume()
    lab.delete(uuid := lab.boot(volume), leaking=["volumes"])
    lab.pass_time(70, uuid)
    return volume
