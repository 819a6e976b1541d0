"""Runs one task of the role on the controller. module_utils/_role makes the decisions, and this code applies them."""

from __future__ import annotations

import json
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import cast

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ..module_utils._base.caller import as_environment
from ..module_utils._base.commands import as_arguments
from ..module_utils._base.errors import CleanupError
from ..module_utils._base.naming import PREFIX, ROLE_FOLDER
from ..module_utils._base.options import Settings
from ..module_utils._base.result import Values
from ..module_utils._base.shapes import Setup
from ..module_utils._base.times import iso, now
from ..module_utils._base.values import Json
from ..module_utils._db.options import CONNECTION
from ..module_utils._db.throttle import REPLICA_URLS
from ..module_utils._engine.subject import SUBJECT
from ..module_utils._engine.sweep import PURGE_TAG
from ..module_utils._hypervisors.options import LISTS
from ..module_utils._report.shapes import ReportResult
from ..module_utils._role import outcome, waiting
from ..module_utils._role.gate import Gate
from ..module_utils._role.group import Group, PlayHost, groups_of, label_of, names_of
from ..module_utils._role.survey import Survey
from ..module_utils._steps.batches import ARCHIVE, PURGE
from ..module_utils._steps.options import CLOUD, FINDINGS_FILE, options_of
from ..module_utils._steps.table import NO_STEP, STEPS, chosen_steps, setting
from . import _fetch, _holds, _hypervisors
from ._board import Board
from ._checks import TAGS, Checked, check_names, check_tags
from ._command import same_command, same_work, show_plainly
from ._internals import RunningTask, Variables, loader_of, play_of
from ._releases import cause_of_crash, evaluate, last_words, to_delegate_to, without_ssh_debug
from ._variables import checked, in_own_playbook, looks, picked_by_tags, set_by_user, warn_about_apply

Execute = Callable[[Settings, "str | None"], Json]
"""Runs a module. It takes the module's options, and the survey's folder if that folder is on this host."""

_SKIPPED = {"skipped": True}
_GIVEN_BY_A_PLAN = [PREFIX + key for key in ("audit", "plan", "subject")]
_WITH_LISTS = ("survey", "explain")
_ANSIBLES_OWN = ("ansible_facts", "deprecations", "diff", "exception", "invocation", "warnings")


