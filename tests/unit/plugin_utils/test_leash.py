import subprocess
import sys

from tests.lab.commands import PLUGINS, environment
from tests.lab.paths import BUILD
from tests.lab.processes import wait_for

# The task fails only after the cleanup has begun. This happens when SSH is slow to report that the task has ended.
CONTROLLER = f"""
import os, subprocess, sys, time
from {PLUGINS}.plugin_utils._leash import on_a_leash

os.chdir(sys.argv[1])
if os.fork():
    while not os.path.exists("working"):
        time.sleep(0.01)
    os._exit(0)
os.setsid()
with on_a_leash(lambda: subprocess.run("touch tidying; sleep 1; touch tidy", shell=True)):
    subprocess.run("touch working; sleep 30", shell=True)
    while not os.path.exists("tidying"):
        time.sleep(0.01)
    raise ConnectionError
"""


def test_task_that_fails_with_its_controller_does_not_cut_the_tidying_short(tmp_path):
    env = environment(PYTHONPATH=BUILD, ANSIBLE_LOCAL_TEMP=tmp_path / "local")
    subprocess.run([sys.executable, "-c", CONTROLLER, tmp_path], env=env, stdin=subprocess.DEVNULL, check=True)
    wait_for((tmp_path / "tidy").exists, "the tidying to end", 15)
