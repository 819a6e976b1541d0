import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cloud import main_job
from tests.cloud.lab import TEARDOWN
from tests.lab import releases, services
from tests.lab.commands import ansible, passed, report
from tests.lab.config import CLOUDS_YAML, NOVA_CONF, SQL, auth
from tests.lab.http_faults import failing
from tests.lab.paths import BUILD
from tests.lab.sql_server import PASSWORD
from tests.lab.tenant import GONE

BOLD = {"delete_volumes": True, "delete_ports": True, "include_unknown": True}
EVERYTHING = ["volumes", "ports", "allocations"]


def leak(lab, **options):
    volume, port = lab.new_volume(), lab.new_port()
    uuid = lab.boot(volume, ports=[port], **options)
    lab.shelve(uuid)
    lab.delete(uuid, leaking=EVERYTHING)
    return uuid, volume, port


def state_of(lab, uuid):
    return lab.run("instance_info", instance_uuids=[uuid])["instances"][0]["state"]


def test_servers_in_every_live_state_survive_the_boldest_run(lab, tmp_path):
    def boot(**options):
        return lab.boot(lab.new_volume(), delete_on_termination=True, ports=[lab.new_port()], nova_ports=1, **options)

    _active, stopped, errored, shelved, restorable, resizing = (boot() for _ in range(6))
    boot(cell=2), boot(flavor="impossible", until="ERROR")
    lab.act(stopped, "os-stop", "SHUTOFF"), lab.shelve(shelved), lab.soft_delete(restorable)
    lab.shelve(errored), lab.break_server(errored)
    lab.act(resizing, "resize", "VERIFY_RESIZE", {"flavorRef": "small"})
    lab.wait_for_actions(resizing)
    with lab.host_down("compute2"), services.frozen("nova-conductor"):
        building = boot(until=None)
        before = lab.state()
        passed(lab.playbook("run", tmp_path, hold_down_hosts=False, history_trim=True, remove_hosts=True, **BOLD))
        assert lab.state() == before
    result = report(tmp_path)
    found = {(f["instance_uuid"], f["kind"], f["outcome"]) for f in result["findings"]}
    assert found == {(building, "stuck_build_request", "skipped"), (errored, "lost_shelved_state", "skipped")}
    assert [name for name, step in result["steps"].items() if step["status"] != "ok"] == ["guests"]
    lab.reach(building, "ACTIVE")
    (
        lab.act(shelved, "unshelve", "ACTIVE"),
        lab.act(restorable, "restore", "ACTIVE"),
        lab.act(resizing, "confirmResize", "ACTIVE"),
    )


@pytest.mark.extra
def test_erasure_releases_leftovers_and_spares_the_projects_servers_that_can_come_back(lab, tmp_path):
    gone, volume, port = leak(lab, name="Jane Roe")
    shelved, restorable = (lab.boot(lab.new_volume(), ports=[lab.new_port()]) for _ in range(2))
    lab.shelve(shelved), lab.soft_delete(restorable)
    lab.delete(theirs := lab.boot(cell=2), leaking=["allocations"])
    SQL.query("UPDATE nova_cell2.instances SET project_id = 'another'")
    usual_ages = {f"{step}_older_than": None for step in ("sweep", "archive", "purge")}
    erase = {"subject": "project:demo", "erase": True, **usual_ages}
    before = lab.state()
    assert "Not erased: The records of 1 deleted server" in passed(lab.playbook("run", tmp_path, **erase))
    assert lab.state() == before  # Nova may still be working on such recent leftovers
    output = passed(lab.playbook("run", tmp_path, **{**erase, "sweep_older_than": "0"}))
    assert state_of(lab, gone) == "unknown", output
    assert (lab.volume_status(volume), lab.port(port)["device_id"]) == ("available", "")
    assert (state_of(lab, theirs), bool(lab.allocations(theirs))) == ("deleted", True)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and "Jane" in path.read_text()] == []
    lab.act(shelved, "unshelve", "ACTIVE"), lab.act(restorable, "restore", "ACTIVE")


