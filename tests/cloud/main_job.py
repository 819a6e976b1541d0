"""The main job, from a ticket to the purge, for tests that run it on other releases of Ansible and Python."""

from contextlib import closing

from tests.cloud.estate import Estate
from tests.hypervisors import inventory, unreachable
from tests.lab.commands import NO_CA_BUNDLE, ansible, passed, report, warnings
from tests.lab.config import NOVA_CONF
from tests.lab.sql_server import PASSWORD


def _playbook(lab, name, folder, *options, **variables):
    login = {"cloud": None, "auth": lab.admin.config.get_auth_args(), "purge_older_than": "1d"}
    output = passed(lab.playbook(name, folder, "-vvv", *options, **{**login, **variables}))
    assert PASSWORD not in output
    assert [line for line in warnings(output) if "DEPRECATION" in line] == []
    return report(folder, name)


def clean_up(lab, folder, *options):
    volume, port = lab.new_volume(), lab.new_port()
    lab.delete(lab.boot(volume, ports=[port]), leaking=["volumes", "ports", "allocations"])
    lab.set_cache(lab.boot(nova_ports=1), [])
    variables = {"nova_config": NOVA_CONF, "cloud": "admin", "state_dir": folder, "subject": volume}
    asked = {f"nova_cleanup_{name}": value for name, value in variables.items()}
    story = ansible("ansible-playbook", "stacktidy.cleanup.explain", *options, variables=asked, **NO_CA_BUNDLE)
    assert "To fix 1 finding" in passed(story)
    _playbook(lab, "audit", folder, *options)
    totals = _playbook(lab, "run", folder, *options, plan=folder / "reports/audit-latest.json")["totals"]
    assert (totals["done"], totals["archived_instances"]) == (4, 1)
    assert lab.volume_status(volume) == "available"


def repair_and_look(lab, hypervisors, folder, *options):
    """This goes on from `clean_up`."""
    lab.watches_caches = False
    live = lab.boot(root := lab.new_volume(kind="rbd"))
    lab.lose_attachment(root), lab.call("placement", "DELETE", f"/allocations/{live}")
    result = _playbook(lab, "run", folder, *options, repair_live=True, purge_older_than="0", export_dir=folder)
    assert result["totals"]["purged_instances"] == 1
    assert len(list(folder.glob("servers-*"))) == 1
    assert lab.volume_status(root) == "in-use"
    assert lab.claims(live)

    lab.delete(forgotten := hypervisors[0].guest(lab.boot()))
    lab.pass_time(0.01, forgotten)  # a guest is not reported if its server went in the second in which it was seen
    hosts = inventory(folder, compute1=hypervisors[0].variables(), compute2=unreachable())
    with closing(Estate(lab)) as estate:
        estate.host("gone")
        result = _playbook(lab, "run", folder, *options, *hosts, remove_hosts=True, retired_hosts="gone")
    found = {(one["kind"], one["subject"]["id"]): one["outcome"] for one in result["findings"]}
    assert found["forgotten_guest", forgotten] == "skipped"
    assert found["removed_host", "gone"] == "done"
    assert result["totals"]["held_instances"] == 1
