"""Names the service rows that are older than the rest of Nova, and says what each one blocks. It does no I/O."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

from .._base.reasons import Reason, needs_person
from .._base.result import some_of
from .facts import ServiceVersion
from .words import when

_COMPUTE = "nova-compute"
# For each release: its first service version, and the oldest nova-compute beside which it starts. Three releases have
# the version 66, so that entry has the limit that holds for all three.
_LIMITS = ((73, 72), (69, 68), (67, 66), (62, 61), (58, 57), (55, 54), (53, 52))
_CLIENT = "openstack --os-compute-api-version 2.53 compute service"
_WORKAROUND = (
    "To start them, set disable_compute_service_check_for_ffu = true under [workarounds] in the controllers' "
    "nova.conf. That needs no API. Remove that line again after the next step."
)


def hints(host: str, services: Sequence[ServiceVersion]) -> Iterator[Reason]:
    """An operator whose nova-api does not start cannot know which host to ask about, so name the others too."""
    newest = max((one.version for one in services), default=0)
    limit = next((oldest for first, oldest in _LIMITS if newest >= first), 0)
    # Nova's check leaves out a service that is forced down.
    old = [one for one in services if one.version < newest and not (one.binary == _COMPUTE and one.forced_down)]
    for one in (one for one in old if one.host.lower() == host.lower()):
        yield _hint(one, newest, limit)
    if others := sorted({one.host for one in old if one.binary == _COMPUTE and one.host.lower() != host.lower()}):
        yield needs_person(f"Other hosts have an old nova-compute row: {some_of(others)}. Explain each of them.")


def _hint(row: ServiceVersion, newest: int, limit: int) -> Reason:
    seen = f"It last reported {when(row.last_seen)}." if row.last_seen else "It has no heartbeat."
    about = f"The {row.binary} row of {row.host} has the service version {row.version}, and Nova has {newest}. {seen}"
    if row.binary != _COMPUTE:
        text = f"{about} It does not stop nova-api, but a deployer's upgrade check may wait for it."
        if row.is_up or not row.uuid:
            return needs_person(f"{text} Upgrade that service.")
        return needs_person(f"{text} If that service is gone for good, run:", f"{_CLIENT} delete {row.uuid}")
    harm = "It would block an upgrade of Nova."
    if 0 < row.version < limit:
        harm = f"nova-api, nova-conductor and nova-scheduler refuse to start beside so old a row. {_WORKAROUND}"
    if row.is_up:
        return needs_person(f"{about} {harm} Upgrade nova-compute on that host.")
    return needs_person(
        f"{about} {harm} Nova ignores a row that is forced down, and then also lets an admin evacuate the host. So "
        "make sure that the host is powered off, and run:",
        f"{_CLIENT} set --down {shlex.quote(row.host)} {_COMPUTE}",
    )
