"""Other releases of Nova, MySQL, Python and Ansible, each installed into .build when first asked for."""

import fcntl
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .paths import BUILD, CURRENT_NOVA, LAB, installed
from .processes import LabError, run

_NOVA_PYTHONS = {"27": "3.10", "15": "3.6"}
_LOCK = LAB.parent / "requirements.lock"
OLDEST_ANSIBLE, NEWEST = "2.14", "newest"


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


def ansible_python(release: str, python: str | None = None) -> Path:
    """Install the newest ansible-core of this release, with what the tests need, and return its Python."""
    own = python in (None, "{}.{}".format(*sys.version_info))
    base = Path(sys.executable) if own else _from_conda(f"python-{python}", f"python={python}", "pip") / "bin/python"
    pins = re.findall(r"^(pytest|pymysql|openstacksdk|mitogen)(==\S+)", _LOCK.read_text(), re.MULTILINE)
    packages = [name + pin if own else name for name, pin in pins]
    core = "ansible-core" if release == NEWEST else f"ansible-core=={release}.*"
    return _environment(f"ansible-{release}" + ("" if own else f"-{python}"), base, core, *packages) / "python"


def galaxy_importer() -> Path:
    """Return the folder that has its programs."""
    return _environment("galaxy-importer", Path(sys.executable), "galaxy-importer")


def _environment(name: str, python: Path, *packages: str) -> Path:
    folder = BUILD / "releases" / name
    with _alone(folder):
        if not (folder / "installed").exists():
            run(["uv", "venv", "--quiet", "--allow-existing", "--python", python, folder])
            run(["uv", "pip", "install", "--quiet", "--python", folder, *packages])
            (folder / "installed").touch()
    return folder / "bin"


@contextmanager
def _alone(folder: Path) -> Iterator[None]:
    """Several test processes may want the same release."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{folder}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _from_conda(name: str, *packages: str) -> Path:
    folder = BUILD / "releases" / name
    with _alone(folder):
        if (folder / "installed").exists():
            return folder
        if not shutil.which("micromamba"):
            raise LabError(f"{packages[0]} comes from conda-forge. Put micromamba on the PATH.")
        print(f"Installing {name} into {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        run(["micromamba", "create", "--quiet", "--yes", "--prefix", folder, "--channel", "conda-forge", *packages])
        (folder / "installed").touch()
    return folder


if __name__ == "__main__":
    print(ansible_python(OLDEST_ANSIBLE))
