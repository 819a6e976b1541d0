import random

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._steps.table import VARIABLES
from ansible_collections.stacktidy.cleanup.plugins.plugin_utils._checks import check_names, check_tags, check_values


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *(
            (f"nova_cleanup_{typo}", "purge_older_than")
            for typo in "purge_older_then purge_older older_than shadow_purge_older_than purge_older_than_days".split()
        ),
        ("nova_cleanup_older_than_archive", "archive_older_than"),
        ("nova_cleanup_purge", "shadow_purge"),
        ("nova_cleanup_purge_shadow", "shadow_purge"),
        ("nova_cleanup_exclude_instance", "exclude_instances"),
        ("nova_cleanup_audti", "audit"),
        ("nova_cleanup_host", "hosts"),
        ("NOVA_CLEANUP_PLAN", "plan"),
        ("nova-cleanup-plan", "plan"),
        ("purge_older_than", "purge_older_than"),
        ("nova_cleanup_archive_age", "archive_older_than"),
        ("nova_clean_purge_older_than", "purge_older_than"),
        ("nova_cleanup_retention", "purge_older_than"),
        ("nova_cleanup_hold_projects", "exclude_projects"),
        ("nova_cleanup_exclude_servers", "exclude_instances"),
        ("exclude_projects", "exclude_projects"),
        ("nova_cleanup_dry_run", "audit"),
    ],
)
def test_near_miss_names_the_real_variable(typed, meant):
    (problem,) = check_names({typed: "365d"}).problems
    assert problem.startswith(f"{typed} is not a variable of this role. Did you mean nova_cleanup_{meant}?")


def test_any_one_slip_in_any_name_is_caught():
    rng = random.Random(2)
    for key in VARIABLES:
        at = rng.randrange(len(key))
        for typo in (key[:at] + key[at + 1 :], f"{key[:at]}q{key[at:]}", f"{key[:at]}q{key[at + 1 :]}"):
            assert check_names({f"nova_cleanup_{typo}": 1}).problems, typo


def test_users_own_variables_are_listed_and_stop_nothing():
    own = [f"nova_cleanup_{name}" for name in ("date", "logs_older_than", "report", "report_url", "results", "ticket")]
    made_from = {"nova_cleanup_purge_older_than": "{{ nova_cleanup_purge_older_than_days }}d"}
    others = ["nova_cleanup_purge_older_than_days", "nova_cleanup_schedule_name", "nova_cleanup_hosts", "nova_workers"]
    problems, (note,) = check_names({**dict.fromkeys([*own, *others, 1], object()), **made_from})
    assert problems == []
    assert note.partition(": ")[2] == f"{', '.join(own)}."


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(
            (f"{step}_older_than", value)
            for step in ("sweep", "archive", "history", "purge")
            for value in ("3m", "90", "", None)
        ),
        *((key, ["web-1"]) for key in ("exclude_instances", "instance_uuids", "preserve_ports")),
        *((key, value) for key in ("plan", "state_dir", "report_dir", "name") for value in ("", None)),
        *((key, -2) for key in ("workers", "batch_size", "sleep", "max_changes", "keep_reports", "database_timeout")),
        ("max_runtime", "soon"),
        ("clock_skew", "2"),
        ("cells", []),
        ("instance_uuids", None),
        ("project_ids", None),
    ],
)
def test_bad_value_is_named_by_its_variable(key, value):
    settings, (problem,) = check_values({key: value})
    assert settings == {}, problem
    assert problem.startswith(f"nova_cleanup_{key}"), problem


def test_null_switches_off_what_destroys_and_never_what_protects():
    empty = dict.fromkeys(("journal", "cells", "hold_down_hosts", "task_log", "shadow_purge", "validate_certs"))
    assert check_values(empty) == (
        {"journal": "", "hold_down_hosts": True, "task_log": False, "shadow_purge": False},
        [],
    )


def test_near_miss_of_a_tag_is_named_and_other_tags_are_not():
    assert check_tags(["all", "never", "volumes", "deploy"]) == []
    assert check_tags(["purg", "volume"]) == [
        "There is no tag purg. Did you mean purge?",
        "There is no tag volume. Did you mean volumes?",
    ]
