"""Asks explain about a ticket, and runs the command that it gives."""

import os
import subprocess
import sys
from pathlib import Path

from tests.cloud.strict import watched_backend
from tests.lab.commands import NO_CA_BUNDLE, environment, passed


def explain(lab, subject, **options):
    """Runs explain_info with the default minimum age, as an operator would."""
    result = lab.run("explain_info", subject=subject, older_than="1h", **options)
    return {**result, "text": " ".join(" ".join(result["story"]).split())}


def follow(lab, command, home):
    env = environment(HOME=home, PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}", **NO_CA_BUNDLE)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with watched_backend(lab):
        return passed(subprocess.run(["sh", "-ec", command], cwd=home, env=env, text=True, check=False, **streams))
