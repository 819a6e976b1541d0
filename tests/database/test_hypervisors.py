"""Tests with real libvirt guests and Nova's rows: the guest lists, the role's findings, and which servers are held."""

import json
import os
import socket
import subprocess

import pytest

from tests.database.nova import ago, held, new_uuid
from tests.hypervisors import inventory, unreachable
from tests.lab.commands import ansible, passed, report
from tests.lab.forked import run_module
from tests.lab.processes import HOST

pytestmark = [pytest.mark.slow, pytest.mark.own_server]
MIB = 1 << 20


def info(host, **options):
    return run_module("nova_hypervisor_info", {"libvirt_uri": host.uri, "instances_path": host.instances, **options})


def command(finding):
    return finding["reason"].rpartition("run: ")[2]


def test_lists_guests_and_folders_and_changes_nothing(hypervisors):
    host, volume = hypervisors[0], new_uuid()
    running, stopped, foreign = sorted(new_uuid() for _ in range(3))
    disk = host.instance_folder(stopped) / "disk"
    host.guest(running), host.guest(stopped, active=False, disk=(disk, volume)), host.guest(foreign, nova=False)
    for name in (f"{stopped}_del", f"{stopped}_resize", "_base", "locks"):
        host.instance_folder(name, 2 * MIB)
    (host.instances / new_uuid()).symlink_to("_base")
    (host.instances / f"{stopped}_del/base").symlink_to("../_base")
    (host.instances.parent / "compute_id").write_text(f"{volume}\n")
    before = host.virsh("list", "--all"), sorted(host.instances.rglob("*"))
    result = info(host)
    assert [(one["uuid"], one["state"], one["active"], one["made_by_nova"]) for one in result["guests"]] == [
        (running, "paused", True, True),
        (stopped, "shut off", False, True),
        (foreign, "paused", True, False),
    ]
    assert result["guests"][1]["disks"] == [{"target": "vda", "source": str(disk), "volume_id": volume}]
    assert result["guests"][1]["memory_mb"] == 16
    sizes = {one["name"]: round(one["bytes"] / MIB) for one in result["folders"]}
    assert sizes == {stopped: 1, f"{stopped}_del": 2, f"{stopped}_resize": 2}
    assert result["node_id"] == volume
    assert not result["changed"]
    assert info(host, command_prefix=host.prefix, libvirt_uri="qemu:///session")["guests"] == result["guests"]
    skipped = info(host, skip_storage=[result["storage"]])
    assert skipped["folders"] is None
    assert skipped["folder_count"] == 3
    assert (host.virsh("list", "--all"), sorted(host.instances.rglob("*"))) == before


def test_what_cannot_be_read_is_never_an_empty_list(hypervisors, tmp_path):
    host = hypervisors[0]
    for options, cause in (
        ({"libvirt_uri": f"qemu+unix:///session?socket={tmp_path}/none"}, "Failed to connect"),
        ({"command_prefix": str(tmp_path / "docker")}, "Cannot run"),
        ({"command_prefix": "true"}, "did not print the host's name"),
        ({"command_prefix": "sh -c 'exec sleep 9'", "timeout": 1}, "did not answer within 1 seconds"),
        ({"command_prefix": "docker exec 'nova"}, "no closing quotation"),
        ({"instances_path": "instances"}, "absolute path"),
    ):
        assert cause in info(host, **options)["msg"]
    result = info(host, instances_path=tmp_path / "none")
    assert result["guests"] == []
    assert result["folders"] is None
    assert "No such file" in result["folders_not_checked"]


def test_guest_that_goes_between_two_commands_costs_no_other(hypervisors, tmp_path):
    host = hypervisors[0]
    goes, stays = (host.guest(uuid, active=False) for uuid in sorted(new_uuid() for _ in range(2)))
    script = tmp_path / "prefix"
    script.write_text(f'''case "$*" in *dumpxml*) virsh -c '{host.uri}' undefine {goes} >&2;; esac; exec "$@"''')
    assert [one["uuid"] for one in info(host, command_prefix=f"sh {script}")["guests"]] == [stays]