def test_audit_predicts_the_run_and_a_second_run_changes_nothing(lab, tmp_path):
    """The audit's database user can only SELECT. The run's user has only the minimum grants that the docs list."""
    for user, grants in (("auditor", "SELECT"), ("cleaner", "SELECT, INSERT, UPDATE, DELETE")):
        SQL.query(f"CREATE OR REPLACE USER {user} IDENTIFIED BY '1234'")
        for database in ("nova_api", "nova_cell0", "nova_cell1", "nova_cell2"):
            SQL.query(f"GRANT {grants} ON {database}.* TO {user}")
    uuid, volume, port = leak(lab, delete_on_termination=True)
    lab.delete(lab.boot(flavor="impossible", until="ERROR"))
    lab.delete(running := lab.boot(cell=2), leaking=["allocations"])
    lab.lose_flags(lab.boot(ports=[lab.new_port()]))
    before = lab.state()
    auditor = {"database_parameters": {"user": "auditor", "password": "1234"}}
    gate = lab.playbook("audit", tmp_path, fail_on_findings=True, max_changes=0, **auditor, **BOLD)
    assert gate.returncode == 2, gate.stdout
    assert lab.state() == before, gate.stdout
    assert report(tmp_path, "audit")["ok"] is True, gate.stdout
    assert "A run would refuse step volumes" in gate.stdout
    assert not (tmp_path / "journals").exists()
    cleaner = {
        "database_parameters": {"user": "cleaner", "password": "1234"},
        "cloud": None,
        "auth": auth("nova", "service"),
    }
    output = passed(lab.playbook("run", tmp_path, "-vvv", **cleaner, **BOLD))
    audit, run = report(tmp_path, "audit"), report(tmp_path)
    assert [finding["id"] for finding in audit["findings"]] == [finding["id"] for finding in run["findings"]]
    assert run["totals"] == {**audit["totals"], "planned": 0, "done": 4}
    assert run["totals"]["purged_instances"] == 3
    assert state_of(lab, uuid) == "unknown"
    lab.wait_for_volume(volume, GONE)
    assert lab.port(port)["device_id"] == ""
    assert lab.allocations(running) == {}
    written = "".join(path.read_text() for path in tmp_path.rglob("*") if path.is_file())
    assert PASSWORD not in output + written
    assert "********" not in written
    assert len(list(tmp_path.glob("journals/*"))) == 1
    assert "changed=0" in passed(lab.playbook("run", tmp_path, **BOLD))


def test_main_job_on_the_oldest_ansible(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(releases.ansible_python(releases.OLDEST_ANSIBLE)))
    main_job.clean_up(lab, tmp_path)


def test_plan_touches_only_what_was_reviewed_and_still_holds(lab, tmp_path):
    reviewed, volume, port = leak(lab, delete_on_termination=True)
    passed(lab.playbook("audit", tmp_path))
    later, later_volume, _ = leak(lab)
    lab.call("neutron", "PUT", f"/ports/{port}", {"port": {"device_id": (live := lab.boot())}})
    passed(lab.playbook("run", tmp_path, plan=tmp_path / "reports/audit-latest.json", **BOLD))
    assert {f["action"]: f["outcome"] for f in report(tmp_path)["findings"]} == {
        "release_volume": "done",
        "unbind_port": "skipped",
    }
    assert lab.volume_status(volume) == "available"
    assert lab.volume_status(later_volume) == "reserved"
    assert lab.port(port)["device_id"] == live
    assert state_of(lab, later) == "deleted"
    assert reviewed in json.dumps(report(tmp_path)["findings"])


@pytest.mark.parametrize(
    "service", ["cinder", *(pytest.param(name, marks=pytest.mark.extra) for name in ("neutron", "placement"))]
)
def test_service_that_is_down_fails_the_run_and_the_evidence_survives(lab, tmp_path, service):
    uuid, volume, _port = leak(lab, delete_on_termination=True)
    with failing(service, "."):
        done = lab.playbook("run", tmp_path, **BOLD)
    result = report(tmp_path)
    assert done.returncode == 2, result["problems"]
    assert result["problems"][0].startswith(service.capitalize()), result["problems"]
    assert state_of(lab, uuid) == "archived"
    assert result["totals"]["purged_instances"] == 0
    assert [result["steps"][step]["status"] for step in ("mapping_purge", "shadow_purge")] == ["not run"] * 2
    lab.run("shelved_volume_cleanup", delete_volumes=True)
    lab.wait_for_volume(volume, GONE)


@pytest.mark.extra
def test_leftovers_on_a_down_host_and_their_evidence_are_held(lab, tmp_path):
    volume, port = lab.new_volume(), lab.new_port()
    held, free = lab.boot(volume, ports=[port], cell=2), lab.boot()
    lab.delete(free)
    with lab.host_down("compute2"):
        lab.delete(held, leaking=EVERYTHING)
        passed(lab.playbook("run", tmp_path, **BOLD))
        assert [f["outcome"] for f in report(tmp_path)["findings"] if f["reason_code"] == "guest_may_run"] == [
            "skipped"
        ] * 3
    assert lab.volume_status(volume) == "in-use"
    assert lab.port(port)["device_id"] == held
    assert lab.allocations(held)
    assert state_of(lab, held) == "deleted"
    assert state_of(lab, free) == "unknown"
    # Even if the guest is known to be gone, the instance stays while the cleanup of one of its leftovers fails.
    with failing("cinder", "^DELETE"):
        assert lab.playbook("run", tmp_path, hold_down_hosts=False).returncode == 2
    assert state_of(lab, held) == "deleted"
    assert lab.allocations(held) == {}


