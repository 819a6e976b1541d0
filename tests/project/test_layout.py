"""Checks where code lives, and what it may import."""

import ast
import re
import sys
from collections import Counter

from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.reasons import Code

from tests.lab.paths import ROOT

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
    ("migrations", "hosts"): "A host that the operator has called retired can have no guest.",
    ("servers", "migrations"): "Correcting a server's host finishes the migration that took its guest there.",
    ("servers", "volumes"): "Correcting a server's host deletes the attachments on the old host.",
    ("servers", "allocations"): "Correcting a server's host or state moves or frees its allocation.",
}

LIBRARIES = {
    "ansible": "_ansible/module.py",
    "pymysql": "_db/session.py",
    "openstack": "_cloud/cloud.py",
    "keystoneauth1": "_cloud/cloud.py",
}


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
    assert list(UTILS.rglob("__init__.py")) == [start := UTILS / "_ansible/__init__.py"]
    assert "from ." not in start.read_text()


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
        return private - {"__version__", "__contains__", "_asdict", "_exit", "_fields", "_replace", "__str__"}

    files = [*ROOT.glob("plugins/plugin_utils/*.py"), *ROOT.glob("plugins/action/*.py")]
    assert [path.name for path in files if uses(path)] == ["_internals.py"]


def test_source_has_no_syntax_that_python_39_lacks_and_ruff_lets_pass():
    for path in (ROOT / "plugins").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
            bare = [node.slice] if isinstance(node, ast.Subscript) else node.elts if isinstance(node, ast.Set) else []
            assert not any(isinstance(one, ast.NamedExpr) for one in bare), f"{path.name}, line {node.lineno}"


def test_no_type_is_joined_with_none_where_python_39_would_evaluate_that():
    for path in (ROOT / "plugins").rglob("*.py"):
        tree = ast.parse(path.read_text())
        hints = [getattr(node, field, None) for node in ast.walk(tree) for field in ("annotation", "returns")]
        postponed = {node for hint in filter(None, hints) for node in ast.walk(hint)}
        unions = (node for node in ast.walk(tree) if isinstance(node, ast.BinOp) and node not in postponed)
        assert [node.lineno for node in unions if ast.unparse(node.right) == "None"] == [], path.name


def test_file_that_says_it_does_no_io_reaches_no_database_service_or_file():
    pure = [path for path in UTILS.rglob("*.py") if "It does no I/O." in path.read_text()]
    doors = re.compile(r"\.(db|api|cloud|services|census|schema)\.|(?<!def )\bopen(_file)?\(|\.read_text\(")
    assert len(pure) > 40
    assert [path.name for path in pure if doors.search(path.read_text())] == []


def test_unit_tests_mirror_the_source():
    def plain(path, top):
        return tuple(part.removeprefix("test").lstrip("_") for part in path.relative_to(top).parts)

    source = {plain(path, UTILS) for path in UTILS.rglob("*.py")}
    source.update(plain(path, ROOT / "plugins") for path in ROOT.glob("plugins/plugin_utils/*.py"))
    assert {plain(path, ROOT / "tests/unit") for path in ROOT.glob("tests/unit/**/test_*.py")} - source == set()
