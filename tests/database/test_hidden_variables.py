"""Each way in which Ansible can deliver, hide or skip a variable. A hold is obeyed, or nothing is changed."""

import json

import pytest

from tests.database.plays import ROLE, controllers, ours, own_playbook, play
from tests.lab.commands import passed, report

pytestmark = [pytest.mark.slow, pytest.mark.own_server]
ARCHIVE, PURGE = "stacktidy.cleanup.nova_archive_deleted", "stacktidy.cleanup.nova_shadow_purge"


@pytest.fixture
def servers(nova):
    """Two servers that are to be held, one that only a longer age keeps, and one that may go."""
    return nova.instance(400), nova.archived(400), nova.archived(100), nova.archived(400)


def places(nova, servers):
    return [nova.place(uuid) for uuid in servers]


def keeping(servers):
    return {"exclude_instances": list(servers[:2]), "purge_older_than": "365d"}


OBEYED = ["main", "shadow", "shadow", "gone"]
HELD = ["main", "shadow", "gone", "gone"]


@pytest.mark.parametrize(
    ("parts", "arguments"),
    [
        ({"serial": 1, "roles": [ROLE]}, ()),
        ({"roles": [ROLE]}, ("--limit", "one")),
        pytest.param({"roles": [{"role": ROLE, "run_once": True}]}, (), marks=pytest.mark.extra),
        pytest.param({"roles": [{"role": ROLE, "when": "inventory_hostname == 'one'"}]}, (), marks=pytest.mark.extra),
        ({"hosts": "one", "roles": [{"role": ROLE, "delegate_to": "two"}]}, ()),
        ({"roles": [ROLE]}, ()),
    ],
    ids=["serial", "limit", "run_once", "when", "delegate_to", "together"],
)
def test_hold_and_longer_age_of_the_second_host_are_obeyed(nova, servers, tmp_path, parts, arguments):
    one, two = {"purge_older_than": "90d", "cloud": "admin"}, {**keeping(servers), "cloud": "admin-internal"}
    inventory = controllers(tmp_path, one=one, two=two)
    passed(
        own_playbook(
            nova, tmp_path, [play(**{"hosts": "all", **parts})], *inventory, *arguments, **ours(purge_older_than=None)
        )
    )
    assert places(nova, servers) == OBEYED


def test_play_variable_that_differs_for_a_later_batch_is_obeyed(nova, servers, tmp_path):
    by_host = {"held": {"one": [], "two": servers[:2]}, **ours(exclude_instances="{{ held[inventory_hostname] }}")}
    site = play(hosts="all", serial=1, vars=by_host, roles=[ROLE])
    passed(own_playbook(nova, tmp_path, [site], *controllers(tmp_path, one={}, two={})))
    assert places(nova, servers) == HELD


def test_switch_of_a_later_batch_is_obeyed_but_not_the_age_of_another_deployment(nova, servers, tmp_path):
    hosts = {"one": {"name": "North"}, "two": {"name": "North", "archive": False}}
    hosts["far"] = {"name": "South", "shadow_purge": False}
    site = play(hosts="all", serial=1, roles=[ROLE])
    passed(own_playbook(nova, tmp_path, [site], *controllers(tmp_path, **hosts), "--limit", "one"))
    assert places(nova, servers) == ["main", "gone", "gone", "gone"]


@pytest.mark.parametrize(
    ("parts", "arguments", "said"),
    [
        ({"serial": 1}, (), "without serial"),
        ({}, ("--tags", "purge"), "Your tags skip"),
        ({}, ("--start-at-task", "Check the variables, and find each host's deployment"), "--start-at-task"),
    ],
    ids=["serial", "tags", "start-at-task"],
)
@pytest.mark.parametrize("setter", ["set_fact", pytest.param("include_vars", marks=pytest.mark.extra)])
def test_hold_in_a_task_that_has_not_run_stops_the_role(nova, servers, tmp_path, parts, arguments, said, setter):
    hold = ours(exclude_instances=servers[:2])
    (tmp_path / "holds.yml").write_text(json.dumps(hold))
    task = {setter: hold if setter == "set_fact" else "holds.yml", "when": "inventory_hostname == 'two'"}
    site, before = play(hosts="all", pre_tasks=[task], roles=[ROLE], **parts), nova.snapshot()
    done = own_playbook(nova, tmp_path, [site], *controllers(tmp_path, one={}, two={}), *arguments)
    assert nova.snapshot() == before
    assert done.returncode == 2
    assert said in done.stdout, done.stdout