def test_audit_reports_each_stray_guest_and_folder_and_no_look_alike(nova, hypervisors, tmp_path):
    one, two = hypervisors
    for name in ("one.example.org", "two", "three", "ironic"):
        nova.service(name, up=True)
    nova.insert("compute_nodes", host="ironic", hypervisor_hostname=new_uuid(), hypervisor_type="ironic")

    def live(host="one.example.org", **columns):
        return nova.instance(host=host, **{"updated_at": ago(1), **columns})

    def moved(uuid, kind, status, when):
        ends = {"source_compute": "two", "dest_compute": "one.example.org"}
        nova.insert("migrations", instance_uuid=uuid, migration_type=kind, status=status, updated_at=when, **ends)
        return uuid

    deleted, unknown = one.guest(nova.instance(2, host="one.example.org")), one.guest(new_uuid(), active=False)
    archived = two.guest(nova.archived(cell="cell2", host="two"))
    twice = two.guest(one.guest(moved(live(), "evacuation", "done", ago(minutes=1))))
    elsewhere, offloaded = two.guest(live()), two.guest(live(None, vm_state="shelved_offloaded"))
    copy = two.guest(one.guest(live(), active=False), active=False)
    missing, healthy = live(), one.guest(live())
    look_alikes = [
        foreign := one.guest(new_uuid(), nova=False),
        two.guest(
            one.guest(
                moved(live(task_state="migrating", updated_at=ago(minutes=1)), "live-migration", "running", ago(0))
            )
        ),
        resized := two.guest(one.guest(moved(live(vm_state="resized"), "resize", "finished", ago(9))), active=False),
        two.guest(one.guest(moved(live(), "evacuation", "done", ago(9)), active=False), active=False),
        two.guest(live(updated_at=ago(minutes=-5))),  # this server has moved since the hosts were asked
        one.guest(nova.instance(0, deleted_at=ago(minutes=-5)), active=False),
        live(vm_state="stopped"),
        live(vm_state="building", updated_at=ago(0)),
        live("three"),
        live("ironic"),
    ]
    dead_folder, borrowed, in_doubt = nova.archived(), nova.archived(), nova.archived(host="three")
    maybe_twice = two.guest(live("three"))
    one.instance_folder(in_doubt)
    for name in (dead_folder, f"{dead_folder}_del", f"{healthy}_del", healthy, f"{resized}_resize", foreign):
        one.instance_folder(name)
    one.guest(new_uuid(), active=False, nova=False, disk=(one.instance_folder(borrowed) / "disk", "a"))
    (tmp_path / "mount").symlink_to(one.instances)
    hosts = inventory(
        tmp_path,
        one=one.variables(),
        second=two.variables(
            nova_host="Two", libvirt_prefix=two.prefix, libvirt_uri="qemu:///session", instances_path=tmp_path / "mount"
        ),
        three={**unreachable(), "ansible_ssh_verbosity": 3},
    )
    before = nova.state(), one.uuids(), two.uuids("--all")
    output = passed(nova.playbook("audit", tmp_path, *hosts, "-vvv", "--tags=guests"))
    assert (nova.state(), one.uuids(), two.uuids("--all")) == before
    assert not [uuid for uuid in (healthy, *look_alikes) if uuid in output], "a list has reached the console"
    audit = report(tmp_path, "audit")
    found = {(one["instance_uuid"], one["resource"]): one for one in audit["findings"]}
    first = "one.example.org"
    assert {key: (finding["kind"], finding["urgent"]) for key, finding in found.items()} == {
        (deleted, first): ("forgotten_guest", False),
        (unknown, first): ("forgotten_guest", False),
        (archived, "two"): ("forgotten_guest", False),
        (twice, "two"): ("duplicate_guest", True),
        (elsewhere, "two"): ("misplaced_guest", True),
        (offloaded, "two"): ("misplaced_guest", True),
        (copy, "two"): ("misplaced_guest", False),
        (maybe_twice, "two"): ("misplaced_guest", True),
        (in_doubt, f"{first}/{in_doubt}"): ("forgotten_folder", False),
        (missing, first): ("missing_guest", False),
        (dead_folder, f"{first}/{dead_folder}"): ("forgotten_folder", False),
        (dead_folder, f"{first}/{dead_folder}_del"): ("forgotten_folder", False),
        (healthy, f"{first}/{healthy}_del"): ("stale_folder", False),
    }
    assert found[healthy, f"{first}/{healthy}_del"]["details"]["shared_by"] == 2
    assert "4.0 MiB in 4 folders" in (tmp_path / "reports/audit-latest.html").read_text()
    assert audit["steps"]["guests"]["status"] == "not checked"
    assert [note for note in audit["notes"] if "Hypervisor three is not checked" in note and "refused" in note]
    assert command(found.pop((missing, first))) == f"openstack server reboot --hard {missing}"
    assert "three is not checked, so the server may run there too" in found[maybe_twice, "two"]["reason"]
    assert "rm -r" not in found.pop((in_doubt, f"{first}/{in_doubt}"))["reason"]
    for finding in found.values():
        subprocess.run(["sh", "-ec", command(finding)], check=True, stdout=subprocess.DEVNULL)
    assert {twice, healthy} <= one.uuids()
    assert not {deleted, unknown} & one.uuids("--all")
    assert not {archived, twice, elsewhere, offloaded, copy} & two.uuids("--all")
    assert {path.name for path in one.instances.iterdir()} == {
        healthy,
        f"{resized}_resize",
        foreign,
        borrowed,
        in_doubt,
    }


