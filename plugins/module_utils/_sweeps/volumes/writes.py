"""The stages that repair a disk.

If a run stops after any stage, the server is no worse than before, and the next run can continue the repair.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..._cloud.attachments import Attachment
from ..._cloud.service import CloudError, RefusedError
from ..._engine.fix import OvertakenError, Stage
from ..live.block_devices import BLOCK_DEVICES, BlockDevice
from ..live.neighbours import Neighbours
from ..live.rules import OVERTAKEN
from ..live.server_rows import block_devices_of, edit_rows, require_unchanged
from .disk_facts import DiskWrite, Drop, Reattach, Release, Relink


def stages(near: Neighbours, writes: Iterable[DiskWrite]) -> Iterator[Stage]:
    for write in writes:
        if isinstance(write, Relink):
            yield _relink(near, *write)
        elif isinstance(write, Reattach):
            yield from _reattach(near, *write)
        elif isinstance(write, Release):
            yield _release(near, write.attachment)
        elif isinstance(write, Drop):
            yield _drop(near, write)
        else:
            yield _roll_back_detach(near, write.volume_id)


def _relink(near: Neighbours, device: BlockDevice, use: Attachment) -> Stage:
    def write() -> None:
        details = near.cloud.cinder.connections(device.volume_id)
        if use.id not in details:
            raise OvertakenError(OVERTAKEN)
        edit_rows(near.server, {BLOCK_DEVICES: [device.pointing_at(use.id, details[use.id])]})

    return Stage(write, "The block device mapping does not name its attachment yet. Do not reboot the server.")


def _reattach(near: Neighbours, device: BlockDevice, found: Attachment | None) -> list[Stage]:
    server, cinder = near.server, near.cloud.cinder
    ids = [found.id] if found else []
    surely_ours = False

    def reserve() -> None:
        nonlocal surely_ours
        require_unchanged(server)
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
            edit_rows(server, {BLOCK_DEVICES: [device.pointing_at(ids[0], {})]})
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

    needed = (
        [] if found else [Stage(reserve, "The block device mapping has no attachment yet. Do not reboot the server.")]
    )
    if not found or found.id != device.attachment_id:
        needed.append(
            Stage(link, "The block device mapping does not name its new attachment yet. Do not reboot the server.")
        )
    if server.host and not (found and found.bare):  # the attachment of a shelved offloaded server stays reserved
        needed.append(Stage(complete, "The disk now stays connected after a reboot, but it cannot be detached yet."))
    return needed


def _take_back(near: Neighbours, attachment_id: str, volume_id: str) -> None:
    try:
        near.cloud.cinder.delete_attachment({"id": attachment_id, "volume_id": volume_id})
    except RefusedError:  # a reboot has already deleted the attachment
        return


def _release(near: Neighbours, attachment: Attachment) -> Stage:
    """Return the stage that deletes the attachment, after a check of our own.

    Do not rely on Cinder to refuse. Before 2023, Cinder let anyone delete an attachment that was in use.
    """

    def write() -> None:
        listed = near.cloud.cinder.attachments(volume_id=attachment.volume_id)
        statuses = [one["status"] for one in listed if one["id"] == attachment.id]
        if statuses != [attachment.status] or any(
            one.attachment_id == attachment.id for one in block_devices_of(near.server)
        ):
            raise OvertakenError(OVERTAKEN)
        require_unchanged(near.server)
        near.cloud.cinder.delete_attachment(attachment.shown())

    return Stage(write, f"Attachment {attachment.id} is not deleted yet.")


def _roll_back_detach(near: Neighbours, volume_id: str) -> Stage:
    def write() -> None:
        require_unchanged(near.server)
        near.cloud.cinder.roll_back_detach(volume_id)

    return Stage(write, "The volume is still detaching.")


def _drop(near: Neighbours, drop: Drop) -> Stage:
    def write() -> None:
        if drop.volume_is_gone and near.cloud.cinder.volume(drop.devices[0].volume_id):
            raise OvertakenError(
                "Cinder shows the volume again, so its block device mapping is kept. The next run will check the "
                "volume again."
            )
        edit_rows(near.server, {BLOCK_DEVICES: [device.removal() for device in drop.devices]})

    return Stage(write, "The block device mapping is not removed yet.")
