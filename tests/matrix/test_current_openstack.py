"""The extra tests, the database tests on MySQL, and the main job on other Pythons and Ansibles."""

import sys
from contextlib import closing

import pytest

from tests.cloud.estate import Estate
from tests.cloud.lab import Lab
from tests.hypervisors import inventory, unreachable
from tests.lab import releases, services
from tests.lab.commands import NO_CA_BUNDLE, ansible, passed, report
from tests.lab.config import NOVA_CONF
from tests.lab.sql_server import PASSWORD
from tests.matrix.suites import run_tests


def test_database_tests_pass_on_mysql():
    run_tests("tests/database", "--mysql")


def test_extra_tests_pass():
    run_tests("--extra")


@pytest.fixture(scope="module")
def lab():
    with services.running(), closing(Lab()) as lab:
        yield lab


@pytest.mark.parametrize("controller", ["pinned", "newest"])
def test_main_job_with_python_39_on_the_target(lab, hypervisors, tmp_path, monkeypatch, controller):
    """The target also has the oldest libraries that requirements.txt allows."""
    target = releases.python_with("3.9", "PyMySQL==1.0.2", "openstacksdk==1.0.1", "setuptools<80")
    if controller == "newest":
        monkeypatch.setattr(sys, "executable", str(releases.python_with("3.13", "ansible-core")))
    lab.wipe()
    volume, port = lab.new_volume(), lab.new_port()
    lab.delete(lab.boot(volume, ports=[port]), leaking=["volumes", "ports", "allocations"])
    lab.set_cache(lab.boot(nova_ports=1), [])
    options = ["-vvv", "--extra-vars", f"ansible_python_interpreter={target}"]
    login = {
        "cloud": None,
        "auth": lab.admin.config.get_auth_args(),
        "purge_older_than": "1d",
    }
    variables = {"nova_config": NOVA_CONF, "cloud": "admin", "state_dir": tmp_path, "subject": volume}
    asked = {f"nova_cleanup_{name}": value for name, value in variables.items()}
    story = ansible("ansible-playbook", "stacktidy.cleanup.explain", *options, variables=asked, **NO_CA_BUNDLE)
    assert "To fix 1 finding" in passed(story)
    output = passed(lab.playbook("audit", tmp_path, *options, **login))
    output += passed(lab.playbook("run", tmp_path, *options, plan=tmp_path / "reports/audit-latest.json", **login))
    assert report(tmp_path)["totals"]["done"] == 4
    assert report(tmp_path)["totals"]["archived_instances"] == 1
    assert lab.volume_status(volume) == "available"
    assert PASSWORD not in output
    assert "DEPRECATION" not in output
    passed(lab.playbook("run", tmp_path, *options, **{**login, "purge_older_than": "0"}, export_dir=tmp_path))
    assert report(tmp_path)["totals"]["purged_instances"] == 1
    assert len(list(tmp_path.glob("servers-*"))) == 1

    lab.watches_caches = False
    live = lab.boot(root := lab.new_volume(kind="rbd"))
    lab.lose_attachment(root), lab.call("placement", "DELETE", f"/allocations/{live}")
    passed(lab.playbook("run", tmp_path, *options, repair_live=True, **login))
    assert lab.volume_status(root) == "in-use"
    assert lab.claims(live)

    lab.delete(forgotten := hypervisors[0].guest(lab.boot()))
    hosts = inventory(tmp_path, compute1=hypervisors[0].variables(), compute2=unreachable())
    with closing(Estate(lab)) as estate:
        estate.host("gone")
        output = passed(
            lab.playbook("run", tmp_path, *options, *hosts, remove_hosts=True, retired_hosts="gone", **login)
        )
    found = {(one["kind"], one["subject"]["id"]): one["outcome"] for one in report(tmp_path)["findings"]}
    assert found["forgotten_guest", forgotten] == "skipped"
    assert found["removed_host", "gone"] == "done"
    assert report(tmp_path)["totals"]["held_instances"] == 1
    assert "DEPRECATION" not in output
