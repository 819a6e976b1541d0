"""Decides whether a resource provider must be added to its host's aggregates. It does no I/O.

The scheduler uses the provider's aggregates, and a new provider has none.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..._engine.verdict import ANY_AGE, Action, Decision, Facts
from .records import ComputeHost

ADD = Action(
    "add_aggregates", destroys=False, loses=None, undo_note="The resource provider stays in its host's aggregates."
)


def missing_from(host: ComputeHost, present: Collection[str]) -> dict[str, str]:
    """Return the name of each aggregate that has the host and not its provider, by UUID."""
    return {one.uuid: one.name for one in host.aggregates if one.uuid and one.uuid not in present}


def decide(host: ComputeHost, missing: Mapping[str, str]) -> Decision | None:
    if not missing:
        return None
    evidence = (
        f"Host {host.name} is in aggregate {', '.join(sorted(missing.values()))}, but its resource provider is not. So "
        "the scheduler cannot choose this host for a new server in that availability zone. The command "
        "nova-manage placement sync_aggregates also fixes this."
    )
    facts = Facts(
        "missing_aggregates", evidence, ANY_AGE, details={"provider": host.own_node, "aggregates": sorted(missing)}
    )
    return Decision(facts, ADD, None)
