"""What the hypervisors' lists prove about a live server's guest. It does no I/O."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..._base.commands import RUN
from ..._base.naming import PREFIX
from ..._base.reasons import Code, Reason
from ..._base.result import some_of
from ..._hypervisors.options import HYPERVISORS
from ..._hypervisors.witness import Hypervisors, Sighting
from .server import Server


class Located(NamedTuple):
    guests: Sequence[Sighting]
    gap: Reason | None
    """Why the server may have a guest that is not in `guests`."""
    has_folder: bool = False

    @property
    def only(self) -> Sighting | None:
        """The server's guest, if it is proven to have exactly one."""
        return self.guests[0] if len(self.guests) == 1 and self.guests[0].host and not self.gap else None

    @property
    def running_on(self) -> str | None:
        """The host of the server's only guest, if that guest is running."""
        return self.only.host if self.only and self.only.guest["state"] == "running" else None

    @property
    def shown(self) -> str:
        return " and ".join(sorted(map(str, self.guests))) or "on no host"


def locate(server: Server, hypervisors: Hypervisors, hosts: Collection[str], *, excused: str | None = None) -> Located:
    """`hosts` are all hosts that could have the guest. `excused` is one that need not have answered."""
    uuid = server.uuid
    unseen = {host for host in hosts if not hypervisors.believes(host, but_for=uuid)} | hypervisors.silent
    unseen.discard((excused or "").lower())
    gap = None
    if not hypervisors.lists:
        gap = ask_the_hypervisors(uuid, "Only the hypervisors can show where the guest is, and they were not asked.")
    elif unseen or (hypervisors.any_silent and not excused):
        which = f"from {some_of(sorted(unseen))}" if unseen else "from every host"
        gap = ask_the_hypervisors(uuid, f"The guest could be on any host, and we have no usable list {which}.")
    elif server.quiet_since and server.quiet_since >= hypervisors.taken:
        gap = Reason(Code.BUSY, "The server has changed since the hypervisors were asked. Run again.")
    return Located(hypervisors.guests.get(uuid, ()), gap, hypervisors.knows(uuid))


def ask_the_hypervisors(uuid: str, why: str) -> Reason:
    return Reason(
        Code.NEEDS_LISTS,
        f"{why} So nothing is changed. To ask them and repair the server, put your inventory and its group of all "
        "compute hosts into this command. Add your usual variables if it lacks them, and run:",
        f"{RUN} -i INVENTORY -e {HYPERVISORS.variable}=GROUP -e {PREFIX}subject={uuid} -e {PREFIX}repair_live=true "
        "--tags server_repair,migrations,volume_repair,allocation_repair",
    )


def second_look_objects(first: str | None, second: Located, *, is_second: bool) -> str | None:
    """A list shows one moment on each host, so a guest that is on its way can look settled in one look."""
    if not is_second or first is None:
        return "The hypervisors were asked only once, so the server is not repaired. Run the role again."
    if first != second.shown:
        return f"The guest was {first}, and a moment later {second.shown}. So the server is not repaired. Run again."
    for seen in (seen for seen in second.guests if seen.guest["job"] != "none"):
        what = "has a job, such as a migration," if seen.guest["job"] else "did not say whether it has a job"
        return f"libvirt on {seen.where} {what} for the guest. So the server is not repaired. Run again later."
    return None
