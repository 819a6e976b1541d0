"""Where things are. Everything that the lab makes is under .build."""

from pathlib import Path

LAB = Path(__file__).resolve().parent
ROOT = LAB.parent.parent
BUILD = ROOT / ".build"
OPENSTACK = BUILD / "openstack"
STATE = BUILD / "lab"
ETC = STATE / "etc"
