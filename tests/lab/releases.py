"""Other releases of Nova, MySQL, Python and Ansible, each installed into .build when first asked for."""

import shutil
import sys
from pathlib import Path

from .paths import BUILD, CURRENT_NOVA, LAB, installed
from .processes import LabError, run

_NOVA_PYTHONS = {"27": "3.10", "15": "3.6"}


def nova_manage(release: str) -> Path:
    install_nova(release)
    return installed(release) / "bin/nova-manage"


def install_nova(release: str) -> None:
    """Install an older Nova. Nova 27 comes with the rest of OpenStack 2023.1. The Makefile installs the current one."""
    if release == CURRENT_NOVA:
        return
    folder = _from_conda(installed(release).name, f"python={_NOVA_PYTHONS[release]}", "pip")
    lock, copy = LAB / f"nova-{release}.lock", folder / "installed.lock"
    if not copy.exists() or copy.read_text() != lock.read_text():
        pip = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--no-deps"]
        run([*pip, "setuptools<58"])  # some of the oldest packages do not build with a later one
        run([*pip, "--requirement", lock])
        shutil.copy(lock, copy)


def mysqld() -> Path:
    return _from_conda("mysql", "mysql-server=8.4.2") / "bin/mysqld"


def python_with(version: str, *packages: str) -> Path:
    """Install this Python version with the newest releases of `packages` that support it, and return its path."""
    python = _from_conda(f"python-{version}", f"python={version}", "pip") / "bin/python"
    run(["uv", "pip", "install", "--quiet", "--upgrade", "--python", python, *packages])
    return python


def ansible_playbook(version: str) -> Path:
    """Install this release of ansible-core, and return its ansible-playbook."""
    folder = BUILD / "releases" / f"ansible-{version}"
    run(["uv", "venv", "--quiet", "--allow-existing", "--python", sys.executable, folder])
    run(["uv", "pip", "install", "--quiet", "--python", folder / "bin/python", f"ansible-core=={version}", "PyMySQL"])
    return folder / "bin/ansible-playbook"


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
