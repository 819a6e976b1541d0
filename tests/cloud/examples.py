"""Runs the examples of the docs. Only their paths and ids are changed.

A `sh` block is run. A `yaml` block starts with a comment that names its file, or says to add it to that file.
"""

import getpass
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.lab.commands import environment, passed

BLOCK = re.compile(r"^```(sh|yaml|bash)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def moved(text, home):
    text = re.sub(r"(?<![\w.~])/(etc|var|openstack|usr/local)/", rf"{home}/\1/", text)
    text = text.replace(' -a "', f' -a "nova_config={home}/etc/nova/nova.conf ')
    aside = {"unit_dir": home, "config_dir": home, "activate": False, "user": getpass.getuser()}
    timer = " ".join(f"-e nova_cleanup_schedule_{name}={value}" for name, value in aside.items())
    return text.replace("cleanup.schedule ", f"cleanup.schedule {timer} ")


def run_examples(page, home, ids=(), programs=None, **env):
    """`page` is the text. `programs` is the folder that has Ansible's programs, if those of the tests are not meant."""
    path = f"{home}/usr/local/bin:{programs or Path(sys.executable).parent}:{os.environ['PATH']}"
    for language, block in BLOCK.findall(page):
        text = moved(block, home)
        for name in ids:
            text = text.replace(name, ids[name])
        if language == "sh":
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            every = environment(HOME=home, PATH=path, **env)
            output = passed(subprocess.run(["sh", "-ec", text], cwd=home, env=every, text=True, **streams))  # noqa: PLW1510
            assert "no hosts matched" not in output
            continue
        adds, name = re.search(r"^# (add to )?(\S+)$", text, re.MULTILINE).groups()
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text((home / name).read_text() + text if adds else text)
        (home / name).chmod(0o755)
