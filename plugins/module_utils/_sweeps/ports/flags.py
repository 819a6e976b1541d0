"""Decides whether a live server's port needs its preserve_on_delete flag or its cache entry back. It does no I/O."""

from __future__ import annotations

import shlex
from typing import NamedTuple

from ..._base.naming import named
from ..._base.options import Option, union
from ..._base.reasons import Code, Reason, needs_person
from ..._base.values import parse_uuids
from ..._cloud.ports import Curl
from ..._cloud.shapes import Port
from ..._engine.verdict import ANY_AGE, Action, Decision, Facts, Report, report
from ..._nova.instance import CellRow
from ..._nova.network_cache import FLAG, CacheEntry
from .origin import Origin, is_marked, port_date

PRESERVE = Action("preserve_port", destroys=False, loses=None, undo_note=None)

RESTORE = Action("restore_port", destroys=False, loses=None, undo_note=None)

PORTS = Option(
    "ports",
    "list",
    elements="str",
    role="IDs of ports that you know were created by users, and not by Nova.",
    renamed="preserve_ports",
    check=parse_uuids,
    safer=union,
)

_IN_DOUBT = Reason(
    Code.UNDECIDED,
    "It is not clear whether a user or Nova created this port, so nothing is changed. Nova will delete the port "
    f"together with its server. If a user created the port, add it to {named('ports', PORTS.key)}, or set "
    f"{named('undecided')} to preserve.",
)

_DAMAGED = report(
    "damaged_cache",
    "The server's network info cache is damaged: it is not a list of ports.",
    needs_person(
        "The server's ports cannot be checked or repaired while its network info cache is damaged. In the server's "
        "instance_info_caches row, set network_info to [] and deleted to 0. Then run again."
    ),
    ANY_AGE,
)

_MARKED = report(
    "damaged_cache",
    "The server's network info cache is marked as deleted, so Nova cannot update the cache.",
    needs_person(
        "The server's ports cannot be checked or repaired while its network info cache is marked as deleted. In the "
        "server's instance_info_caches row, set deleted to 0 and deleted_at to NULL. Then run again."
    ),
    ANY_AGE,
)


class Evidence(NamedTuple):
    """The reason to believe that a user, and not Nova, created a port."""

    source: str
    why: str

    def __str__(self) -> str:
        return f"{self.source}: {self.why}."


class LivePort(NamedTuple):
    row: CellRow
    uuid: str
    port: Port
    curl: Curl
    entries: list[CacheEntry] | None
    """None if the server's cache is damaged."""
    cache_is_deleted: bool = False
    evidence: Evidence | None = None
    busy_with: str | None = None
    was_plugged: bool = True
    """Whether Nova has an interface row for the port."""


def evidence(port: Port, origin: Origin, *, listed: bool, in_ledger: bool) -> Evidence | None:
    """Return the strongest evidence that a user created the port, or None if there is no such evidence."""
    if listed:
        return Evidence("ports", "you listed this port as one that a user created")
    if in_ledger:
        return Evidence("ledger", "an earlier run recorded that this port is to be preserved for this server")
    if origin is Origin.DOUBT and is_marked(port):
        return Evidence("marks", "the port has a name, a description or a tag, and Nova sets none of these")
    source = {Origin.USER: "time", Origin.DOUBT: "undecided"}.get(origin)
    return Evidence(source, f"the port was {origin.value}") if source else None


def decide(live: LivePort, *, preserve_undecided: bool) -> Report | Decision | None:
    if live.entries is None:
        return _DAMAGED._replace(facts=_DAMAGED.facts._replace(urgent=True))
    if live.cache_is_deleted:
        return _MARKED
    cached = next((entry for entry in live.entries if entry["id"] == live.port["id"]), None)
    if not cached:
        return _uncached(live)
    if not live.evidence or cached.get(FLAG):
        return None
    undecided = live.evidence.source == "undecided" and not preserve_undecided
    return Decision(
        Facts("lost_preserve_flag", str(live.evidence), ANY_AGE), PRESERVE, _IN_DOUBT if undecided else _busy(live)
    )


def _uncached(live: LivePort) -> Report | Decision | None:
    # Nova itself caches a port only when the port is complete and the server's build has ended.
    if live.busy_with == "building" or not live.port["device_owner"]:
        return None
    if unplugged := _unplugged(live):
        return None if live.busy_with else unplugged
    why = live.evidence or Evidence(
        "time",
        "the port was created during an action of its server, so Nova will still delete the port with the server",
    )
    facts = Facts("lost_cache_entry", str(why), port_date(live.port, "updated_at"), details={FLAG: bool(live.evidence)})
    if not live.busy_with and live.row.vm_state != "shelved_offloaded":  # an unshelve builds a new cache
        danger = "A hard reboot or a move would start the guest without this network card."
        facts = facts._replace(urgent=True, danger=danger)
    return Decision(facts, RESTORE, _busy(live))


def _busy(live: LivePort) -> Reason | None:
    if not live.busy_with:
        return None
    return Reason(
        Code.BUSY,
        f"The server is busy ({live.busy_with}), so its network info cache is not repaired yet. Run again when the "
        "server has finished.",
    )


def _unplugged(live: LivePort) -> Report | None:
    """Report a port that must not be put into the cache.

    Any user can create a port that names a server. In the cache, such a port would stop libvirt from starting it.
    """
    row, port = live.row, live.port
    host, kind = port.get("binding:host_id"), port.get("binding:vif_type")
    if port["project_id"] != row.project_id or not live.was_plugged:
        why = "Nova has no record that the port was ever attached to the server"
        advice = needs_person(
            "If the guest does not have this interface, free the port. If the server needs the port, attach it through "
            "Nova after that. To free it, put an admin's token into TOKEN, and run:",
            live.curl.free(port),
        )
    elif row.vm_state == "shelved_offloaded" and kind:
        return None  # an unshelve binds the port, and builds a new cache entry for it
    elif not host or kind in ("unbound", "binding_failed"):
        why = "Neutron has not bound the port to a host"
        advice = needs_person(
            f"Do not reboot the server before the port is bound. Check Neutron's agent on {row.host}, then run again. "
            f"To bind it, run:",
            f"openstack port set --host {shlex.quote(row.host or 'HOST')} {port['id']}",
        )
    elif host.lower() not in ((row.host or "").lower(), (row.node or "").lower()):  # a bare-metal port names its node
        why = f"the port is bound to {host}, and Nova says that the server is on {row.host or 'no host'}"
        advice = needs_person(
            "Do not reboot the server: after a failed move, that could start a second guest. The finding of step "
            "server_repair, or of the module nova_server_repair, says how to correct its host or its port."
        )
    else:
        return None
    evidence = f"The port names this server, but is not in the server's network info cache. Also, {why}."
    return report(
        "unplugged_port",
        evidence,
        advice.after("The cleanup does not add the port to the cache."),
        port_date(port, "updated_at"),
    )
