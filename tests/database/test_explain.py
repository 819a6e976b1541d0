"""What explain reads, and the command that it prints."""

import re
import shlex

import pytest

from tests.database.nova import new_uuid
from tests.lab.commands import NO_CA_BUNDLE, ansible, passed, report
from tests.lab.seed import seed
from tests.lab.sql_server import PASSWORD

pytestmark = [pytest.mark.slow, pytest.mark.own_server]


def advised(output):
    return shlex.split(re.findall(r"^ansible-playbook .*", output, re.MULTILINE)[-1])


def test_command_of_a_story_has_no_password_and_says_what_it_lacks(nova, tmp_path):
    uuid, url = nova.instance(mapped_to=None), nova.server.url("nova_api")
    folder = tmp_path / "needs quotes {x}"
    told = passed(nova.playbook("explain", folder, subject=uuid, api_database_url=url, mapping_repair=False))
    assert PASSWORD not in told
    assert "Give these again: nova_cleanup_api_database_url." in told
    assert "Cinder: not checked." in told
    assert f"Fixed: broken mapping (server {uuid})." in passed(ansible(*advised(told), **NO_CA_BUNDLE))
    assert report(folder, "subject-run")["totals"]["done"] == 1
    assert nova.run("instance_info", instance_uuids=[uuid])["instances"][0]["mapping"] == "ok"


def test_story_reads_no_more_rows_of_a_larger_cloud_and_passes_over_each_shadow_table_once(nova):
    def rows_read(subject):
        def count():
            return sum(int(row["Value"]) for row in nova.sql("SHOW GLOBAL STATUS LIKE 'Handler_read_%next'"))

        before = count()
        assert nova.run("explain_info", subject=subject)["subject"]
        return count() - before

    small = rows_read(nova.instance(70, mapped_to=None))
    for table in ("instance_group_member", "instance_groups", "request_specs", "instance_mappings"):
        nova.sql(f"DELETE FROM {table}", cell="api")  # the seed inserts its own ids
    seed(nova.server, "cell2", 2000)
    assert rows_read(nova.instance(70, mapped_to=None)) < small + 500
    statements = []
    with nova.through_proxy(statements.append) as proxied:
        for subject in (nova.archived(), new_uuid()):
            statements.clear()
            nova.run("explain_info", subject=subject, **proxied)
            passes = re.findall(r"FROM (shadow_\w+) WHERE \(id BETWEEN", " ".join(statements))
            assert "shadow_instances" in passes
            assert len(passes) == len(set(passes))


def test_command_repeats_or_names_each_option_of_the_connection(nova, tmp_path):
    options = ("-c", "local", "--become-method", "su", "-T", "17", "-f", "3", "--ssh-common-args=-J 'a b'")
    secret = "--ssh-extra-args=-o ProxyCommand='sshpass -p hunter2 ssh'"
    told = passed(nova.playbook("explain", tmp_path, *options, secret, subject=nova.instance(mapped_to=None)))
    words = list(advised(told))
    repeated = {"--connection": "local", "--become-method": "su", "--timeout": "17", "--forks": "3"}
    assert {flag: words[words.index(flag) + 1] for flag in repeated} == repeated
    assert options[-1] in words
    assert "Give these again: --ssh-extra-args." in told
    assert "hunter2" not in told
