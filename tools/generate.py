"""Writes the files that Ansible needs as static text, from the table of steps. Run `make generate`."""

import importlib
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parent.parent
NOTICE = "Written by `make generate`."
_UTILS = "ansible_collections.stacktidy.cleanup.plugins.module_utils"
_FUTURE = "from __future__ import annotations\n"
_SHARED_RETURNS = "# `make generate` writes the rest, from tools/returns.\n"
_ROLE = "roles/nova_cleanup"
_OTHER_DATABASE_MODULES = (
    "nova_cell_info",
    "nova_instance_info",
    "nova_instance_unarchive",
    "nova_journal_restore",
    "nova_plan_info",
)

File = tuple[str, str]


class _Dumper(yaml.SafeDumper):
    """A YAML dumper that indents lists, because ansible-lint requires that."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _yaml(document: object, *comments: str) -> str:
    head = "".join(f"# {line}\n" for line in (NOTICE, *comments))
    return f"---\n{head}{yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=110)}"


def _catalog(steps: list[Any]) -> File:
    def listed(name: str, values: Iterable[str]) -> str:
        return f"{name} = (\n" + "".join(f'    "{value}",\n' for value in sorted(set(values))) + ")\n"

    actions = [action for step in steps for action in step.actions]
    losing = sorted({(action.name, action.loses.key) for action in actions if action.loses})
    losses = "".join(f'    "{name}": "{key}",\n' for name, key in losing)
    of_steps = "".join(f'    ("{step.name}", "{kind}"),\n' for step in steps for kind in step.kinds)
    about = f"What all sweeps declare. A module loads only its own sweep, so it cannot ask the others.\n\n{NOTICE}"
    parts = (
        f'"""{about}\n"""\n\n{_FUTURE}\n',
        listed("ACTIONS", (action.name for action in actions)),
        listed("DESTROYING", (action.name for action in actions if action.destroys)),
        f"LOSSES = {{\n{losses}}}\n",
        f"_KINDS = (\n{of_steps})\n",
        "KINDS_OF = {step: [kind for own, kind in _KINDS if own == step] for step, _kind in _KINDS}\n",
        "ALL_KINDS = sorted({kind for _step, kind in _KINDS})\n",
    )
    return "plugins/module_utils/_engine/catalog.py", "".join(parts)


def _reason_codes(codes: Iterable[Any]) -> File:
    def listed(*, needs_person: bool) -> str:
        chosen = sorted((code for code in codes if code.needs_person == needs_person), key=lambda code: code.key)
        return "".join(f"- `{code.key}`: {code.gist}. {code.what_to_do}\n" for code in chosen)

    return (
        "docs/reason-codes.md",
        f"<!-- {NOTICE} -->\n# Reason codes\n\n"
        "Each finding that is not fixed has a `reason_code`, as has each held server.\n"
        "Test that code, because the words in `reason` may change.\n\n"
        f"## Needs a person\n\n{listed(needs_person=True)}\n## Needs nobody\n\n{listed(needs_person=False)}",
    )


def _readme(losses: Iterable[Any]) -> File:
    by_time: dict[str, list[str]] = {}
    for loss in losses:
        by_time.setdefault(loss.when, []).append(loss.words())
    texts = {when: "; ".join(things) for when, things in by_time.items()}
    rows = "".join(f"| {text[0].upper()}{text[1:]} | {when} |\n" for when, text in texts.items())
    table = re.compile(rf"(?<=<!-- {re.escape(NOTICE)} -->\n)(?:\|.*\n)*")
    text = (ROOT / "README.md").read_text()
    return "README.md", table.sub(lambda _old: f"| What a run destroys for good | When |\n|---|---|\n{rows}", text)


def _returns(step: Any) -> File:
    path = f"plugins/modules/{step.module}.py"
    parts = ("batches" if step.by_cell else "sweep", "budget")
    shared = "".join((ROOT / f"tools/returns/{part}.yml").read_text() for part in parts)
    block = re.compile(rf'(RETURN = r"""\n.*?)(?:{re.escape(_SHARED_RETURNS)}.*?)?"""', re.DOTALL)
    return path, block.sub(lambda own: f'{own[1]}{_SHARED_RETURNS}{shared}"""', (ROOT / path).read_text(), count=1)


