import random

import pytest
from ansible_collections.stacktidy.cleanup.plugins.module_utils._hypervisors.lists import HostList
from ansible_collections.stacktidy.cleanup.plugins.module_utils._sweeps.guests.folders import each_once

from tests.unit.facts import OTHER, UUID, guest, host_list, hypervisors


def test_folder_in_which_another_servers_guest_has_a_disk_is_not_listed():
    folders = [{"name": UUID, "instance_uuid": UUID, "bytes": 1, "id": "1:2"}]
    borrower = guest(OTHER, disks=[{"source": f"/i/{UUID}/disk"}])
    assert each_once(hypervisors(host_list("a", borrower, folders=folders))) == []
    assert len(each_once(hypervisors(host_list("a", folders=folders)))) == 1


@pytest.mark.parametrize("seed", range(20))
def test_each_folder_is_counted_once_whoever_has_listed_it(seed):
    rng, lists, on_disk = random.Random(seed), [], []
    for disk in range(rng.randint(1, 4)):
        folders = [
            {"name": name, "instance_uuid": name, "bytes": 1, "id": f"{disk}"} for name in rng.sample("uvwxyz", 3)
        ]
        on_disk += folders
        for client in range(rng.randint(1, 4)):
            skips = client and rng.random() < 0.5
            storage = f"{disk}" if skips or not client else rng.choice([f"{disk}", f"{disk} a moment later"])
            lists.append(HostList(f"{disk}-{client}", storage=storage, folders=None if skips else folders))
    rng.shuffle(lists)
    assert sorted(one.name for one in each_once(hypervisors(*lists))) == sorted(one["name"] for one in on_disk)
