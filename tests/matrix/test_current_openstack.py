"""The extra tests, the database tests on MySQL, the main job on other Ansibles, and the packages."""

import subprocess
import sys
from contextlib import closing

import pytest

from tests.cloud.lab import Lab
from tests.cloud.main_job import clean_up, repair_and_look
from tests.lab import releases, services
from tests.lab.commands import environment
from tests.lab.paths import ROOT
from tests.matrix.suites import run_tests

# Each release runs on the oldest Python that it supports.
PYTHONS = {"2.14": "3.9", "2.15": "3.9", "2.16": "3.10", "2.17": "3.10", "2.18": "3.11", "2.19": "3.11"}
PYTHONS |= {"2.20": "3.12", "2.21": "3.12", releases.NEWEST: "3.13"}


def test_database_tests_pass_on_mysql():
    run_tests("tests/database", "--mysql")


def test_extra_tests_pass():
    run_tests("--extra")


def test_galaxy_importer_accepts_the_tarball(tmp_path):
    tools = releases.galaxy_importer()
    env = environment(REPOSITORY="https://example.org/cleanup", PATH=f"{tools}:/usr/bin:/bin", HOME=tmp_path)
    del env["ANSIBLE_COLLECTIONS_PATH"]
    subprocess.run([sys.executable, ROOT / "tools/dist.py"], cwd=tmp_path, env=env, check=True)
    command = [tools / "python", "-m", "galaxy_importer.main", *tmp_path.glob("*.tar.gz")]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    assert "Importer processing completed successfully" in done.stdout, done.stdout + done.stderr
    assert "ERROR" not in done.stdout, done.stdout


@pytest.fixture(scope="module")
def lab():
    with services.running(), closing(Lab()) as lab:
        yield lab


@pytest.mark.parametrize("release", PYTHONS)
def test_main_job_with_python_39_on_the_target(lab, hypervisors, tmp_path, monkeypatch, release):
    """The target also has the oldest libraries that requirements.txt allows."""
    target = releases.python_with("3.9", "PyMySQL==1.0.2", "openstacksdk==1.0.1", "setuptools<80")
    monkeypatch.setattr(sys, "executable", str(releases.ansible_python(release, PYTHONS[release])))
    lab.wipe()
    options = ["--extra-vars", f"ansible_python_interpreter={target}"]
    clean_up(lab, tmp_path, *options)
    repair_and_look(lab, hypervisors, tmp_path, *options)
