"""The cloud tests on the services of OpenStack 2023.1, and the database tests on older schemas of Nova."""

import pytest

from tests.matrix.suites import run_tests

REPAIRS = (
    "volume_repair",
    "migration_cleanup",
    "allocation_repair",
    "stuck_servers",
    "server_repair",
    "stalled_moves",
    "port_preserve",
    "guest_proof",
    "volumes",
    "ports",
)


def test_cloud_tests_pass_on_2023_1():
    run_tests("tests/cloud", LAB_NOVA="27")


def test_extra_tests_of_the_repairs_pass_on_2023_1():
    run_tests("--extra", *(f"tests/cloud/test_{name}.py" for name in REPAIRS), LAB_NOVA="27")


@pytest.mark.parametrize("release", ["27", "15"])
def test_database_tests_pass(release):
    run_tests("tests/database", f"--nova={release}")
