"""Wraps AnsibleModule: reads the options, and turns results and errors into the module's output."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ansible.module_utils.ansible_release import __version__ as ansible_version
from ansible.module_utils.basic import AnsibleModule, missing_required_lib
from ansible.module_utils.common.validation import check_type_dict

from .._base.budget import BUDGET
from .._base.errors import CleanupError
from .._base.naming import DIRECT, ENVELOPE, HEARTBEAT, PROGRESS, ROLE_FOLDER, in_role, named
from .._base.oldest_ansible import why_too_old
from .._base.options import Option, Options
from .._base.result import Result, Values, attempt
from .._base.times import parse_budget
from .._db.config import DEFAULT_CONFIG_DIR, POLICY_FOLDER
from .container import AskHostError, Container
from .leash import Leash

# Ansible masks every value of a no_log dict wherever it occurs, so a user called "nova" would garble "nova_cell0"
# and a password "1234" would garble UUIDs. These dicts are set aside before Ansible sees, logs or masks them.
_SECRET_DICTS = ("auth", "cloud", "database_parameters")
_WRITTEN = ("ledger", "journal", "export_dir", "report_dir", "findings_file")
_CERTIFICATES = ("ca_cert", "client_cert", "client_key")


class Module(AnsibleModule):
    def _load_params(self) -> None:
        super()._load_params()
        envelope = self.params.pop(ENVELOPE, {})
        os.environ.update(envelope.get("environment", {}))
        self.container = Container(envelope.get("on_host")) if envelope and DIRECT not in os.environ else None
        self.given = dict(self.params)
        self.set_aside: dict[str, object] = {}
        for name in _SECRET_DICTS:
            value = self.params.get(name)
            is_cloud_name = name == "cloud" and isinstance(value, str) and not value.lstrip().startswith("{")
            if value is not None and not is_cloud_name:
                self.set_aside[name], self.params[name] = value, {}


def _written_by_options(options: Options) -> dict[str, Path]:
    return {named(name): Path(options[name]) for name in _WRITTEN if options.values.get(name)}


def run(
    declared: Sequence[Option],
    work: Callable[[Options], Result[Values]],
    exclusive: Sequence[Sequence[str]] = (),
    written: Callable[[Options], dict[str, Path]] = _written_by_options,
) -> None:
    """`written` returns the paths that the work writes, by what a message calls them."""
    spec = {option.name: option.spec() for option in declared}
    module = Module(argument_spec=spec, mutually_exclusive=list(exclusive), supports_check_mode=True)
    if problem := why_too_old(ansible_version):  # the oldest releases do not load our action plugin
        module.fail_json(msg=problem)
    leash = Leash(None if module._keep_remote_files else module._tmpdir)
    leash.start()

    def checked_work() -> Result[Values]:
        options = _options(module, declared)
        if module.container:
            temporary = {"ansible_remote_tmp": Path(os.environ[HEARTBEAT]).parent} if HEARTBEAT in os.environ else {}
            try:
                module.container.require_shared({**written(options), **temporary}, [DEFAULT_CONFIG_DIR / POLICY_FOLDER])
            except AskHostError as error:
                return Result({"shared_paths": error.paths}, problems=[str(error)])
        return work(options)

    result: Result[Values] = attempt(checked_work)
    if "max_runtime" in spec:
        result = replace(result, values={**result.values, "pauses": BUDGET.pauses()})
    if leash.gone and result.values.get("stopped"):
        result = replace(result, problems=[str(result.values["stopped"]), *result.problems])
    if (library := result.values.get("missing_library")) and not in_role():
        result = replace(result, problems=[missing_required_lib(library)])
    values = dict(result.returned(check_mode=module.check_mode))
    if not in_role():  # in the role, the summary shows the warnings
        for warning in result.warnings:
            module.warn(warning)
    if module._diff and result.diff:
        values["diff"] = {"prepared": "".join(f"{line}\n" for line in result.diff)}
    if result.problems:
        module.fail_json(**values)
    module.exit_json(**values)


def _options(module: Module, declared: Sequence[Option]) -> Options:
    values = dict(module.params)
    if "progress_file" in values and not values["progress_file"]:
        values["progress_file"] = os.environ.get(PROGRESS)
    for name, value in module.set_aside.items():
        try:
            values[name] = check_type_dict(value)
        except TypeError:
            raise CleanupError(f"{named(name)}: give a dictionary.") from None
    for option in declared:
        needs_text = option.type == "str" and option.default is not None
        if values[option.name] is None and (needs_text or (option.never_blank and option.name in module.given)):
            values[option.name] = ""  # an empty option is not the same as one that was left out
        option.require_text(module.given.get(option.name), option.name)
        option.validate(values[option.name], option.name)
        if option.name == "max_runtime":
            BUDGET.limit(parse_budget(values[option.name], option.name).total_seconds(), named(option.name, option.key))
    enter_folder((option, values[option.name]) for option in declared)
    return Options(values, module.check_mode)


def enter_folder(values: Iterable[tuple[Option, object]]) -> None:
    """Enter the folder in which the operator ran the command.

    After `become`, this user may have no access to it. That is an error only if an option has a relative path.
    """
    folder = os.environ.get(ROLE_FOLDER, ".")
    try:
        os.chdir(folder)
    except OSError as error:
        for option, value in values:
            if relative := next((path for path in _paths(option, value) if not _is_absolute(path)), None):
                raise CleanupError(
                    f"{named(option.name, option.key)}: {relative} is a relative path, but this user cannot enter "
                    f"{folder}, the folder in which you ran the command: {error.strerror}. Give an absolute path."
                ) from None


def _paths(option: Option, value: object) -> list[str]:
    if isinstance(value, Mapping):
        files = (
            "ssl_ca",
            "ssl_capath",
            "ssl_cert",
            "ssl_key",
            "read_default_file",
            "unix_socket",
            "cacert",
            "cert",
            "key",
        )
        return [str(value[name]) for name in files if value.get(name)]
    if not value or not (option.is_path or option.name in _CERTIFICATES):
        return []
    return value if isinstance(value, list) else [str(value)]


def _is_absolute(path: str) -> bool:
    return path.startswith("~") or Path(os.path.expandvars(path)).is_absolute()