def test_guest_or_silent_host_holds_rows_from_the_archive_and_both_purges(nova, hypervisors, tmp_path):
    host = hypervisors[0]
    for name in ("one", "two", "three"):
        nova.service(name, up=True)
    seen = [host.guest(plant(100, host="three"), active=False) for plant in (nova.instance, nova.archived)]
    silent = [plant(100, host="two") for plant in (nova.instance, nova.archived)]
    free = [plant(100, host=name) for plant in (nova.instance, nova.archived) for name in ("one", "three")]
    hosts = inventory(tmp_path, one=host.variables(), **{"two.example.org": unreachable()})

    def places(uuids):
        return [(nova.place(uuid), nova.api_count(uuid)) for uuid in uuids]

    passed(nova.playbook("run", tmp_path, *hosts, "--skip-tags=guests"))
    assert places([*seen, *silent]) == [("main", 3), ("shadow", 3)] * 2
    assert places(free) == [("gone", 0)] * 4
    assert held(report(tmp_path)["steps"]["archive"]) == {seen[0]: "guest_exists", silent[0]: "guest_may_run"}
    passed(nova.playbook("run", tmp_path, *hosts, hold_down_hosts=False))
    assert places([*seen, *silent]) == [("main", 3), ("shadow", 3), ("gone", 0), ("gone", 0)]


def test_mistyped_group_or_a_plan_without_its_group_changes_nothing(nova, hypervisors, tmp_path):
    nova.service("one", up=True)
    uuid = hypervisors[0].guest(nova.instance(100, host="one"), active=False)
    hosts = inventory(tmp_path, one=hypervisors[0].variables())
    assert "Did you mean compute?" in nova.playbook("run", tmp_path, *hosts[:2], hypervisors="computes").stdout
    passed(nova.playbook("audit", tmp_path, *hosts, "--tags=archive"))
    done = nova.playbook("run", tmp_path, plan=tmp_path / "reports/audit-latest.json")
    assert "-e nova_cleanup_hypervisors=compute" in done.stdout
    assert done.returncode == 2
    assert nova.place(uuid) == "main"


@pytest.mark.extra
def test_explain_knows_a_purged_server_by_its_guest_and_tells_a_hosts_guests(nova, hypervisors, tmp_path):
    nova.service("One", up=True)
    purged = hypervisors[0].guest(new_uuid(), active=False)
    hosts = inventory(tmp_path, one=hypervisors[0].variables())
    for subject, said in (
        (purged, "a guest is shut off on one"),
        ("one", "guests that Nova created: 1, of which 0 are running"),
    ):
        story = passed(nova.playbook("explain", tmp_path, *hosts, subject=subject))
        assert said in story
        assert f"Forgotten guest of server {purged}" in story


