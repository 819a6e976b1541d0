"""Where things are. Everything that the lab makes is under .build."""

import os
from pathlib import Path

LAB = Path(__file__).resolve().parent
ROOT = LAB.parent.parent
BUILD = ROOT / ".build"
OPENSTACK = BUILD / "openstack"
# `make test` runs two labs side by side.
NUMBER = int(os.environ.get("LAB_NUMBER", "0"))
STATE = BUILD / f"lab{NUMBER or ''}"
ETC = STATE / "etc"