@pytest.mark.parametrize("how", ["earlier play", "include_role", "file of a role", "limit"])
def test_hold_that_is_set_further_away_stops_the_role_too(nova, servers, tmp_path, how):
    hold, arguments = ours(exclude_instances=servers[:2]), ("--tags", "purge")
    for name, content in (
        ("sets/tasks/main.yml", [{"set_fact": hold}]),
        ("loads/tasks/main.yml", [{"include_vars": "{{ site }}.yml"}]),
        ("loads/vars/prod.yml", hold),
    ):
        (path := tmp_path / "roles" / name).parent.mkdir(parents=True)
        path.write_text(json.dumps(content))
    for_two = {"set_fact": hold, "when": "inventory_hostname == 'two'"}
    plays = {
        "earlier play": [play(tasks=[{"set_fact": hold}]), {"import_playbook": "stacktidy.cleanup.run"}],
        "include_role": [play(pre_tasks=[{"include_role": {"name": "sets"}}], roles=[ROLE])],
        "file of a role": [play(vars={"site": "prod"}, roles=["loads", ROLE])],
        "limit": [play(hosts="all", pre_tasks=[for_two], roles=[ROLE])],
    }[how]
    if how == "limit":
        arguments = (*controllers(tmp_path, one={}, two={}), "--limit", "one")
    before, done = nova.snapshot(), own_playbook(nova, tmp_path, plays, *arguments)
    assert nova.snapshot() == before
    assert ("left out by --limit" if how == "limit" else "Your tags skip") in done.stdout, done.stdout


def test_start_in_the_middle_of_the_role_changes_nothing(nova, servers, tmp_path):
    before = nova.snapshot()
    done = nova.playbook(
        "run", tmp_path, "--start-at-task", "Search each deployment for leftovers", purge_older_than="0"
    )
    assert nova.snapshot() == before
    assert done.returncode == 2


def test_tasks_that_set_other_variables_stop_nothing(nova, servers, tmp_path):
    (tmp_path / "other.yml").write_text("colour: blue")
    tasks = [{"set_fact": {"size": 1}}, {"include_vars": "other.yml"}, {"debug": {}, "register": "said"}]
    site = play(hosts="all", serial=1, pre_tasks=tasks, roles=[ROLE])
    passed(
        own_playbook(
            nova, tmp_path, [play(tasks=tasks), site], *controllers(tmp_path, one={}, two={}), "--tags=database"
        )
    )
    assert places(nova, servers) == ["gone"] * 4


def test_module_defaults_that_keep_more_are_obeyed_and_bolder_ones_are_not(nova, servers, tmp_path):
    young = nova.instance(10)
    defaults = {
        ARCHIVE: {"exclude_instances": [servers[0]], "older_than": "0"},
        PURGE: {"older_than": "365d"},
        "group/stacktidy.cleanup.nova": {"exclude_instances": "{{ legal }}"},
    }
    site = play(vars={"legal": [servers[1]]}, module_defaults=defaults, roles=[ROLE])
    passed(own_playbook(nova, tmp_path, [site]))
    assert places(nova, [*servers, young]) == [*OBEYED, "main"]


def test_module_default_that_has_no_variable_of_its_own_stops_the_role(nova, servers, tmp_path):
    site, before = play(module_defaults={PURGE: {"before": "2020-01-01"}}, roles=[ROLE]), nova.snapshot()
    done = own_playbook(nova, tmp_path, [site])
    assert nova.snapshot() == before
    assert "Set nova_cleanup_purge_older_than" in done.stdout, done.stdout


