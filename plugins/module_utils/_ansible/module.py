"""AnsibleModule: options in, results and errors out."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule, missing_required_lib
from ansible.module_utils.common.validation import check_type_dict

from .._base.errors import CleanupError, MissingLibraryError, NoCredentialsError
from .._base.result import Result, shortened
from .._base.times import Cutoff
from .._base.values import parse_uuids

Spec = Mapping[str, Mapping[str, Any]]

# Ansible masks every value of a no_log dict wherever it occurs, so a user called "nova" would garble "nova_cell0"
# and a password "1234" would garble UUIDs. These dicts are set aside before Ansible sees, logs or masks them.
_SECRET_DICTS = ("auth", "cloud", "database_parameters")
_MAX_PROBLEMS = 10


class Module(AnsibleModule):
    def _load_params(self) -> None:
        super()._load_params()
        self.set_aside: dict[str, Any] = {}
        for name in _SECRET_DICTS:
            value = self.params.get(name)
            is_cloud_name = name == "cloud" and isinstance(value, str) and not value.lstrip().startswith("{")
            if value is not None and not is_cloud_name:
                self.set_aside[name], self.params[name] = value, {}


class Options:
    """A task's options, checked as they are read."""

    def __init__(self, module: Module) -> None:
        self.check_mode: bool = module.check_mode
        self._values = dict(module.params)
        for name, value in module.set_aside.items():
            try:
                self._values[name] = check_type_dict(value)
            except TypeError:
                raise CleanupError(f"{name}: give a dictionary.") from None

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def path(self, name: str) -> Path | None:
        return Path(self[name]) if self[name] else None

    def required_path(self, name: str) -> Path:
        if not self[name]:
            raise CleanupError(f"{name}: give a path.")
        return Path(self[name])

    def uuids(self, name: str) -> frozenset[str] | None:
        return None if self[name] is None else frozenset(parse_uuids(map(str, self[name]), name))

    def number(self, name: str, least: float, most: float) -> Any:
        if self[name] is None or not least <= self[name] <= most:
            raise CleanupError(f"{name}: {self[name]} is not between {least} and {most}.")
        return self[name]

    def cutoff(self, age: str = "older_than", date: str = "before") -> Cutoff:
        return Cutoff.from_age(self[age] or "", age) if self[date] is None else Cutoff.from_date(self[date], date)


def run(spec: Spec, work: Callable[[Options], Result], exclusive: Sequence[Sequence[str]] = ()) -> None:
    module = Module(argument_spec=dict(spec), mutually_exclusive=list(exclusive), supports_check_mode=True)
    with suppress(OSError):  # after `become`, the role's folder may be closed to us; absolute paths do not need it
        os.chdir(os.environ.get("NOVA_CLEANUP_FOLDER", "."))
    try:
        result = work(Options(module))
    except MissingLibraryError as error:
        result = _failure(missing_required_lib(str(error)))
    except NoCredentialsError as error:
        result = _failure(str(error), no_credentials=True)
    except CleanupError as error:
        result = _failure(str(error))
    except Exception as error:  # a bug: say where, but its text may quote anything, a password too
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(frame.filename).name}, line {frame.lineno}"
        result = _failure(f"Unexpected {type(error).__name__} in {where}. This is a bug in stacktidy.cleanup.")
    values = {"changed": result.changed, "check_mode": module.check_mode, **result.values}
    for warning in result.warnings:
        module.warn(warning)
    if result.warnings:
        values["notes"] = result.warnings
    if module._diff and result.diff:
        values["diff"] = {"prepared": "".join(f"{line}\n" for line in result.diff)}
    if result.problems:
        problems = shortened(result.problems, _MAX_PROBLEMS)
        module.fail_json(" ".join(problems), problems=problems, **values)
    module.exit_json(**values)


def _failure(message: str, **values: Any) -> Result:
    return Result({"complete": False, **values}, problems=[message])
