"""Applies the rule to a deployment's deleted servers, and says what the operator can do about a hold."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from .._base.naming import named
from .._base.reasons import Code, Reason
from .._base.times import now
from .._db.deployment import Cell, Deployment
from .._hypervisors.options import HYPERVISORS
from .._hypervisors.witness import Hypervisors
from . import guest_rule
from .compute_services import Hosts
from .endings import VANISHED, Endings
from .guest_rule import ANY_HOST, Doubt, Ending, HostFacts

_WHY = {
    guest_rule.UNFINISHED: "nothing shows that the host has finished the delete",
    guest_rule.MOVED: "a move to or from that host did not end cleanly",
    guest_rule.NAMED: "the server still has something there",
    guest_rule.UNRECORDED: "the server once ran, and its row no longer names a host",
}


class Hold(NamedTuple):
    """Why a deleted server's guest may still run."""

    text: str
    hosts: tuple[str, ...]
    """The hosts that may have the guest. It is empty if it could be any."""
    keeps_rows: bool

    @property
    def reason(self) -> Reason:
        return Reason(Code.GUEST_MAY_RUN, self.text, hosts=self.hosts)


class GuestHolds:
    def __init__(self, deployment: Deployment, hypervisors: Hypervisors) -> None:
        self._deployment = deployment
        self._hypervisors = hypervisors
        self.known_down: set[str] = set()
        """The hosts that Nova's API reports as down. If heartbeats are kept in memcached, only the API knows this."""

    def endings(self, cell: Cell, ids: Mapping[str, int], *, archived: bool) -> dict[str, Ending]:
        """Return the endings that do not settle the matter by themselves. `ids` has each server's row id."""
        reader, silence = Endings(cell, archived=archived), self._hypervisors.silence
        # For one server the short cut saves nothing. A host that does not answer holds its ordinary deletes too.
        asked = ids if len(ids) <= 1 or self._hypervisors.any_silent else reader.unusual(ids)
        return {uuid: one for uuid, one in reader.read(asked) if guest_rule.suspects(one) or silence(one.host)}

    def holds(self, endings: Mapping[str, Ending], named_hosts: Collection[str] = ()) -> dict[str, Hold]:
        if not endings:
            return {}
        names = {
            host for one in endings.values() for host in (one.host, *guest_rule.suspects(one), *named_hosts) if host
        }
        facts, moment = self._facts(names), now()
        doubts = ((uuid, guest_rule.doubt(ending, facts, moment, named_hosts)) for uuid, ending in endings.items())
        return {uuid: self._hold(uuid, doubt) for uuid, doubt in doubts if doubt}

    def rows_held(self, cell: Cell, ids: Mapping[str, int], *, archived: bool) -> dict[str, Hold]:
        """Return the servers whose rows must stay."""
        endings = {uuid: one for uuid, one in self.endings(cell, ids, archived=archived).items() if one is not VANISHED}
        return {uuid: hold for uuid, hold in self.holds(endings).items() if hold.keeps_rows}

    def _facts(self, names: set[str]) -> HostFacts:
        deployment, hypervisors = self._deployment, self._hypervisors
        cells = deployment.each(lambda cell: Hosts.read(deployment, cell, self.known_down), deployment.readable)
        reaps = deployment.config.get("DEFAULT", "running_deleted_instance_action") in (None, "reap")
        return HostFacts(
            # A cell that cannot be read may have the service of any host.
            {host for hosts in cells for host in hosts.up | hosts.down} | (names if deployment.failures else set()),
            {host for hosts in cells for host in hosts.beating if reaps},
            dict.fromkeys(hypervisors.believed, min(hypervisors.taken, now())),
            set(filter(hypervisors.silence, names)),
        )

    def _hold(self, uuid: str, doubt: Doubt) -> Hold:
        hosts = () if ANY_HOST in doubt.hosts else tuple(sorted(doubt.hosts))
        where, (host, why) = " or ".join(hosts) or "any host", next(iter(doubt.hosts.items()))
        ask = f"To ask, run the role with {HYPERVISORS.variable}={','.join(hosts) or 'GROUP'}."
        if why == guest_rule.SILENT:
            ask = str(self._hypervisors.silence(host))
        elif host in self._hypervisors.checked.keys() - self._hypervisors.believed:
            ask = f"The guest list of {host} proves nothing, because it has none of that host's live servers."
        return Hold(
            f"Its guest may still be on {where}{f', because {_WHY[why]}' if why in _WHY else ''}. {ask} If virsh list "
            f"--all there shows no such guest, run with {named('instance_uuids')}={uuid} {named('hold_down_hosts')}"
            "=false. If the host is gone for good, delete its compute service.",
            hosts,
            doubt.keeps_rows,
        )