@pytest.mark.parametrize("sound", [["one"], pytest.param([], marks=pytest.mark.extra)])
def test_host_whose_address_is_undefined_costs_no_other(nova, hypervisors, tmp_path, sound):
    nova.service("one", up=True)
    uuid = hypervisors[0].guest(nova.instance(2, host="one"))
    hosts = {
        "first": {"ansible_host": "{{ nothing }}"},
        **{name: {**hypervisors[0].variables(), "ansible_host": "{{ known_to_the_play }}"} for name in sound},
        "last": {"ansible_connection": "ssh", "ansible_host": HOST, "ansible_user": "{{ nothing }}"},
    }
    play = {"hosts": "localhost", "gather_facts": False, "roles": ["stacktidy.cleanup.nova_cleanup"]}
    (tmp_path / "play.yml").write_text(json.dumps([{**play, "vars": {"known_to_the_play": HOST}}]))
    arguments = tmp_path / "play.yml", *inventory(tmp_path, **hosts), "--tags=guests"
    passed(ansible("ansible-playbook", *arguments, variables=nova.variables(tmp_path)))
    run = report(tmp_path)
    assert [note.split()[1] for note in run["notes"] if "Check the host's variables" in note] == ["first", "last"]
    assert [(one["kind"], one["instance_uuid"]) for one in run["findings"]] == [("forgotten_guest", uuid)] * len(sound)


@pytest.mark.extra
def test_role_in_a_callers_play_reaches_hosts_over_ssh_and_outlasts_those_that_hang(nova, hypervisors, ssh, tmp_path):
    one, two = hypervisors
    nova.service("one", up=True), nova.service("two", up=True)
    uuid = one.guest(nova.instance(100, host="one"), active=False)
    for _number in range(102):
        one.instance_folder(new_uuid(), 0)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        hosts = {
            "one": {**one.variables(), **ssh, "ansible_connection": "ssh"},
            "hangs": {**unreachable(), "ansible_port": mute.getsockname()[1], "nova_cleanup_hypervisor_timeout": 1},
            "undefined": {"ansible_host": "{{ nothing }}"},
            "bad": two.variables(instances_path="relative"),
            "two": two.variables(instances_path=one.instances),
        }
        controllers = {
            "top": {**ssh, "nova_cleanup_cells": ["cell0", "cell2"]},
            "edge": {**ssh, "nova_cleanup_cells": ["cell1"]},
        }
        controllers["edge"]["nova_cleanup_hypervisors"] = "compute"
        groups = {"compute": {"hosts": hosts}, "control": {"hosts": controllers}}
        (tmp_path / "hosts.json").write_text(json.dumps(groups, default=str))
        play = {"hosts": "all", "gather_facts": False, "roles": ["stacktidy.cleanup.nova_cleanup"]}
        (tmp_path / "play.yml").write_text(json.dumps([play]))
        arguments = tmp_path / "play.yml", "-i", tmp_path / "hosts.json", "--limit=control", "--forks=2"
        passed(ansible("ansible-playbook", *arguments, variables=nova.variables(tmp_path)))
    run = report(tmp_path)
    notes = " ".join(run["notes"])
    for cause in ("did not answer within 3 seconds", "Hypervisor undefined is not checked", "give an absolute path"):
        assert cause in notes
    folders = [finding["details"]["shared_by"] for finding in run["findings"] if finding["kind"] == "forgotten_folder"]
    assert folders == [2] * 102
    assert nova.place(uuid) == "main"


@pytest.mark.extra
def test_live_servers_folder_on_a_host_that_it_has_left_is_reported_unless_it_may_be_in_use(
    nova, hypervisors, tmp_path
):
    one, two = hypervisors
    for name in ("one", "two", "three"):
        nova.service(name, up=True)
    stopped = {"vm_state": "stopped", "updated_at": ago(2)}
    left, only_copy, running_there = (nova.instance(host="one", **stopped) for _ in range(3))
    unchecked, hostless = nova.instance(host="three", **stopped), nova.instance(**stopped)
    offloaded = nova.instance(vm_state="shelved_offloaded", updated_at=ago(2))
    for uuid in (left, running_there):
        one.instance_folder(uuid)
    for uuid in (left, only_copy, two.guest(running_there), unchecked, hostless, offloaded):
        os.utime(two.instance_folder(uuid), (0, 0))

    def stale(**second):
        hosts = inventory(tmp_path, one=one.variables(), two=two.variables(**second))
        passed(nova.playbook("audit", tmp_path, *hosts, "--tags=guests"))
        return {one["resource"] for one in report(tmp_path, "audit")["findings"] if one["kind"] == "stale_folder"}

    assert stale() == {f"two/{left}", f"two/{offloaded}"}
    assert stale(instances_path=one.instances) == set()
    # This is how one storage looks if each of its clients has its own inode numbers.
    os.utime(one.instances / running_there, (0, 0))
    assert stale() == {f"two/{offloaded}"}
