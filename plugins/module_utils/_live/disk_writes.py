"""The stages that mend a disk. After any of them the server is no worse, and the next run can go on."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from .._cloud.service import CloudError, RefusedError
from .._engine.fix import OvertakenError, Stage
from .._evidence.attachments import Attachment
from .neighbours import Neighbours
from .records import RECORDS, Record, records_of
from .server import OVERTAKEN, Server


def relink(near: Neighbours, record: Record, use: Attachment | None) -> list[Stage]:
    def write() -> None:
        details = near.cloud.cinder.connections(record.volume_id)
        if not use or use.id not in details:
            raise OvertakenError(OVERTAKEN)
        near.server.edit(RECORDS, [record.pointing_at(use.id, details[use.id])])

    return [Stage(write, "The record does not name its attachment yet. Do not reboot the server.")]


def reattach(near: Neighbours, record: Record, found: Attachment | None) -> list[Stage]:
    """`found` is what an interrupted run has left: the request that makes one is not safe to repeat."""
    server, cinder = near.server, near.cloud.cinder
    ids = [found.id] if found else []
    surely_ours = False

    def reserve() -> None:
        nonlocal surely_ours
        server.require_unchanged()
        try:
            ids.append(cinder.reserve(record.volume_id, server.uuid))
            surely_ours = True
        except CloudError:
            # Cinder may have made it, and only the answer was lost.
            listed = cinder.attachments(volume_id=record.volume_id)
            ids.extend(one["id"] for one in listed if (one["instance"], one["status"]) == (server.uuid, "reserved"))
            if not ids:
                raise

    def link() -> None:
        try:
            server.edit(RECORDS, [record.pointing_at(ids[0], {})])
        except OvertakenError:
            # Or the reservation would get in the way of what the user has begun, such as a delete. One that we only
            # found may be that action's own, since a move and an unshelve reserve volumes too.
            if surely_ours and all(one.attachment_id != ids[0] for one in records_of(server)):
                _take_back(near, ids[0], record.volume_id)
            raise

    def complete() -> None:
        if not cinder.complete(ids[0]):
            raise OvertakenError(OVERTAKEN)

    stages = [] if found else [Stage(reserve, "The record has no attachment yet. Do not reboot the server.")]
    if not found or found.id != record.attachment_id:
        stages.append(Stage(link, "The record does not name its new attachment. Do not reboot the server."))
    if server.host and not (found and found.bare):  # an offloaded server's stays reserved
        stages.append(Stage(complete, "The disk now survives a reboot, but it cannot be detached yet."))
    return stages


def _take_back(near: Neighbours, attachment_id: str, volume_id: str) -> None:
    try:
        near.cloud.cinder.delete_attachment({"id": attachment_id, "volume_id": volume_id})
    except RefusedError:  # a reboot has deleted it already
        return


def release(near: Neighbours, attachments: Sequence[Attachment]) -> list[Stage]:
    """Never count on Cinder to refuse: before 2023 it deleted an attachment in use for anyone."""

    def write(attachment: Attachment) -> None:
        listed = near.cloud.cinder.attachments(volume_id=attachment.volume_id)
        statuses = [one["status"] for one in listed if one["id"] == attachment.id]
        if statuses != [attachment.status] or any(
            one.attachment_id == attachment.id for one in records_of(near.server)
        ):
            raise OvertakenError(OVERTAKEN)
        near.server.require_unchanged()
        near.cloud.cinder.delete_attachment(attachment.shown())

    return [Stage(partial(write, one), f"Attachment {one.id} is still there.") for one in attachments]


def drop(server: Server, records: Sequence[Record]) -> list[Stage]:
    return [Stage(partial(server.edit, RECORDS, [one.removal() for one in records]), "The record is still there.")]


def forget(near: Neighbours, records: Sequence[Record]) -> list[Stage]:
    """The records of a volume that no longer exists. Only Cinder's own 404 proves that, and not a proxy's."""

    def write() -> None:
        if not near.cloud.cinder.volume_is_gone(records[0].volume_id):
            raise OvertakenError("Cinder shows the volume again. The next run looks at it again.")
        near.server.edit(RECORDS, [record.removal() for record in records])

    return [Stage(write, "The record is still there.")]
