"""Checks what must be true of every plugin. This replaces the sanity tests that need a download."""

import ast
import importlib
import json
import re
import subprocess
import sys
from collections import Counter

import pytest
import yaml
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.reasons import Code
from ansible_collections.stacktidy.cleanup.plugins.module_utils._engine.catalog import ALL_KINDS

from tests.lab.commands import PLUGINS, ansible, environment, passed
from tests.lab.paths import BUILD, ROOT
from tools import generate

MODULES = sorted(path.stem for path in (ROOT / "plugins/modules").glob("nova_*.py"))
UTILS = ROOT / "plugins/module_utils"
# A folder may import only from the lines after its own.
LAYERS = [
    {"_ansible"},
    {"_explain"},
    {"_role"},
    {"_steps"},
    {"_sweeps", "_report", "_undo"},
    {"_engine", "_archive"},
    {"_nova"},
    {"_hypervisors"},
    {"_cloud", "_db"},
    {"_base"},
]
SHARED_TOPIC = "live"
ARROWS = {
    ("migrations", "volumes"): "A rollback points the disks back at the source host's attachments.",
    ("migrations", "allocations"): "A rollback gives the server its allocation on the source host back.",
}
LIBRARIES = {
    "ansible": "_ansible/module.py",
    "pymysql": "_db/session.py",
    "openstack": "_cloud/cloud.py",
    "keystoneauth1": "_cloud/cloud.py",
}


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


def imports():
    """Yield each file's place, with the place of each thing that it imports. A library has no place, but a name."""
    for path in UTILS.rglob("*.py"):
        place = path.relative_to(UTILS).parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                yield place, (*place[: -node.level], *(node.module or node.names[0].name).split("."))
            elif isinstance(node, (ast.Import, ast.ImportFrom)):
                yield place, (getattr(node, "module", None) or node.names[0].name).split(".")[0]


def test_imports_point_down_the_layers():
    depth = {folder: number for number, folders in enumerate(LAYERS) for folder in folders}
    across = [(one, other) for one, other in imports() if isinstance(other, tuple) and one[0] != other[0]]
    assert [(one, other) for one, other in across if depth[other[0]] <= depth[one[0]]] == []


def test_each_library_has_one_home():
    libraries = {(name, "/".join(place)) for place, name in imports() if isinstance(name, str)}
    assert {(name, place) for name, place in libraries if name not in sys.stdlib_module_names} == set(LIBRARIES.items())


def test_topic_imports_no_other_topic_but_for_the_named_arrows():
    arrows = {(one[1], other[1]) for one, other in imports() if one[0] == other[0] == "_sweeps"}
    assert {(one, other) for one, other in arrows if other not in (one, SHARED_TOPIC)} == set(ARROWS)


def test_engines_core_knows_no_server():
    core = {("_engine", f"{name}.py") for name in ("sweep", "limits", "runner", "target", "verdict")}
    assert not {other[-1] for one, other in imports() if one in core} & {"census", "nova_sweep", "services"}


def test_no_package_file_makes_every_modules_payload_grow():
    assert list(UTILS.rglob("__init__.py")) == []


def test_every_kind_of_finding_is_in_the_docs():
    pages = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert [kind for kind in ALL_KINDS if f"`{kind}`" not in pages] == []


def test_every_reason_code_is_used():
    source = "".join(path.read_text() for path in UTILS.rglob("*.py"))
    assert [code for code in Code if not re.search(rf"\bCode\.{code.name}\b", source)] == []


def test_no_two_classes_share_a_name():
    texts = (path.read_text() for folder in (UTILS, ROOT / "plugins/plugin_utils") for path in folder.rglob("*.py"))
    names = Counter(name for text in texts for name in re.findall(r"^class (\w+)", text, re.MULTILINE))
    assert [name for name, count in names.items() if count > 1] == []


def test_only_one_file_on_the_controller_uses_ansibles_private_attributes():
    def uses(path):
        attributes = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Attribute))
        private = {node.attr for node in attributes if node.attr[0] == "_" and ast.unparse(node.value) != "self"}
        return private - {"__version__", "__contains__", "_asdict", "_exit", "_fields", "_replace"}

    files = [*ROOT.glob("plugins/plugin_utils/*.py"), *ROOT.glob("plugins/action/*.py")]
    assert [path.name for path in files if uses(path)] == ["_internals.py"]


def test_no_example_archives_sooner_than_the_default():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "plugins/modules/nova_archive_deleted.py"]
    example = re.compile(
        r"(?:archive_older_than(?:: | ?= ?)|nova_archive_deleted.*older_than=|^    older_than: )(\d+)d", re.M
    )
    assert min(int(days) for page in pages for days in example.findall(page.read_text())) >= 62


def test_generated_files_are_up_to_date():
    for name, text in generate.files():
        assert (ROOT / name).read_text() == text, f"{name} is out of date. Run `make generate`."


def test_links_in_the_docs_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_source_has_no_syntax_that_python_39_lacks_and_ruff_lets_pass():
    for path in (ROOT / "plugins").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
            bare = [node.slice] if isinstance(node, ast.Subscript) else node.elts if isinstance(node, ast.Set) else []
            assert not any(isinstance(one, ast.NamedExpr) for one in bare), f"{path.name}, line {node.lineno}"
