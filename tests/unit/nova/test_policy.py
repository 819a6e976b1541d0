"""Reading the policy, and what it does to a call's options."""

import random
from datetime import timedelta

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.errors import CleanupError
from ansible_collections.stacktidy.cleanup.plugins.module_utils._base.times import iso, now
from ansible_collections.stacktidy.cleanup.plugins.module_utils._db.config import NovaConfig
from ansible_collections.stacktidy.cleanup.plugins.module_utils._nova.policy import Policy
from ansible_collections.stacktidy.cleanup.plugins.module_utils._steps.ages import DISCARD, Age, Ages
from ansible_collections.stacktidy.cleanup.plugins.module_utils._steps.batches import ARCHIVE, obeying
from ansible_collections.stacktidy.cleanup.plugins.plugin_utils._timer import policy_text

A, B, C = (f"aaaaaaaa-0000-4000-8000-00000000000{number}" for number in (1, 2, 3))
CLEAN = f"[nova_cleanup]\npurge_older_than = 365d\nexclude_instances = {A}, {B}\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(f"{Policy.__module__}.DEFAULT_CONFIG_DIR", tmp_path / "etc")
    (tmp_path / "etc/policy.d").mkdir(parents=True)
    return tmp_path / "etc/policy.d"


def read(*paths):
    return Policy.read(NovaConfig.read(list(map(str, paths)), defaults=False))


def test_longer_age_and_lower_limit_win_and_lists_add_up(folder, tmp_path):
    (tmp_path / "nova.conf").write_text(f"{CLEAN}max_purge = 5\nmax_purge = -1\nexclude_instances = {C}")
    (tmp_path / "later.conf").write_text("[nova_cleanup]\npurge_older_than = 7d\nexclude_instances =\nmax_purge = 9")
    (folder / "hold").write_text("[nova_cleanup]\narchive_older_than = 9 weeks\nexclude_projects = p")
    assert read(tmp_path / "nova.conf", tmp_path / "later.conf")[:5] == ("9 weeks", "365d", ["p"], [A, B, C], 5)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(", ", ",\n    ").replace(A, A.upper()),
        CLEAN.replace(", ", " ").replace("365d", '"365d"'),
        CLEAN.replace(B, f"{B} until 2999-01-01, {C} until 2020-01-01,"),
        f"# A comment\n\n{CLEAN.replace('nova_cleanup', 'NOVA_CLEANUP').replace(' = ', ': ')}",
    ],
)
def test_file_as_people_save_it(folder, text):
    (folder / "hold.conf.txt").write_text(text, newline="")
    assert read()[:5] == (None, "365d", [], [A, B], -1)


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (f"{CLEAN}purge_older_then = 1d", "there is no key purge_older_then"),
        (f"{CLEAN}purge_older_than = 12m", "cannot read '12m'"),
        (f"{CLEAN}purge_older_than =", "cannot read ''"),
        (f"{CLEAN}max_purge = many", "cannot read 'many'"),
        (f"{CLEAN}exclude_instances = web-1", "is not a UUID"),
        (f"{CLEAN}exclude_instances = {A} until Friday", "cannot read 'Friday'"),
        (f"{CLEAN}exclude_projects = abc # legal", "'#' is not a project's id"),
        (CLEAN.replace("nova_cleanup", "DEFAULT"), r"Put its lines under \[nova_cleanup\]"),
        (CLEAN.partition("\n")[2], "line 1"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_mistake_is_named_with_its_file(folder, content, why):
    (folder / "hold").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(CleanupError, match=f"{folder}/hold.*{why}"):
        read()


def test_missing_folder_is_no_policy_but_a_broken_link_is_an_error(folder):
    folder.rmdir()
    assert read() == Policy()
    folder.symlink_to("unmounted")
    with pytest.raises(CleanupError, match="Cannot read the folder"):
        read()


def test_schedules_folder_has_a_policy_but_novas_own_has_access_rules(folder, tmp_path):
    for name, text in (("timer", CLEAN), ("nova", '"os_compute_api:servers:create": ""')):
        (tmp_path / name / "policy.d").mkdir(parents=True)
        (tmp_path / name / "policy.d/file").write_text(text)
    (tmp_path / "nova/nova.conf").write_text("[DEFAULT]\ndebug = true")
    assert read(tmp_path / "nova") == Policy()
    assert read(tmp_path / "timer") == read(tmp_path / "timer/policy.d") != Policy()


def test_timers_policy_reads_back_as_what_the_timer_keeps(folder):
    accepted = [{"subject": B, "reason": "r"}, {"subject": C, "reason": "r", "until": "2020-01-01"}]
    settings = {
        "purge_older_than": " 365 days ",
        "exclude_instances": [A.upper()],
        "accepted": accepted,
        "max_purge": 0,
    }
    (folder / "timer.conf").write_text(policy_text(settings, ["p", "q"]))
    assert read()[:5] == ("62d", "365 days", ["p", "q"], [A, B], 0)
    (folder / "timer.conf").write_text(policy_text({}, []))
    assert read()[:5] == ("62d", None, [], [], -1)


def test_policy_only_keeps():
    def age():
        return f"{rng.randrange(400)}d"

    def cut_off(pair, *, optional):
        ways = [(age(), None), ("62d", iso(now() - timedelta(rng.randrange(400)))), *[(None, None)] * optional]
        return dict(zip(pair, rng.choice(ways), strict=True))

    rng, pairs = random.Random(4), (("older_than", "before"), DISCARD)
    for _ in range(300):
        policy = Policy(age(), age(), [], rng.sample([A, B, C], 2), rng.randrange(-1, 5))
        given = {**cut_off(pairs[0], optional=False), **cut_off(pairs[1], optional=True)}
        given.update(exclude_instances=rng.choice([None, [A]]), max_purge=rng.randrange(-1, 5))
        applied, ages, _changes = obeying(ARCHIVE, policy, given, Ages.of(given))
        for pair, least, own, kept in zip(pairs, policy, Ages.of(given), ages, strict=False):
            if not any(given[name] for name in pair):
                assert kept is None
                continue
            asked = (one.cutoff(pair).moment for one in (own, Age(least)))
            assert abs(kept.cutoff(pair).moment - min(asked)) < timedelta(minutes=1)
        assert set(applied["exclude_instances"]) == {*(given["exclude_instances"] or ()), *policy.exclude_instances}
        assert applied["max_purge"] == min({given["max_purge"], policy.max_purge} - {-1}, default=-1)
