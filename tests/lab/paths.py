"""The lab's paths. Everything that the lab creates is under .build."""

import os
from pathlib import Path

LAB = Path(__file__).resolve().parent
ROOT = LAB.parent.parent
BUILD = ROOT / ".build"
CURRENT_NOVA = "34"
NOVA = os.environ.get("LAB_NOVA", CURRENT_NOVA)
"""The release that the lab runs. 27 is OpenStack 2023.1, with the other services of that release."""
OLD = NOVA != CURRENT_NOVA


def installed(nova: str) -> Path:
    return BUILD / ("openstack" if nova == CURRENT_NOVA else f"releases/nova-{nova}")


OPENSTACK = installed(NOVA)
# `make test` runs two labs side by side.
NUMBER = int(os.environ.get("LAB_NUMBER", "0"))
REAL = bool(os.environ.get("LAB_REAL"))
"""Whether the lab has real drivers. `python -m tests.lab.real` sets this."""
STATE = BUILD / f"{'real' if REAL else 'lab'}{NUMBER or ''}"
ETC = STATE / "etc"