def test_without_credentials_it_says_how_to_run_the_database_steps(lab, tmp_path):
    lab.delete(uuid := lab.boot())
    done = lab.playbook("run", tmp_path, cloud=None)
    assert done.returncode == 2
    assert "nova_cleanup_cloud_steps=false" in done.stdout
    assert state_of(lab, uuid) == "archived"
    passed(lab.playbook("run", tmp_path, cloud=None, cloud_steps=False))
    assert state_of(lab, uuid) == "unknown"


@pytest.mark.extra
def test_host_without_the_libraries_gets_them(lab, tmp_path):
    _uuid, volume, _port = leak(lab)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    bare = ("--extra-vars", f"ansible_python_interpreter={tmp_path}/bare/bin/python")
    done = lab.playbook("run", tmp_path, *bare, pip_arguments=["--no-index", "--isolated"])
    assert done.returncode == 2, done.stdout
    assert "could not install them" in report(tmp_path)["problems"][0], done.stdout
    passed(lab.playbook("run", tmp_path, *bare, "--tags=volumes", pip_arguments=["--no-compile"]))
    assert lab.volume_status(volume) == "available"


@pytest.mark.extra
def test_timers_own_command_cleans_up(lab, tmp_path):
    _uuid, volume, _port = leak(lab)
    # YAML could mistake this ledger name for a number.
    state, ledger = tmp_path / "state {{ 100% }}", "1.10"
    untemplated = str(state).replace("{{", "{{ '{{' }}")
    cleanup = {
        "nova_config": [NOVA_CONF],
        "cloud": "admin",
        "sweep_older_than": "0",
        "state_dir": untemplated,
        "ledger": ledger,
        **dict.fromkeys(("mapping_repair", "ports", "allocations", "mapping_purge", "shadow_purge"), False),
    }
    schedule = {
        "unit_dir": tmp_path / "units",
        "config_dir": tmp_path / 'etc "100%" $unset',
        "user": Path.home().owner(),
        "activate": False,
        "keep_reports": 1,
        "ansible_playbook": Path(sys.executable).parent / "ansible-playbook",
        "environment": {"ANSIBLE_COLLECTIONS_PATH": BUILD, "OS_CLIENT_CONFIG_FILE": CLOUDS_YAML},
        "variables": {f"nova_cleanup_{name}": value for name, value in cleanup.items()},
    }
    variables = {f"nova_cleanup_schedule_{name}": value for name, value in schedule.items()}

    def install(**more):
        return ansible("ansible-playbook", "stacktidy.cleanup.schedule", variables={**variables, **more})

    assert "cannot find the collection" in passed(install(nova_cleanup_schedule_environment={}))
    output = passed(install())
    assert "cannot find the collection" not in output
    assert "The purge is switched off." in output
    assert "changed=0" in passed(install())
    units = [tmp_path / f"units/nova-cleanup.{kind}" for kind in ("service", "timer")]
    verified = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True, check=True)
    assert "nova-cleanup" not in verified.stdout + verified.stderr
    assert "RandomizedDelaySec=30min" in units[1].read_text()
    settings = [line.replace("%%", "%").partition("=") for line in units[0].read_text().splitlines()]
    environment = dict(shlex.split(value)[0].split("=", 1) for name, _, value in settings if name == "Environment")
    (command,) = (shlex.split(value.replace("$$", "$")) for name, _, value in settings if name == "ExecStart")
    for _night in range(2):
        run = {"env": {**environment, "PATH": "/usr/bin:/bin", "HOME": Path.home()}, "stdin": subprocess.DEVNULL}
        passed(subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False, **run))
    assert lab.volume_status(volume) == "available"
    assert len(list(state.glob("reports/run-2*.json"))) == 1
    # The shelve made these backend calls, and we made none.
    assert lab.backend_calls(volume) == TEARDOWN
    assert (tmp_path / ledger).exists()
    (stored,) = schedule["config_dir"].glob("*.yml")
    assert stored.stat().st_mode & 0o777 == 0o600
    assert '"1800s"' in stored.read_text()
    assert install(nova_cleanup_schedule_on_calendar="daily\nExecStart=/bin/false").returncode == 2
    passed(install(nova_cleanup_schedule_state="absent"))
    assert [path.exists() for path in (*units, stored)] == [False] * 3
