"""make demo: causes real leaks through real outages.

It then shows a ticket, the audit, the cleanup, and a last run that finds nothing.
"""

import json
import re
import shlex
import shutil
import sys

from . import services
from .commands import ansible, report
from .config import NOVA_CONF, SQL
from .nova_databases import NovaDatabases
from .paths import BUILD, ROOT
from .processes import LabError, end_like_ctrl_c
from .tenant import Tenant

STATE_DIR = BUILD / "demo"


def say(text: str) -> None:
    print(f"  {text}", flush=True)


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def write_variables() -> None:
    """Write the demo's variables. Every age is 0, because the leaks are only seconds old."""
    ages = {f"nova_cleanup_{step}_older_than": "0" for step in ("sweep", "archive", "purge")}
    where = {"nova_cleanup_nova_config": NOVA_CONF, "nova_cleanup_cloud": "admin", "nova_cleanup_state_dir": STATE_DIR}
    STATE_DIR.mkdir(parents=True)
    (STATE_DIR / "cleanup.yml").write_text(json.dumps({**ages, **where}, default=str))


def playbook(name: str, more: str = "") -> str:
    return follow(f"ansible-playbook stacktidy.cleanup.{name} -e @cleanup.yml{more}")


def follow(command: str) -> str:
    heading(command)
    done = ansible(*shlex.split(command), cwd=STATE_DIR)
    summary = re.search(r'"msg": (\[\n.*?\n    \])', done.stdout, re.DOTALL)
    if done.returncode or not summary:
        raise LabError(done.stdout)
    for line in json.loads(summary[1]):
        say(line.replace(f"{ROOT}/", ""))
    return done.stdout


def make_an_orphaned_mapping(tenant: Tenant) -> None:
    tenant.delete(tenant.boot(cell=2))
    SQL.query(
        "CREATE TRIGGER nova_api.outage BEFORE DELETE ON nova_api.instance_mappings "
        "FOR EACH ROW SIGNAL SQLSTATE '45000'"
    )
    NovaDatabases(SQL, config_file=NOVA_CONF).run_manage("db", "archive_deleted_rows", "--all-cells", codes=(255,))
    SQL.query("DROP TRIGGER nova_api.outage")


def show() -> None:
    tenant = Tenant()
    heading("Making leaks")
    make_an_orphaned_mapping(tenant)
    say("The API database failed while nova-manage archived a server: its mapping is orphaned.")
    ticket, volume = tenant.new_volume("db-disk"), tenant.new_volume("mail-disk")
    servers = [tenant.boot(ticket, name="db-1"), tenant.boot(volume, name="mail-1")]
    bystander = tenant.boot(tenant.new_volume("in use"))
    for uuid in (*servers, bystander):
        tenant.shelve(uuid)
    with services.stopped("cinder-api"):
        for uuid in servers:
            tenant.delete(uuid)
    say(f"Two shelved servers were deleted while cinder-api was down: each volume is {tenant.volume_status(volume)}.")
    port = tenant.new_port("web-address")
    server = tenant.boot(ports=[port], cell=2, name="web-1")
    tenant.delete(server, leaking=["ports", "allocations"])
    say("A server was deleted while Placement and Neutron failed: its port and allocation are stuck.")
    tenant.delete(tenant.boot(flavor="impossible", until="ERROR"))
    say("A build failed in cell0 and was deleted.")
    precious = tenant.new_port("dns-address")
    forgetful, invisible = tenant.boot(ports=[precious], name="dns-1"), tenant.boot(cell=2, name="wiki")
    tenant.set_cache(forgetful, [])
    SQL.query("DELETE FROM nova_api.instance_mappings WHERE instance_uuid = %s", invisible)
    say("By SQL: one live server lost its network cache, and another its mapping.")
    disk = tenant.new_volume("shop-disk", "rbd")
    shop = tenant.boot(disk, name="shop")
    tenant.lose_attachment(disk)
    say(f"A script deleted the attachment of a running server's root disk: the volume is {tenant.volume_status(disk)}.")

    write_variables()
    heading('A ticket: "my volume is stuck"')
    story = playbook("explain", f" -e nova_cleanup_subject={ticket}")
    follow(re.findall(r"^ansible-playbook .*", story, re.MULTILINE)[-1])
    say(f"The volume is {tenant.volume_status(ticket)}, and the other one is still {tenant.volume_status(volume)}.")

    heading('A ticket: "my server\'s disk shows as available"')
    story = playbook("explain", f" -e nova_cleanup_subject={shop}")
    follow(re.findall(r"^ansible-playbook .*", story, re.MULTILINE)[-1])
    tenant.reboot(shop)
    if disk not in tenant.disks(shop):
        raise LabError("The root disk should have survived the reboot.")
    say(f"The server still has its disk after a hard reboot, and the volume is {tenant.volume_status(disk)}.")

    playbook("audit")
    playbook("run")
    if "changed=0" not in playbook("run") or report(STATE_DIR)["findings"]:
        raise LabError("The second run should have found nothing.")

    heading("Afterwards")
    tables = (
        f"nova_cell{cell}.{table}" for cell in range(3) for table in ("instances WHERE deleted", "shadow_instances")
    )
    if SQL.query(" UNION ".join(f"SELECT 1 FROM {table}" for table in tables)):
        raise LabError("The rows of the deleted servers should have been purged.")
    say("No cell has a row of a deleted server, in its main or its shadow tables.")
    say(f"The freed volume and port boot a new server: {tenant.server(tenant.boot(volume, ports=[port]))['status']}.")
    tenant.act(bystander, "unshelve", "ACTIVE")
    say(f"The live shelved server beside it unshelves: {tenant.server(bystander)['status']}.")
    say(f"The server that lost its mapping is back in the API: {tenant.server(invisible)['status']}.")
    tenant.delete(forgetful)
    if not tenant.port(precious):
        raise LabError("The user's port should have outlived its server.")
    say("The server that lost its cache is deleted, and its user's port is still there.")


def main() -> None:
    end_like_ctrl_c()
    shutil.rmtree(STATE_DIR, ignore_errors=True)
    heading("Starting OpenStack on 127.0.0.1, which takes about two minutes")
    try:
        services.up()
        show()
    except (LabError, KeyboardInterrupt) as error:
        sys.exit(str(error) or "Interrupted.")
    finally:
        services.down()
        heading("The lab is stopped")


if __name__ == "__main__":
    main()
