"""Finds out who created a port. It does no I/O.

Nova creates ports only during a create or attach_interface action of the server.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum
from typing import Literal

from ..._base.options import Option
from ..._base.times import longer_age, parse_age, parse_date
from ..._cloud.shapes import Port
from ..._nova.activity import ABANDONED_AFTER, ServerAction
from ..._nova.instance import Instance

CLOCK_SKEW = Option(
    "clock_skew",
    "str",
    "2s",
    role="The largest difference to allow for between Neutron's and Nova's clocks. The role compares their times to "
    "tell whether Nova or a user created a port.",
    check=parse_age,
    safer=longer_age,
)
# A rebuild, a resize and an unshelve reset launched_at, so only an early date counts as the first launch.
_FIRST_LAUNCH = timedelta(minutes=10)


class Origin(Enum):
    USER = "not created during any create or attach_interface action of its server"
    DOUBT = (
        "created either by the user or by Nova: its creation time is too close to an action of its server, or Nova "
        "has no record of the action that attached it"
    )
    LIKELY_NOVA = "created during an action of its server"
    NOVA = "created without a name during an action of its server, and later than a clock difference could explain"


def is_marked(port: Port) -> bool:
    """Return whether someone has given the port a name, a description or a tag. Nova sets none of these."""
    return bool(port.get("name") or port.get("description") or port.get("tags"))


def origin(
    created: datetime | None, named: bool, plugged: datetime | None, actions: Sequence[ServerAction], skew: timedelta
) -> Origin:
    if not created or not actions:
        return Origin.DOUBT
    near = [action for action in _plugging(actions, plugged, skew) if _near(action, created, skew)]
    # If an action was running when the port was created, ignore the actions that had already ended.
    origins = {_during(a, created, named, skew) for a in [a for a in near if created <= _end(a)] or near}
    # Nova 15 recorded no attach_interface. Without the action that plugged the port in, Nova may have made it then.
    recorded = plugged and any(_near(action, plugged, skew) for action in actions)
    older = created < min(action.requested for action in actions)
    otherwise = Origin.USER if recorded or older else Origin.DOUBT
    return next((found for found in (Origin.DOUBT, Origin.LIKELY_NOVA, Origin.NOVA) if found in origins), otherwise)


def _plugging(actions: Sequence[ServerAction], plugged: datetime | None, skew: timedelta) -> Sequence[ServerAction]:
    """Return the actions that may have plugged the port in, because only such an action can have created it.

    Nova's conductors write both the date of the action and the date of the plugging, so they use the same clocks.
    """
    if not plugged:
        return actions
    during = [action for action in actions if action.began and action.began <= plugged <= _end(action)]
    return during or [action for action in actions if _near(action, plugged, skew)] or actions


def _end(action: ServerAction) -> datetime:
    # A build may wait in a queue for any length of time.
    return action.ended or (datetime.max if action.name == "create" else action.requested + ABANDONED_AFTER)


def _near(action: ServerAction, moment: datetime, skew: timedelta) -> bool:
    return action.requested <= moment + skew and moment - skew <= _end(action)


def _during(action: ServerAction, created: datetime, named: bool, skew: timedelta) -> Origin:
    if not (action.began or action.requested) <= created <= _end(action):
        return Origin.DOUBT
    if not action.ended and (named or not action.began or (action.name != "create" and not action.in_flight)):
        return Origin.DOUBT  # the action's events may have been trimmed, so its end is only a guess
    if created <= action.requested + skew:
        return Origin.DOUBT if named else Origin.LIKELY_NOVA  # Nova gives its ports no name
    return Origin.NOVA if action.began and action.ended and not named else Origin.LIKELY_NOVA


def origin_without_create(
    created: datetime | None, named: bool, born: datetime | None, launched: datetime | None, skew: timedelta
) -> Origin:
    """Return a port's origin if the server's create action was trimmed.

    Its attach_interface actions may be missing too.
    """
    if not created or not born:
        return Origin.DOUBT
    if created + skew < born:
        return Origin.USER
    in_first_boot = launched and born <= created <= launched <= born + _FIRST_LAUNCH
    return Origin.LIKELY_NOVA if in_first_boot and not named else Origin.DOUBT


@dataclass(frozen=True)
class PortHistory:
    """The records that show who created the ports of some instances."""

    actions: dict[str, list[ServerAction]]
    interfaces: dict[str, list[tuple[int, str, datetime | None]]]
    launches: dict[str, datetime | None]
    skew: timedelta

    def plug_order(self, instance: Instance) -> dict[str, int]:
        return {port_id: id_ for id_, port_id, _created in self.interfaces.get(instance.uuid, ())}

    def origin(self, instance: Instance, port: Port) -> Origin:
        row, actions = instance.row, self.actions.get(instance.uuid, [])
        created, named = port_date(port, "created_at"), is_marked(port)
        plugged = {port_id: when for _id, port_id, when in self.interfaces.get(instance.uuid, ())}.get(port["id"])
        if not row or any(a.name == "create" and (a.ended or row.vm_state == "building") for a in actions):
            return origin(created, named, plugged, actions, self.skew)
        if attaches := [a for a in actions if a.name != "create" and plugged and _near(a, plugged, timedelta())]:
            return origin(created, named, plugged, attaches, self.skew)
        return origin_without_create(created, named, row.created_at, self.launches.get(instance.uuid), self.skew)


def port_date(port: Port, field: Literal["created_at", "updated_at"]) -> datetime | None:
    return parse_date(port[field], "Neutron's date") if port.get(field) else None