def _runtime(steps: list[Any]) -> File:
    def group(modules: list[str], wider: str | None) -> list[object]:
        return [*([{"metadata": {"extend_group": [f"stacktidy.cleanup.{wider}"]}}] if wider else []), *sorted(modules)]

    groups = {
        "nova": group([*_OTHER_DATABASE_MODULES, *(step.module for step in steps if step.by_cell)], "sweep"),
        "sweep": group([step.module for step in steps if not (step.by_cell or step.cloud)], "cloud"),
        "cloud": group(["nova_explain_info", *(step.module for step in steps if step.cloud)], None),
    }
    about = (
        "The modules in the group nova take the database options.",
        "The modules in the group sweep also take the options that all sweeps share.",
        "The modules in the group cloud also take the options for the OpenStack login.",
    )
    public = sorted(path.stem for path in ROOT.glob("plugins/modules/nova_*.py"))
    private = {path.stem: {"private": True} for path in sorted(ROOT.glob("plugins/modules/_*.py"))}
    routing = {"modules": {**private, **{name: {"action_plugin": "stacktidy.cleanup._step"} for name in public}}}
    oldest = importlib.import_module(f"{_UTILS}._base.oldest_ansible").OLDEST_ANSIBLE
    runtime = {"requires_ansible": f">={oldest}.0", "action_groups": groups, "plugin_routing": routing}
    return "meta/runtime.yml", _yaml(runtime, *about)


def _variables(table: Any) -> Iterator[File]:
    role = yaml.safe_load((ROOT / "tools/role.yml").read_text())
    readable, derived = [*role.pop("readable"), *(option.key for option in table.ROLE_ONLY)], role.pop("derived")
    specs = {}
    for key, option in table.VARIABLES.items():
        kept = ("type", "elements", "choices", *(["default"] if key in readable else []))
        specs[option.variable] = {"description": option.role, **{k: v for k, v in option.spec().items() if k in kept}}
    yield f"{_ROLE}/meta/argument_specs.yml", _yaml({"argument_specs": {"main": {**role, "options": specs}}})
    defaults = {name: spec["default"] for name, spec in specs.items() if "default" in spec}
    about = (
        "meta/argument_specs.yml describes every variable. A variable that is not set here has its module's default."
    )
    yield f"{_ROLE}/defaults/main.yml", _yaml({**defaults, **derived}, about)


def _tasks(steps: list[Any]) -> Iterator[File]:
    tasks = "\n".join(
        f"    - name: {step.title}\n      stacktidy.cleanup.{step.module}: {{ _step: {step.name} }}\n"
        for step in steps
        if step.module
    )
    yield (
        f"{_ROLE}/tasks/steps.yml",
        f"---\n# {NOTICE}\n"
        "- name: Ask the hypervisors again, if a repair depends on where a guest is\n"
        "  ansible.builtin.include_tasks: hypervisors.yml\n"
        "  when: >-\n"
        "    _nova_cleanup_run.batch | map('extract', hostvars)\n"
        "    | map(attribute='_nova_cleanup_survey.look_again', default=false) is any\n"
        "  tags: [always]\n\n"
        "# Each task has only the option _step. The module's action plugin then takes the real options from the\n"
        "# survey and the purge gate, or skips the task.\n"
        "# If a step fails, the other steps still run. The play then fails at the end.\n"
        f"- name: Run the steps in order # noqa: ignore-errors\n"
        f"  tags: [always]\n  ignore_errors: true\n  block:\n{tasks}",
    )
    tags = sorted({tag for step in steps for tag in step.tags})
    listed = [{"name": "Pick the steps by their tags", "ansible.builtin.meta": "noop", "tags": tags}]
    yield (
        f"{_ROLE}/tasks/tags.yml",
        _yaml(listed, "This task does nothing. It exists so that --list-tags shows these tags."),
    )


def files() -> Iterator[File]:
    """Yield the path and the text of each generated file."""
    table = importlib.import_module(f"{_UTILS}._steps.table")
    steps = list(table.STEPS.values())
    called = [step for step in steps if step.module]
    yield from (_catalog(steps), _runtime(called), *_variables(table), *_tasks(steps), *map(_returns, called))
    yield _reason_codes(importlib.import_module(f"{_UTILS}._base.reasons").Code)
    yield _readme(importlib.import_module(f"{_UTILS}._base.losses").Loss)


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT / ".build"))
    for name, text in files():
        if not (ROOT / name).exists() or (ROOT / name).read_text() != text:
            (ROOT / name).write_text(text)
            print(f"Wrote {name}")
