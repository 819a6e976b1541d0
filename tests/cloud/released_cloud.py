"""The cloud that release 1.1.0 saw when it wrote the files in tests/released/1.1.0."""

import json

from tests.lab.config import SQL
from tests.lab.paths import ROOT

SAMPLES = ROOT / "tests/released/1.1.0"


def build(lab):
    """Make the cloud, and return its ids."""
    volume, kept = lab.new_volume(), lab.new_port()
    ids = {"dead": lab.boot(volume), "live": lab.boot(ports=[kept]), "old": lab.boot(name="old"), "held": lab.boot()}
    lab.delete(ids["dead"], leaking=["volumes"]), lab.delete(ids["old"]), lab.delete(ids["held"])
    lab.pass_time(3000, ids["old"], ids["held"])
    SQL.query("UPDATE nova_api.instance_mappings SET cell_id = NULL WHERE instance_uuid = %s", ids["live"])
    cells = {row["name"]: row["uuid"] for row in SQL.query("SELECT name, uuid FROM nova_api.cell_mappings")}
    attachment = lab.attachments(volume)[0]["id"]
    return {**ids, "volume": volume, "kept": kept, "attachment": attachment, "project": lab.project_id, **cells}


def copy_samples(ids, folder):
    """Copy the files to `folder`, with the ids of this cloud."""
    old = json.loads((SAMPLES / "ids.json").read_text())
    for path in SAMPLES.iterdir():
        text = path.read_text()
        for key, id_ in old.items():
            text = text.replace(id_, ids[key])
        (folder / path.name).write_text(text)