def test_holds_add_up_when_one_variable_overrides_another(nova, tmp_path):
    uuids = in_group, in_host, in_play, in_file, as_parameter, first, last = [nova.archived(400) for _ in range(7)]
    free = nova.archived(400)
    (tmp_path / "group_vars").mkdir()
    for name, uuid in (("group_vars/all.yml", in_group), ("holds.yml", in_file)):
        (tmp_path / name).write_text(json.dumps(ours(exclude_instances=[uuid])))
    role = {"role": ROLE, **ours(exclude_instances=[as_parameter])}
    site = play(hosts="one", vars=ours(exclude_instances=[in_play]), vars_files=["holds.yml"], roles=[role])
    arguments = (
        *controllers(tmp_path, one={"exclude_instances": in_host}),
        "-e",
        f"nova_cleanup_exclude_instances={first}",
    )
    passed(own_playbook(nova, tmp_path, [site], *arguments, **ours(exclude_instances=[last])))
    assert places(nova, [*uuids, free]) == [*["shadow"] * 7, "gone"]


def test_holds_of_several_files_and_tasks_add_up_even_with_a_limit(nova, tmp_path):
    uuids = [nova.archived(400) for _ in range(8)]
    holds = [ours(exclude_instances=[uuid]) for uuid in uuids]
    (tmp_path / "group_vars/all").mkdir(parents=True)
    for name, hold in zip(
        ("group_vars/all/legal.yml", "group_vars/all/ops.yml", "a.yml", "b.yml"), holds[:4], strict=True
    ):
        (tmp_path / name).write_text(json.dumps(hold))
    tasks = [{"include_vars": "a.yml"}, {"include_vars": "b.yml"}, *({"set_fact": hold} for hold in holds[4:6])]
    site = play(hosts="all", pre_tasks=[*tasks, {"set_fact": holds[6], "when": False}], roles=[ROLE])
    passed(own_playbook(nova, tmp_path, [site], *controllers(tmp_path, one={})))
    site = play(hosts="all", pre_tasks=tasks, roles=[ROLE])
    passed(own_playbook(nova, tmp_path, [site], *controllers(tmp_path, one={}, two={}), "--limit", "one"))
    assert places(nova, uuids) == [*["shadow"] * 6, "gone", "gone"]


@pytest.mark.parametrize("how", ["roles", "include_role"])
def test_hold_of_one_use_of_the_role_holds_for_the_other(nova, servers, tmp_path, how):
    uses = [ours(exclude_instances=[uuid]) for uuid in servers[:2]]
    parts = {
        "roles": {"roles": [{"role": ROLE, **one} for one in uses]},
        "include_role": {"tasks": [{"include_role": {"name": ROLE}, "vars": one} for one in uses]},
    }[how]
    passed(own_playbook(nova, tmp_path, [play(**parts)]))
    assert places(nova, servers) == HELD


def test_tag_purge_skips_or_picks_everything_that_destroys_rows(nova, tmp_path):
    deleted, archived = nova.instance(400), nova.archived(400)
    passed(own_playbook(nova, tmp_path, [play(roles=[ROLE])], "--skip-tags", "purge"))
    assert places(nova, [deleted, archived]) == ["shadow", "shadow"]
    assert nova.api_count(archived) == 3

    old, young = nova.instance(400), nova.instance(70)
    passed(nova.playbook("run", tmp_path, "--tags", "purge"))
    assert places(nova, [deleted, archived, old, young]) == ["gone", "gone", "gone", "main"]


def test_mapping_purge_that_tags_leave_out_holds_the_proof_that_it_needs(nova, tmp_path):
    orphan, free = nova.archived(400), nova.archived(400, mapped_to="nothing")
    passed(nova.playbook("run", tmp_path, "--tags", "shadow_purge"))
    assert places(nova, [orphan, free]) == ["shadow", "gone"]
    assert nova.api_count(orphan) == 3
    assert report(tmp_path)["steps"]["mapping_purge"]["status"] == "not run"
