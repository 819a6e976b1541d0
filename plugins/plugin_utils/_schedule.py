"""Checks the settings that the schedule role will store, and writes the timer's variables and its policy."""

from __future__ import annotations

import json
from typing import Any

import yaml

from ..module_utils._base.naming import PREFIX
from ..module_utils._base.options import Settings
from ..module_utils._base.result import Values
from ..module_utils._nova.exclusions import looks_like_id
from ..module_utils._role.group import PlayHost, groups_of, names_of
from . import _holds, _timer
from ._board import Board
from ._checks import SCHEDULE, check_names
from ._internals import RunningTask, Variables, own_role
from ._releases import evaluate
from ._role import RoleTask, local_folder
from ._variables import checked, set_by_user

_HEADER = f"# {_timer.WRITTEN_BY} Format version 1.\n# The tag !unsafe stops Ansible from templating a text.\n"


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # Tag each text, and never a list or a dictionary: before ansible-core 2.19, that empties the lists inside it.
        return self.represent_scalar("!unsafe" if "{" in text else "tag:yaml.org,2002:str", text, style='"')


_Dumper.add_representer(str, _Dumper.represent_text)


def check_schedule(action: RunningTask, variables: Variables, task: RoleTask) -> Values:
    """Check the timer's variables. They may be passwords, so the result has only the path of a file with them."""

    def own(key: str) -> Any:
        return evaluate(action.templar, variables[f"{PREFIX}{SCHEDULE}{key}"])

    keys = [name.removeprefix(PREFIX) for name in own_role(action.task).get_default_vars()]
    if own("state") != "present":
        # A mistake in the cleanup's variables must not prevent the removal of a timer.
        names = check_names(
            {name: one for name, one in variables.items() if str(name).startswith(PREFIX + SCHEDULE)}, keys
        )
        return _refusal(names.problems) if names.problems else {"warnings": names.notes}
    problems, notes = check_names(variables, keys)
    plain = evaluate(action.templar, set_by_user(action.task, variables))
    listed = {str(name): value for name, value in dict(own("variables")).items()}
    from_plain, from_listed, names = checked(plain), checked(listed), check_names(listed)
    changes, more = _timer.reconcile(from_plain.settings, from_listed.settings, local_folder(action))
    given = {**from_plain.settings, **from_listed.settings, **checked(changes).settings}
    stored, hidden, added = _with_all_holds(action, variables, given)
    problems += [
        *names.problems,
        *_timer.without_prefix(listed),
        *from_plain.problems,
        *from_listed.problems,
        *hidden,
    ]
    if problems:
        return _refusal(problems)

    projects = stored.get("exclude_projects", [])
    if not all(map(looks_like_id, projects)):
        action.add_environment(own("environment"))
        if "answer" not in (result := task.project_ids(stored)):
            return _refusal(result.get("problems") or [result.get("msg")])
        # The timer gets the ids too, so that it goes on after a project is renamed.
        projects = [id_ for ids in result["answer"].values() for id_ in ids]
        stored = {**stored, "exclude_projects": projects}
    values = {
        f"{PREFIX}keep_reports": int(own("keep_reports")),
        **_timer.budgets(int(own("budget_minutes")), stored),
        **plain,
        **listed,
        **changes,
        **{PREFIX + key: value for key, value in stored.items() if value != given.get(key)},
        **_timer.with_policy_folder(stored, own("config_dir")),
    }
    text = yaml.dump(json.loads(json.dumps(values, default=str)), Dumper=_Dumper, sort_keys=False, width=2**31)
    board, host = Board(action.task), variables["inventory_hostname"]
    board.write(host, "variables", [_HEADER, text])
    board.write(host, "policy", [_timer.policy_text(stored, projects)])
    return {
        **{f"{topic}_file": str(board.path(host, topic)) for topic in ("variables", "policy")},
        "retention": _timer.retention(stored),
        "holds": _timer.holds(stored),
        "reach": _timer.reach(stored, own("config_dir")),
        "warnings": [*notes, *names.notes, *more, *added],
    }


def _with_all_holds(action: RunningTask, variables: Variables, settings: Settings) -> _holds.Kept:
    """The timer runs with no play around it, so it must store whatever this play asks to keep, on any host."""
    kept, name = _holds.with_hidden(action, variables, settings), variables["inventory_hostname"]
    host = PlayHost(name, "", [], kept.settings, names=names_of(settings))
    (own,) = groups_of([host], _holds.bystanders(action, variables, [name]))
    problems = [*kept.problems, *(problem for other in own.bystanders for problem in other.problems)]
    return _holds.Kept(own.settings_of(host), problems, kept.notes)


def _refusal(problems: list[str]) -> Values:
    msg = "The timer was not changed. Fix the listed problems, then run again."
    return {"failed": True, "msg": msg, "problems": list(dict.fromkeys(problems))}
