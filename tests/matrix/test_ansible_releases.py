"""The playbook tests on each release of ansible-core that `make test` leaves out."""

import pytest

from tests.lab import releases
from tests.matrix.suites import run_tests

# The tests themselves need Python 3.11.
PYTHONS = {**dict.fromkeys(("2.15", "2.16", "2.17", "2.18"), "3.11"), "2.20": "3.12", "2.21": "3.12"}


@pytest.mark.parametrize("release", [releases.NEWEST, *PYTHONS])
def test_playbook_tests_pass(release):
    run_tests("tests/database", "-m", "playbook", python=releases.ansible_python(release, PYTHONS.get(release, "3.13")))


def test_extra_playbook_tests_pass_on_the_oldest_release():
    run_tests("--extra", "tests/database", "-m", "playbook", python=releases.ansible_python(releases.OLDEST_ANSIBLE))
