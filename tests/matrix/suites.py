"""Runs a part of the test suite in a process of its own, with other options."""

import os
import subprocess
import sys

from tests.lab.paths import ROOT


def run_tests(*arguments, python=sys.executable, **env):
    command = [python, "-m", "pytest", "-q", "--durations=5", *arguments]
    subprocess.run(command, cwd=ROOT, env={**os.environ, **env}, check=True)
