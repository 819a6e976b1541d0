"""Other releases of Nova, MySQL, Python and Ansible, each installed into .build when first asked for."""

import shutil
from pathlib import Path

from .paths import BUILD, LAB, OPENSTACK
from .processes import LabError, run

CURRENT_NOVA = "34"
_NOVA_PYTHONS = {"27": "3.10", "15": "3.6"}


def nova_manage(release: str) -> Path:
    if release == CURRENT_NOVA:
        return OPENSTACK / "bin/nova-manage"
    folder = _from_conda(f"nova-{release}", f"python={_NOVA_PYTHONS[release]}", "pip")
    if not (folder / "bin/nova-manage").exists():
        pip = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--no-deps"]
        run([*pip, "setuptools<58"])  # some of the oldest packages build with nothing later
        run([*pip, "--requirement", LAB / f"nova-{release}.lock"])
    return folder / "bin/nova-manage"


def mysqld() -> Path:
    return _from_conda("mysql", "mysql-server=8.4.2") / "bin/mysqld"


def python_with(version: str, *packages: str) -> Path:
    """With the newest releases of the packages that this Python can have."""
    python = _from_conda(f"python-{version}", f"python={version}", "pip") / "bin/python"
    run(["uv", "pip", "install", "--quiet", "--upgrade", "--python", python, *packages])
    return python


def _from_conda(name: str, *packages: str) -> Path:
    folder = BUILD / "releases" / name
    if not (folder / "installed").exists():
        if not shutil.which("micromamba"):
            raise LabError(f"{packages[0]} comes from conda-forge. Put micromamba on the PATH.")
        print(f"Installing {name} into {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        run(["micromamba", "create", "--quiet", "--yes", "--prefix", folder, "--channel", "conda-forge", *packages])
        (folder / "installed").touch()
    return folder
