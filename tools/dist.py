"""Builds the tarball in the current folder. The project has no public address, so REPOSITORY may give one."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parent.parent


def main() -> int:
    galaxy = yaml.safe_load((ROOT / "galaxy.yml").read_text())
    if repository := os.environ.get("REPOSITORY"):
        galaxy["repository"] = repository
    else:
        print("This tarball can be installed. To upload it to Galaxy or a hub, build it with REPOSITORY=URL.")
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(ROOT, Path(folder, "cleanup"), ignore=shutil.ignore_patterns(".*", "tests"))
        (copy / "galaxy.yml").write_text(yaml.safe_dump(galaxy))
        return subprocess.call(
            [Path(sys.executable).with_name("ansible-galaxy"), "collection", "build", "--force", copy]
        )


if __name__ == "__main__":
    sys.exit(main())
