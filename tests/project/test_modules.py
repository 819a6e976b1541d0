"""Checks what must be true of every plugin. This replaces the sanity tests that need a download."""

import importlib
import json
import re
import subprocess
import sys

import pytest
import yaml

from tests.lab.commands import PLUGINS, ansible, environment, passed
from tests.lab.paths import BUILD, ROOT

MODULES = sorted(path.stem for path in (ROOT / "plugins/modules").glob("nova_*.py"))


@pytest.fixture(scope="module")
def docs():
    return json.loads(
        passed(
            ansible(
                "ansible-doc", "--json", *(f"stacktidy.cleanup.{name}" for name in MODULES), PYTHONWARNINGS="ignore"
            )
        )
    )


def facts(options):
    keys = ("type", "elements", "default", "choices", "aliases", "required")
    return {option: {key: spec[key] for key in keys if key in spec} for option, spec in options.items()}


def role_variables(role):
    specs = yaml.safe_load((ROOT / "roles" / role / "meta/argument_specs.yml").read_text())
    return specs["argument_specs"]["main"]["options"]


class SpecSeen(BaseException):
    pass


def argument_spec(name, monkeypatch):
    def stop(**arguments):
        assert arguments["supports_check_mode"]
        raise SpecSeen(arguments["argument_spec"])

    monkeypatch.setattr(f"{PLUGINS}.module_utils._ansible.module.Module", stop)
    with pytest.raises(SpecSeen) as seen:
        importlib.import_module(f"{PLUGINS}.modules.{name}").main()
    return seen.value.args[0]


@pytest.mark.parametrize("name", MODULES)
def test_options_agree_with_their_documentation_and_action_groups(name, docs, monkeypatch):
    page, spec = docs[f"stacktidy.cleanup.{name}"], argument_spec(name, monkeypatch)
    assert facts(spec) == facts(page["doc"]["options"])
    assert page["return"]
    assert name in page["examples"]
    groups = yaml.safe_load((ROOT / "meta/runtime.yml").read_text())["action_groups"]
    narrowest = [
        group for group, option in (("cloud", "cloud"), ("sweep", "max_changes"), ("nova", "cells")) if option in spec
    ]
    assert [group for group, members in groups.items() if name in members] == narrowest[:1]


@pytest.mark.parametrize("role", sorted(path.name for path in (ROOT / "roles").iterdir()))
def test_role_variables_are_all_declared_with_their_defaults(role):
    folder = ROOT / "roles" / role
    declared = role_variables(role)
    defaults = yaml.safe_load((folder / "defaults/main.yml").read_text())
    plain = {name: value for name, value in defaults.items() if "{{" not in str(value)}
    assert plain == {name: option["default"] for name, option in declared.items() if "default" in option}
    text = "".join(path.read_text() for path in folder.glob("*/*") if path.parent.name != "meta")
    used = set(re.findall(rf"(?<![\w.]){role}_\w+", text)) - {
        f"nova_cleanup_{n}" for n in ("result", "explanation", "undone")
    }
    assert used <= set(declared)
    assert role == "nova_cleanup" or used == set(declared)
    assert set(declared) <= set(passed(ansible("ansible-doc", "--type", "role", f"stacktidy.cleanup.{role}")).split())


def test_released_options_and_variables_keep_their_types_and_defaults_and_are_all_in_the_released_playbook(docs):
    released = json.loads((ROOT / "tests/released/interface.json").read_text())
    used = set(re.findall(r"(\w+):", (ROOT / "tests/released/playbook.yml").read_text()))
    # The changelog's upgrade steps: the archive keeps rows for longer, and a purge has no default age.
    released["modules"]["nova_archive_deleted"]["options"]["older_than"]["default"] = "62d"
    del released["modules"]["nova_shadow_purge"]["options"]["older_than"]["default"]
    del released["roles"]["nova_cleanup"]["nova_cleanup_purge_older_than"]["default"]
    pairs = [
        *(
            (old["options"], docs[f"stacktidy.cleanup.{name}"]["doc"]["options"])
            for name, old in released["modules"].items()
        ),
        *((old, role_variables(role)) for role, old in released["roles"].items()),
    ]
    for old, new in pairs:
        assert {name: facts(new)[name] for name in old} == old
        assert not [name for name in new if name not in old and new[name].get("required")]
        assert set(old) <= used
    assert set(released["modules"]) <= used


def test_every_module_imports_without_its_libraries():
    blocked = "import sys; sys.modules.update(dict.fromkeys(['pymysql', 'openstack', 'keystoneauth1', 'yaml']))"
    imports = "; ".join(f"import {PLUGINS}.modules.{name}" for name in (*MODULES, "_phase"))
    subprocess.run([sys.executable, "-c", f"{blocked}; {imports}"], env=environment(PYTHONPATH=BUILD), check=True)