class RoleTask:
    """One task of the role on one host. `execute` runs the task's own module on that host."""

    def __init__(self, action: RunningTask, variables: Variables, execute: Execute) -> None:
        self._action = action
        self._task = action.task
        self._variables = variables
        self._execute = execute
        self._host: str = variables["inventory_hostname"]
        self._board = Board(self._task)
        self.facts: dict[str, object] = {}
        """Facts that Ansible discovered while it ran the module, such as the host's Python interpreter."""

    def prepare(self) -> Values:
        """The result names the batch's hosts, because Ansible's own list may be read as templates."""
        variables, batch = self._variables, self._variables["ansible_play_batch"]
        own = [f"{topic}-{name}" for topic in ("step", "purged") for name in STEPS]
        # Ansible may give a second use of the role the same board.
        self._board.forget(self._host, ["host", "survey", "report", "commands", *own])
        tagged = [name for name, step in STEPS.items() if picked_by_tags(step.tags, self._task, variables)]
        if not tagged:
            warn_about_apply(self._task, variables)
            return {**_SKIPPED, "batch": batch}
        discard = PURGE.name in tagged and picked_by_tags([*ARCHIVE.tags, PURGE_TAG], self._task, variables)
        only_discards = discard and ARCHIVE.name not in tagged
        kept, names = _holds.with_hidden(self._action, variables, self._checked.settings), check_names(variables)
        settings, problems = kept.settings, [*self._checked.problems, *kept.problems]
        if len(batch) > 1 and play_of(self._task).strategy.endswith(("free", "host_pinned")):
            problems = [
                *problems,
                "The play's strategy lets hosts run ahead of each other, but all hosts of a deployment must run each "
                "task together. Give the play the linear strategy.",
            ]
        look = partial(looks, self._action, variables)
        absent = {name: look(name) for name in variables["ansible_play_hosts_all"] if name not in batch}
        hypervisors, about_groups = _hypervisors.hosts_of(settings, variables["groups"])
        host = PlayHost(
            self._host,
            iso(now()),
            chosen_steps([*tagged, ARCHIVE.name] if only_discards else tagged, settings),
            _without_secrets(settings),
            self._task.check_mode,
            label_of(settings),
            looks=look(self._host) if absent else [],
            absent=absent,
            dropped=[name for name in absent if name not in variables["ansible_play_hosts"]],
            config=settings.get("nova_config"),
            problems=[
                *self._tag_problems,
                *names.problems,
                *problems,
                *about_groups,
                *_fetch.folder_problems(settings),
            ],
            notes=[*names.notes, *kept.notes],
            hypervisors=hypervisors,
            names=names_of(settings),
            only_discards=only_discards,
        )
        # Do this even if all of the host's steps are off, because its exclusions apply to its whole deployment.
        if len(batch) > 1:
            result = self._phase(Group([host]), self._connection(cloud=False))
            answer = result.get("answer") or {"failure": result["msg"], "unreachable": "unreachable" in result}
            host = replace(host, **{**answer, "problems": [*host.problems, *answer.get("problems", ())]})
        self._board.put(self._host, "host", asdict(host))
        return {"started": host.started, "hypervisors": bool(hypervisors), "batch": batch}

    def list_hypervisors(self) -> Values:
        if not (group := self._led_group) or group.stoppers or not group.hypervisors:
            return {"hosts": []}
        again = bool(self._board.get(self._host, "survey"))
        if again and not self._looks_again(group):
            return {"hosts": []}
        names = to_delegate_to(group.hypervisors, self._action.templar, self._variables)
        _hypervisors.begin(self._board, self._host, iso(now()), names, group.leader.settings, again=again)
        return {"hosts": names}

    def survey(self) -> Values:
        if not (group := self._led_group):
            return _SKIPPED
        started = time.monotonic()
        result = {} if group.stoppers else self._phase(group, self._connection(cloud=True), send_plan=True)
        failure: Setup = {
            "failed": True,
            "problems": group.stoppers or result.get("problems") or [str(result.get("msg"))],
        }
        survey = {**(result.get("answer") or asdict(Survey(failure))), "seconds": time.monotonic() - started}
        self._board.put(self._host, "survey", survey)
        gate = self._gate(group, Survey.of(survey))
        return {"work": any(map(gate.starts, gate.calls)), "look_again": self._looks_again(group)}

    def _looks_again(self, group: Group) -> bool:
        gate = self._gate(group, self._survey(group))
        return bool(group.hypervisors) and any(STEPS[call.step].looks_twice for call in gate.calls if gate.starts(call))

    def step(self, name: str) -> Values:
        if not (group := self._group):
            return _SKIPPED
        survey = self._survey(group)
        gate = self._gate(group, survey)
        call = next((call for call in gate.calls if (call.step, call.host) == (name, self._host)), None)
        if not (call and gate.starts(call)):
            return _SKIPPED
        self._task.check_mode = group.check_mode
        arguments = {**self._connection(cloud=STEPS[name].cloud), **gate.arguments(call)}
        if REPLICA_URLS in options_of(STEPS[name]):
            arguments[REPLICA_URLS.name] = self._checked.settings.get(REPLICA_URLS.key)
        started = time.monotonic()
        away = FINDINGS_FILE.name in arguments and not self._led_group  # the survey's folder is on the first host
        try:
            arguments[LISTS.name] = self._send_lists(group)
            if away:
                arguments[FINDINGS_FILE.name] = _fetch.file_to_bring(self._action)
            result = self._run(arguments, survey.folder if self._led_group else None)
        except CleanupError as error:
            away, result = False, {"failed": True, "msg": str(error)}
        if away:
            copy = self._board.path(self._host, f"purged-{name}")
            with suppress(AnsibleError, OSError):  # the report says how many servers it cannot name
                self._action.copy_from_host(arguments[FINDINGS_FILE.name], copy)
        kept = {key: value for key, value in result.items() if key not in _ANSIBLES_OWN}
        try:
            self._board.put(self._host, f"step-{name}", {**kept, "task_seconds": time.monotonic() - started})
        except CleanupError as error:  # the report cannot tell what this step did, so its task must
            return {
                "failed": True,
                "changed": kept.get("changed", False),
                "counts": kept.get("counts"),
                "msg": str(error),
            }
        if result.get("failed"):
            return {
                "failed": True,
                "changed": result.get("changed", False),
                "msg": "This step failed. The role's last task says why.",
            }
        return {**result, "changed": False} if group.audit else result

    def report(self) -> Values:
        if not (group := self._led_group):
            return _SKIPPED
        survey = self._survey(group)
        gathered = outcome.gather(group, survey, self._gate(group, survey), self._rerun(group, survey))
        self._board.put(self._host, "commands", waiting.to_print(gathered["held_by_host"]))
        if group.audit:
            gathered["command"] = self._run_command(group, _GIVEN_BY_A_PLAN, ())
        if not group.leader.unreachable:
            gathered["purged_files"] = self._send_purged(survey)
        result = {} if group.leader.unreachable else self._phase(group, {}, gathered=gathered)
        published = result.get("answer") or outcome.unwritten_report(group, gathered, result.get("msg"))._asdict()
        values, lines, settings = published["values"], published["screen"], group.leader.settings
        if "fetch_dir" in settings and published["written"]:
            try:
                copies = _fetch.fetch(
                    self._action, self._variables, settings, published["written"], published["own_folder"]
                )
                values, lines = {**values, "fetched": copies}, [*lines, f"On the controller: {copies['html']}"]
            except (CleanupError, AnsibleError) as error:
                why = (
                    f"The reports could not be copied to {PREFIX}fetch_dir. You can read them on {self._host}. {error}"
                )
                values = {**values, "ok": False, "problems": [*values["problems"], why]}
        self._board.put(self._host, "report", values)
        return {"lines": lines}

    def explain(self) -> Values:
        if (group := self._led_group) and not (group.subjects or group.stoppers):
            return {
                "failed": True,
                "msg": f"There is nothing to explain, because no subject was given. Add -e {PREFIX}subject=ID.",
            }
        return self._answer("run", "subject", "story", cloud=True)

    def undo(self) -> Values:
        return self._answer("undo", "undo_journal", "lines", cloud=False)

    def _answer(self, playbook: str, key: str, lines: str, *, cloud: bool) -> Values:
        """Run explain or undo, which is one task on each deployment's first host. It may advise running `playbook`."""
        if not (group := self._led_group):
            return _SKIPPED
        command, lacking = same_command(playbook, loader_of(self._task), [PREFIX + key], _limit(group))
        self._task.check_mode = group.check_mode
        result = {} if group.stoppers else self._phase(group, self._connection(cloud=cloud), command=command)
        if not (answer := result.get("answer")):
            problems = group.stoppers or result.get("problems") or [result.get("msg")]
            return {"failed": True, "msg": "Nothing was done. See the list of problems.", "problems": problems}
        if lacking and any(command in line for line in answer[lines]):
            answer[lines].append(
                f"The command leaves out values that may be secret. Give these again: {', '.join(lacking)}."
            )
        return {**answer, "failed": False}  # a later task fails, after the lines have been printed

    def result(self) -> Values:
        if not (group := self._group):
            return {**outcome.nothing_picked(), **_SKIPPED}
        reports = [(one, self._report(one)) for one in self._groups]
        return {**self._report(group), "check_mode": False, "stats": outcome.stats(reports)}

    def finish(self) -> Values:
        if group := self._group:
            show_plainly([] if self._task.no_log else self._board.get(self._host, "commands") or [])
            return outcome.ending(group, self._host, self._report(group))
        if self._groups or not in_own_playbook(self._task):
            return _SKIPPED
        advice = f"Check your tags, and the variables that switch steps on and off. The tags are: {', '.join(TAGS)}."
        return {"failed": True, "msg": NO_STEP, "problems": [*self._tag_problems, advice]}

    def project_ids(self, settings: Settings) -> Json:
        """Ask the host for the ids of the held projects. `settings` are the timer's, and not this task's."""
        self._checked = Checked(dict(settings), [])
        host = PlayHost(self._host, iso(now()), [], _without_secrets(settings))
        return self._phase(Group([host]), self._connection(cloud=True))

    @cached_property
    def _checked(self) -> Checked:
        return checked(evaluate(self._action.templar, set_by_user(self._task, self._variables)))

    @property
    def _tag_problems(self) -> list[str]:
        tags = {*self._variables["ansible_run_tags"], *self._variables["ansible_skip_tags"]}
        return check_tags(tags) if in_own_playbook(self._task) else []

    @cached_property
    def _groups(self) -> list[Group]:
        found = (self._board.get(name, "host") for name in self._variables["ansible_play_batch"])
        present = [PlayHost(**host) for host in found if host]
        key = " ".join(f"{host.name} {host.started}" for host in present)
        if (others := self._board.get(key, "bystanders")) is None and present:
            others = list(map(asdict, _holds.bystanders(self._action, self._variables, [one.name for one in present])))
            self._board.put(key, "bystanders", others)
        groups = groups_of(present, [PlayHost(**host) for host in others or ()])
        return [one for one in groups if any(host.steps for host in one.hosts)]

    @property
    def _group(self) -> Group | None:
        return next((one for one in self._groups if any(host.name == self._host for host in one.hosts)), None)

    @property
    def _led_group(self) -> Group | None:
        return next((one for one in self._groups if one.leader.name == self._host), None)

    def _survey(self, group: Group) -> Survey:
        survey = self._board.get(group.leader.name, "survey")
        missing = (
            "The survey task has not run, so no step can start. Use the default linear strategy, and start the role at "
            "its first task."
        )
        return Survey.of(survey) if survey else Survey({"failed": True, "msg": missing})

    def _report(self, group: Group) -> ReportResult:
        if report := self._board.get(group.leader.name, "report"):
            return cast("ReportResult", report)
        survey = self._survey(group)
        gathered = outcome.gather(group, survey, self._gate(group, survey))
        return outcome.unwritten_report(group, gathered, f"Host {group.leader.name} did not write a report.").values

    def _gate(self, group: Group, survey: Survey) -> Gate:
        done = {
            (call.step, call.host): self._board.get(call.host, f"step-{call.step}")
            for call in survey.calls
            if call.work
        }
        results = {key: result for key, result in done.items() if result}
        seconds = survey.seconds - survey.seconds_on_limits
        return Gate(
            survey.calls, survey.every_cell_read, results, group.dropped, seconds, bool(survey.barred), survey.unseen
        )

    def _send_purged(self, survey: Survey) -> list[str]:
        """Copy the other hosts' lists of purged servers to this host."""
        files = (self._board.path(call.host, f"purged-{call.step}") for call in survey.calls)
        copies: list[str] = []
        with suppress(AnsibleError):  # the report says how many servers it cannot name
            copies += (self._action.copy_to_host(file, file.name) for file in files if file.exists())
        return copies

    def _run_command(self, group: Group, without: Sequence[str], more_hosts: Sequence[str]) -> str:
        whole = same_work(loader_of(self._task), without, _limit(group), more_hosts)
        # Our playbook would lack the variables of the operator's own play, and so its holds.
        return whole if in_own_playbook(self._task) else whole.replace("stacktidy.cleanup.run", "YOUR_PLAYBOOK", 1)

    def _rerun(self, group: Group, survey: Survey) -> waiting.Rerun | None:
        def command(more_hosts: Sequence[str]) -> str:
            if not survey.options.get("erase"):
                return self._run_command(group, waiting.OWN_VARIABLES, more_hosts)
            by_id = shlex.join(as_arguments(SUBJECT.variable, survey.options["subject"]))  # a name must not be stored
            return f"{self._run_command(group, [*waiting.OWN_VARIABLES, SUBJECT.variable], more_hosts)} {by_id}"

        if survey.plan:  # a command without the plan would lack its ages and holds, so only the audit gives commands
            return None
        return waiting.Rerun(command, self._variables["groups"]["all"], survey.options.get("hypervisors") or ())

    def _connection(self, *, cloud: bool) -> Settings:
        settings = self._checked.settings
        return {one.name: settings[one.key] for one in (*CONNECTION, *(CLOUD if cloud else ())) if one.key in settings}

    def _send_lists(self, group: Group) -> str | None:
        if not group.hypervisors:
            return None
        try:
            return _hypervisors.send(self._action, self._board, group.leader.name, group.hypervisors)
        except AnsibleError as error:
            raise CleanupError(f"Cannot send the hypervisors' guest lists to {self._host}: {error}") from None

    def _phase(self, group: Group, connection: Settings, *, send_plan: bool = False, **more: object) -> Json:
        def call(*, may_install: bool) -> Json:
            try:
                sent = _fetch.send_plan(self._action, group.leader.settings) if send_plan else None
                more[LISTS.name] = self._send_lists(group) if self._task.args["phase"] in _WITH_LISTS else None
            except AnsibleError as error:
                return {"failed": True, "msg": f"Cannot send the plan to {self._host}: {error}"}
            except CleanupError as error:
                return {"failed": True, "msg": str(error)}
            request = json.dumps({"group": asdict(group), "may_install": may_install, "sent_plan": sent, **more})
            return self._run({"phase": self._task.args["phase"], "request": request, **connection})

        result = call(may_install=setting(group.leader.settings, "install_libraries"))
        if "python_path" not in result:
            return result
        self._board.put(self._host, "libraries", result["python_path"])
        return call(may_install=False)

    def _run(self, arguments: Settings, folder: str | None = None) -> Json:
        # Pass the folder on, because a local task starts in the playbooks folder of the installed collection.
        self._action.tell_module({ROLE_FOLDER: str(local_folder(self._action) or "."), **as_environment()})
        if libraries := self._board.get(self._host, "libraries"):
            self._action.add_environment({"PYTHONPATH": libraries})
        try:
            result = self._execute(arguments, folder)
        except AnsibleError as error:
            # The other hosts and the report continue, and the play fails at its end.
            lost = {"unreachable": True} if isinstance(error, AnsibleConnectionFailure) else {}
            msg = f"Ansible cannot run a module on {self._host}: {without_ssh_debug(error)}"
            return {"failed": True, "msg": msg, **lost}
        self.facts.update(result.get("ansible_facts", {}))
        if cause := cause_of_crash(result):
            result["msg"] = f"The module cannot start on {self._host}: {cause}"
        elif words := result.get("failed") and last_words(result):
            result["msg"] = f"{result['msg']} {words}"
        return result


def _without_secrets(settings: Settings) -> Settings:
    secret = {option.key for option in (*CONNECTION, *CLOUD, REPLICA_URLS)}
    return {key: value for key, value in settings.items() if key not in secret}


def _limit(group: Group) -> list[str] | None:
    return [host.name for host in group.hosts] if group.one_of_several else None


def local_folder(action: RunningTask) -> Path | None:
    """Return the folder in which the operator ran the command, or None if the host is not this machine."""
    return Path.cwd() if action.is_local else None
