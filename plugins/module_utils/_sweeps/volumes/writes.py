"""The stages that repair a disk.

If a run stops after any stage, the server is no worse than before, and the next run can continue the repair.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ..._cloud.attachments import Attachment
from ..._cloud.service import CloudError, RefusedError
from ..._engine.fix import OvertakenError, Stage
from ..live.block_devices import BLOCK_DEVICES, BlockDevice, block_devices_of
from ..live.neighbours import Neighbours
from ..live.server import OVERTAKEN, Server


def relink(near: Neighbours, device: BlockDevice, use: Attachment | None) -> list[Stage]:
    def write() -> None:
        details = near.cloud.cinder.connections(device.volume_id)
        if not use or use.id not in details:
            raise OvertakenError(OVERTAKEN)
        near.server.edit(BLOCK_DEVICES, [device.pointing_at(use.id, details[use.id])])

    return [Stage(write, "The block device mapping does not name its attachment yet. Do not reboot the server.")]


def reattach(near: Neighbours, device: BlockDevice, found: Attachment | None) -> list[Stage]:
    """Return the stages that give the block device mapping a new attachment.

    `found` is an attachment that an interrupted run has left. It is reused, because the request that creates an
    attachment is not safe to repeat.
    """
    server, cinder = near.server, near.cloud.cinder
    ids = [found.id] if found else []
    surely_ours = False

    def reserve() -> None:
        nonlocal surely_ours
        server.require_unchanged()
        try:
            ids.append(cinder.reserve(device.volume_id, server.uuid))
            surely_ours = True
        except CloudError:
            # Cinder may have created the attachment, and only its answer was lost.
            listed = cinder.attachments(volume_id=device.volume_id)
            ids.extend(one["id"] for one in listed if (one["instance"], one["status"]) == (server.uuid, "reserved"))
            if not ids:
                raise

    def link() -> None:
        try:
            server.edit(BLOCK_DEVICES, [device.pointing_at(ids[0], {})])
        except OvertakenError:
            # Delete our reservation, or it would block the action that the user has started, such as a delete.
            # Keep a reservation that we only found. It may belong to that action, because a migration and an unshelve
            # also reserve volumes.
            if surely_ours and all(one.attachment_id != ids[0] for one in block_devices_of(server)):
                _take_back(near, ids[0], device.volume_id)
            raise

    def complete() -> None:
        if not cinder.complete(ids[0]):
            raise OvertakenError(OVERTAKEN)

    stages = (
        [] if found else [Stage(reserve, "The block device mapping has no attachment yet. Do not reboot the server.")]
    )
    if not found or found.id != device.attachment_id:
        stages.append(
            Stage(link, "The block device mapping does not name its new attachment yet. Do not reboot the server.")
        )
    if server.host and not (found and found.bare):  # the attachment of a shelved offloaded server stays reserved
        stages.append(Stage(complete, "The disk now stays connected after a reboot, but it cannot be detached yet."))
    return stages


def _take_back(near: Neighbours, attachment_id: str, volume_id: str) -> None:
    try:
        near.cloud.cinder.delete_attachment({"id": attachment_id, "volume_id": volume_id})
    except RefusedError:  # a reboot has already deleted the attachment
        return


def release(near: Neighbours, attachments: Sequence[Attachment]) -> list[Stage]:
    """Return the stages that delete these attachments, each after a check of our own.

    Do not rely on Cinder to refuse. Before 2023, Cinder let anyone delete an attachment that was in use.
    """

    def write(attachment: Attachment) -> None:
        listed = near.cloud.cinder.attachments(volume_id=attachment.volume_id)
        statuses = [one["status"] for one in listed if one["id"] == attachment.id]
        if statuses != [attachment.status] or any(
            one.attachment_id == attachment.id for one in block_devices_of(near.server)
        ):
            raise OvertakenError(OVERTAKEN)
        near.server.require_unchanged()
        near.cloud.cinder.delete_attachment(attachment.shown())

    return [Stage(partial(write, one), f"Attachment {one.id} is not deleted yet.") for one in attachments]


def drop(server: Server, devices: Sequence[BlockDevice]) -> list[Stage]:
    return [
        Stage(
            partial(server.edit, BLOCK_DEVICES, [one.removal() for one in devices]),
            "The block device mapping is not removed yet.",
        )
    ]


def forget(near: Neighbours, devices: Sequence[BlockDevice]) -> list[Stage]:
    """Return the stage that removes the block device mappings of a volume that no longer exists."""

    def write() -> None:
        if near.cloud.cinder.volume(devices[0].volume_id):
            raise OvertakenError(
                "Cinder shows the volume again, so its block device mapping is kept. The next run will check the "
                "volume again."
            )
        near.server.edit(BLOCK_DEVICES, [device.removal() for device in devices])

    return [Stage(write, "The block device mapping is not removed yet.")]
